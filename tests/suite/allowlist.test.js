// Chat senders who are not on the allowlist.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Gateway, expect } from "../support/gateway.js";
import { codeOf, newChannel, newInbox, openChats, phoneNumber, texts } from "../support/inbox.js";
import { hookwake } from "../support/system.js";

const gateway = await Gateway.start();
const chat = await openChats(gateway, { allowlist: true });
const inbox = await newInbox(gateway);
const command = (args, input) =>
  hookwake(["allowlist", ...args], { HOOKWAKE_URL: gateway.url, HOOKWAKE_TOKEN: gateway.token }, input);
const quarantine = async (query) => expect(200, await inbox.get("/messages/quarantine", query));
const entries = async () => (await gateway.get("/admin/allowlist")).entries;

test("a stranger's message is quarantined: no agent sees it, and no run starts", async () => {
  const number = phoneNumber();
  for (const text of ["one", "two", "\u001b[2Jthree"])
    await chat(number, text, { sender: { id: number, person_id: "claimed" } });
  const { messages, next_since } = await quarantine({ limit: 2 });
  assert.deepEqual([texts(messages), next_since], [["\u001b[2Jthree", "two"], messages[0].timestamp]);
  assert.deepEqual(texts((await quarantine({ before: messages[1].id })).messages), ["one"]);
  assert.equal(messages[0].sender.person_id, null);
  assert.equal((await quarantine({ since: messages[1].timestamp })).messages.length, 1);
  for (const query of [{ limit: 0 }, { since: "x" }])
    assert.equal(codeOf(400, await inbox.get("/messages/quarantine", query)), "VALIDATION_FAILED");

  const [{ id }] = messages;
  assert.deepEqual([await inbox.unread({ channel_id: number }), await gateway.claim("chat")], [[], []]);
  expect(404, await inbox.get(`/messages/${id}`));
  expect(404, await inbox.get("/messages/context", { channel_id: number, around_message_id: id }));
  expect(200, await inbox.send({ channel_id: number, text: "x" }));
  const { stdout } = await command(["quarantine"]);
  assert.ok(stdout.includes(id) && stdout.includes(number) && !stdout.includes("\u001b"));
});

test("an entry lets later messages through under its names, and leaves earlier ones where they are", async () => {
  const number = phoneNumber();
  await chat(number, "before");
  assert.equal((await command(["add", "iMessage", number, "--name", "On call", "--person", "person_1"])).status, 0);
  await chat(number, "after");
  await chat(number, "same id, other platform", { source: "discord" });
  const [message, ...more] = await inbox.unread({ channel_id: number });
  assert.deepEqual(
    [message.text, message.sender, more],
    ["after", { id: number, display_name: "On call", person_id: "person_1" }, []],
  );
  assert.match((await command(["list"])).stdout, /imessage +\+1555\d+ +On call/);

  assert.equal((await command(["remove", "imessage", number])).status, 0);
  assert.match((await command(["remove", "imessage", number])).stderr, /not on the allowlist/);
  await chat(number, "removed");
  assert.equal((await gateway.prompts("chat")).length, 1);
});

test("a released message enters the inbox as the newest, and runs once", async () => {
  const number = phoneNumber();
  await chat(number, "held");
  const [{ id }] = (await quarantine()).messages;
  const later = await newChannel(gateway);
  expect(200, await inbox.mark([id, later.first]));
  const since = expect(200, await inbox.get(`/messages/${later.first}`)).timestamp;

  expect(403, await inbox.call("POST", `/admin/messages/${id}/release`));
  await Promise.all([command(["release", id]), command(["release", id])]);
  assert.deepEqual(texts(await inbox.unread({ since })), ["held"]);
  assert.deepEqual(
    (await gateway.inputs("chat")).map(({ channel }) => channel),
    [number],
  );
  assert.equal(codeOf(409, await gateway.call("POST", `/admin/messages/${id}/release`)), "NOT_QUARANTINED");
  await chat(number, "still a stranger");
  assert.equal((await quarantine()).messages[0].text, "still a stranger");
});

test("a file replaces the file before it, and a bad one changes nothing", async () => {
  const entry = (id, source = "discord") => `[[entry]]\nsource = "${source}"\nid = ${id}\n`;
  expect(200, await gateway.call("PUT", "/admin/allowlist/imessage/a@example.com", {}));
  assert.equal((await command(["load", "-"], entry('"1"') + entry('"a@example.com"', "imessage"))).status, 0);
  assert.equal((await command(["load", "-"], `\ufeff${entry('"2"')}display_name = "Two"\r\n`)).status, 0);
  const loaded = await entries();
  assert.deepEqual(loaded, [
    { source: "discord", id: "2", displayName: "Two", personId: null, fromFile: true },
    { source: "imessage", id: "a@example.com", displayName: null, personId: null, fromFile: false },
  ]);
  for (const [file, cause] of [
    ["[[entry]", /line 1/],
    [entry(3), /line 3: wrong type/],
    [entry('""'), /blank/],
    [entry('"3"', "fax"), /line 2: .*fax/],
    [entry('"3"') + entry('"3"'), /"3" is there twice/],
    [entry('"3"').replace("entry", "entries"), /entries/],
  ]) {
    assert.match((await command(["load", "-"], file)).stderr, cause);
    assert.deepEqual(await entries(), loaded);
  }
  assert.equal((await command(["load", "-"], "")).status, 0);
  assert.deepEqual(await entries(), [loaded[1]]);
});

test("a file of 10,000 entries loads, and a far larger one is told the limit", async () => {
  const file = (length, entry) => Array.from({ length }, (_, n) => `[[entry]]\nsource = "slack"\n${entry(n)}`).join("");
  const named = file(10_000, (n) => `id = "U${n}"\ndisplay_name = "Person number ${n}"\nperson_id = "person-${n}"\n`);
  const loaded = await command(["load", "-"], named);
  assert.equal(loaded.status, 0, loaded.output);
  assert.equal((await entries()).filter(({ source }) => source === "slack").length, 10_000);

  const refused = await gateway.call(
    "PUT",
    "/admin/allowlist",
    file(25_001, (n) => `id = "U${n}"\n`),
  );
  assert.match(expect(413, refused).message, /25000 entries/);
});
