// Reading the inbox through AMC's REST API.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { Gateway, expect, request } from "../support/gateway.js";
import { codeOf, inboxOf, newChannel, newInbox, openChats, phoneNumber, texts } from "../support/inbox.js";
import { PATH, inParallel } from "../support/system.js";

const gateway = await Gateway.start({ env: { AMC_BEARER_TOKEN: "held-by-amc-clients" } });
const chat = await openChats(gateway);
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;
const UNKNOWN = "msg_01HXYZABCDEFGHJKMNPQRSTVWX";

test("a webhook call and a chat message have the same envelope", async () => {
  const [inbox, hook, number] = [await newInbox(gateway), await newChannel(gateway, "Hello!"), phoneNumber()];
  const [{ timestamp, raw, ...called }] = await inbox.unread({ channel_id: hook.channel_id });
  const common = { channel_type: "dm", text: "Hello!", attachments: [], reply_to: null, direction: "inbound" };
  const sender = { id: hook.id, display_name: hook.id, person_id: null };
  assert.deepEqual(called, { ...common, id: hook.first, source: "webhook", channel_id: hook.channel_id, sender });
  assert.deepEqual(
    [raw.connector, raw.body, raw.headers.authorization],
    [hook.id, { thread: "t", text: "Hello!" }, undefined],
  );
  assert.match(timestamp, TIMESTAMP);
  assert.ok(Math.abs(Date.parse(timestamp) - Date.now()) < 60_000);

  const person = { id: number, display_name: "Sender", person_id: "person_1" };
  await chat(number, "Hello!", { sender: person });
  const [pushed] = await inbox.unread({ channel_id: number });
  assert.deepEqual(pushed, { ...pushed, ...common, source: "imessage", channel_id: number, sender: person });
  assert.match(pushed.id, /^msg_[0-9A-HJKMNP-TV-Z]{26}$/);
  assert.deepEqual(expect(200, await inbox.get(`/messages/${pushed.id}`)), pushed);
});

test("a push cannot name another connector's channel", async () => {
  const [inbox, hook] = [await newInbox(gateway), await newChannel(gateway)];
  await chat(hook.channel_id, "intruding");
  assert.deepEqual(texts(await inbox.unread({ channel_id: hook.channel_id })), ["hello"]);
});

test("each agent has its own marks, which count every different id and can be repeated", async () => {
  const [one, other, hook] = [await newInbox(gateway), await newInbox(gateway), await newChannel(gateway, "a")];
  await hook.say("b");
  const { channel_id } = hook;
  for (let time = 0; time < 2; time++) {
    assert.deepEqual(expect(200, await one.mark([hook.first, hook.first, UNKNOWN, "msg_01HXYZ..."])), {
      marked_count: 3,
    });
  }
  assert.deepEqual(expect(200, await one.mark([])), { marked_count: 0 });
  assert.deepEqual(
    [texts(await one.unread({ channel_id })), texts(await other.unread({ channel_id }))],
    [["b"], ["a", "b"]],
  );
  expect(200, await one.get(`/messages/${hook.first}`));
});

test("paging by next_since meets every message once, though many came in one millisecond", async (t) => {
  const own = await Gateway.start({ t });
  const [inbox, bot] = [await newInbox(own), await own.bot({ match: { "body.thread": "t" } })];
  const page = async (query) => expect(200, await inbox.get("/messages/unread", query));
  assert.deepEqual(await page({}), { messages: [], next_since: "" });
  expect(202, await bot.post({ thread: "skipped", text: "x" }));
  const sending = inParallel(24, Array.from({ length: 120 }, String), () => bot.say("x"));

  const seen = [];
  let [since, sent] = ["", undefined];
  sending.then((ids) => (sent = ids));
  for (let isLast = false; !isLast;) {
    const wasDone = sent !== undefined;
    const { messages, next_since } = await page({ since, limit: 7 });
    assert.equal(next_since, messages.at(-1)?.timestamp ?? since);
    seen.push(...messages.map(({ id }) => id));
    [since, isLast] = [next_since, wasDone && messages.length === 0];
  }
  assert.deepEqual(seen.sort(), sent.sort());
  const lengths = [{}, { limit: 101 }, { limit: "9".repeat(30) }].map(
    async (query) => (await page(query)).messages.length,
  );
  assert.deepEqual(await Promise.all(lengths), [20, 100, 100]);
});

test("marks in any order leave exactly the rest unread, in the inbox and in each channel", async (t) => {
  const own = await Gateway.start({ t });
  const [inbox, bot, unread] = [await newInbox(own), await own.bot(), []];
  let draws = 0;
  const below = (limit) => createHash("sha256").update(`seed ${draws++}`).digest().readUInt32BE() % limit;
  const ids = (messages) => messages.map(({ id }) => id);
  for (let round = 0; round < 25; round++) {
    for (let count = round < 20 ? below(6) : 0; count > 0; count--) {
      const thread = `t${below(3)}`;
      unread.push({ id: await bot.say("x", thread), thread });
    }
    const marked = Array.from(
      { length: Math.min(below(5), unread.length) },
      () => unread.splice(below(unread.length), 1)[0],
    );
    expect(200, await inbox.mark(ids(marked)));
    if (round % 5 === 0) expect(200, await inbox.mark(ids(marked)));
    assert.deepEqual(ids(await inbox.unread({ limit: 100 })), ids(unread));
    const thread = `t${below(3)}`;
    const inThread = await inbox.unread({ channel_id: `webhook:${bot.id}:${thread}`, limit: 3 });
    assert.deepEqual(ids(inThread), ids(unread.filter((message) => message.thread === thread)).slice(0, 3));
  }
});

test("unread filters by source, and takes a time in any of its spellings", async () => {
  const [inbox, channel] = [await newInbox(gateway), "discord:channel:1234567890"];
  await chat(channel, "in a guild", { source: "discord", channel_type: "group" });
  const [message, ...more] = await inbox.unread({ source: "discord" });
  assert.deepEqual([message.channel_id, message.channel_type, more], [channel, "group", []]);
  assert.deepEqual(await inbox.unread({ source: "imessage", channel_id: channel }), []);
  assert.ok((await inbox.unread({ source: "webhook" })).every(({ source }) => source === "webhook"));

  for (const [since, canonical] of [
    ["2100-04-25T15:32:11.123456Z", "2100-04-25T15:32:11.123Z"],
    ["2100-04-25T17:32:11+02:00", "2100-04-25T15:32:11.000Z"],
    ["2100-04-25T17:32:11 02:00", "2100-04-25T15:32:11.000Z"],
    ["2100-04-25 15:32:11", "2100-04-25T15:32:11.000Z"],
    ["2100-04-25", "2100-04-25T00:00:00.000Z"],
  ]) {
    assert.deepEqual(expect(200, await inbox.get("/messages/unread", { since })), {
      messages: [],
      next_since: canonical,
    });
  }
});

test("context is the message and its neighbours in its channel, replies included", async () => {
  const [inbox, hook] = [await newInbox(gateway), await newChannel(gateway, "0")];
  const { channel_id } = hook;
  const ids = [hook.first];
  for (let n = 1; n < 14; n++) {
    ids.push(n === 6 ? expect(200, await inbox.send({ channel_id, text: "6" })).message_id : await hook.say(String(n)));
    if (n === 7) await hook.say("elsewhere", "other");
  }
  const around = (n, more) => inbox.get("/messages/context", { channel_id, around_message_id: ids[n], ...more });
  const listed = async (...given) => texts(expect(200, await around(...given)).messages).join();
  assert.equal(await listed(7), "2,3,4,5,6,7,8,9,10,11,12");
  assert.equal(await listed(1, { before: 50, after: 0 }), "0,1");
  for (const more of [
    { channel_id: `webhook:${hook.id}:other` },
    { around_message_id: UNKNOWN },
    { around_message_id: "x" },
  ]) {
    assert.equal(codeOf(404, await around(7, more)), "MESSAGE_NOT_FOUND");
  }
  for (const more of [{ before: 51 }, { after: -1 }, { after: "x" }, { channel_id: "" }, { around_message_id: "" }]) {
    assert.equal(codeOf(422, await around(7, more)), "VALIDATION_FAILED");
  }
  assert.equal(codeOf(422, await inbox.get("/messages/context")), "VALIDATION_FAILED");
});

test("a list cuts a long text and says so, and the message itself is whole", async () => {
  const [inbox, hook] = [await newInbox(gateway), await gateway.bot()];
  const long = ["ž".repeat(50_000), "b".repeat(400_000)];
  for (const text of long) {
    await hook.say(text);
    expect(202, await hook.post(text, { query: "?thread=t" }));
  }
  const listed = await inbox.unread({ channel_id: `webhook:${hook.id}:t` });
  for (const [index, { id, text, raw }] of listed.entries()) {
    assert.ok(raw.text_is_cut && Buffer.byteLength(text) === 64 * 1024 && long[index >> 1].startsWith(text));
    assert.ok(expect(200, await inbox.get(`/messages/${id}`)).text === long[index >> 1]);
  }
  assert.equal(listed.length, 4);
});

test("every refusal has the contract's status, code and shape", async () => {
  const inbox = await newInbox(gateway);
  const reads = ["/messages/unread", `/messages/${UNKNOWN}`, "/messages/context", "POST /messages/mark_read"];
  const others = [
    "POST /messages/send",
    "POST /typing",
    "/messages/quarantine",
    `/attachments/att_${UNKNOWN.slice(4)}`,
    "POST /attachments",
    "POST /mcp",
  ];
  const ask = (client, route) => client.call(route.startsWith("POST") ? "POST" : "GET", route.split(" ").at(-1));
  const runner = inboxOf(gateway, (await gateway.newToken("runner")).token);
  for (const route of [...reads, ...others]) {
    for (const token of [undefined, "wrong"])
      assert.equal(codeOf(401, await ask(inboxOf(gateway, token), route)), "UNAUTHORIZED");
    expect(403, await ask(runner, route));
  }
  for (const route of reads)
    assert.equal(codeOf(400, await ask(inboxOf(gateway, inbox.token, ""), route)), "AGENT_ID_REQUIRED");
  for (const query of [{ since: "yesterday" }, { limit: 0 }, { limit: -1 }, { limit: "x" }, { source: "fax" }]) {
    const { error } = expect(400, await inbox.get("/messages/unread", query));
    assert.deepEqual(error, {
      code: "VALIDATION_FAILED",
      message: error.message,
      details: { field: Object.keys(query)[0] },
    });
  }
  assert.equal(codeOf(404, await inbox.get(`/messages/${UNKNOWN}`)), "MESSAGE_NOT_FOUND");
  for (const id of ["1", UNKNOWN.toLowerCase(), UNKNOWN.replace("X", "I"), "%ff"]) {
    assert.equal(codeOf(422, await inbox.get(`/messages/${id}`)), "VALIDATION_FAILED");
  }
  for (const body of ["{", {}, { message_ids: "x" }, { message_ids: [1] }]) {
    assert.equal(codeOf(422, await inbox.call("POST", "/messages/mark_read", body)), "VALIDATION_FAILED");
  }
  assert.equal(codeOf(405, await inbox.call("DELETE", "/messages/unread")), "METHOD_NOT_ALLOWED");
  assert.equal(codeOf(404, await inbox.get("/messages/a/b")), "NOT_FOUND");
});

test("an inbox token, AMC's own included, opens nothing else", async () => {
  for (const token of [(await gateway.newToken("inbox")).token, "held-by-amc-clients"]) {
    expect(200, await inboxOf(gateway, token).get("/messages/unread"));
    for (const route of ["/admin/tokens", "/runner/v1/claim", "/tick"]) {
      assert.ok([401, 403].includes((await gateway.call("POST", route, {}, token)).status), route);
    }
  }
});

test("/healthz gives AMC's full report to a token, and two fields to anyone", async () => {
  const [inbox, number] = [await newInbox(gateway), phoneNumber()];
  await chat(number, "x");
  const { status, uptime_seconds, connectors, webhook_queue, version } = expect(200, await inbox.get("/healthz"));
  const [{ timestamp }] = await inbox.unread({ channel_id: number });
  assert.deepEqual(
    [status, connectors.imessage, webhook_queue],
    ["ok", { state: "disabled", last_message_at: timestamp }, { pending: 0, dead: 0 }],
  );
  assert.ok(uptime_seconds >= 0 && /^\d+\.\d+\.\d+$/.test(version) && connectors.discord.state);
  const open = await request(`${gateway.url}/healthz`, { method: "GET" });
  assert.deepEqual(Object.keys(open.json), ["status", "active_channels"]);
  expect(401, await inboxOf(gateway, "wrong").get("/healthz"));
});

test("curl reads, answers and marks with AMC's variables", async () => {
  await chat("+15551234567", "Are you there?");
  const env = { PATH, AMC_BASE_URL: gateway.url, AMC_BEARER_TOKEN: "held-by-amc-clients", AMC_AGENT_ID: "claude-code" };
  const curl = (route, options = "") => {
    const headers = '-H "Authorization: Bearer $AMC_BEARER_TOKEN" -H "X-Agent-ID: $AMC_AGENT_ID"';
    return JSON.parse(execFileSync("sh", ["-c", `curl -sSf "$AMC_BASE_URL${route}" ${headers} ${options}`], { env }));
  };
  const unread = () => curl("/messages/unread?channel_id=+15551234567").messages;
  const [{ id }] = unread();
  curl("/messages/send", `-d '{"channel_id": "+15551234567", "text": "On it."}'`);
  assert.deepEqual(texts(curl(`/messages/context?channel_id=+15551234567&around_message_id=${id}`).messages), [
    "Are you there?",
    "On it.",
  ]);
  curl("/messages/mark_read", `-d '{"message_ids": ["${id}"]}'`);
  assert.deepEqual(unread(), []);
});
