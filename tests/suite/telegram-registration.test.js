// However a Telegram connector is saved, Telegram is told its URL and secret. If it is not, that shows.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertHidden, connect } from "../support/chats/connector.js";
import { Telegram, telegramError } from "../support/chats/telegram.js";
import { consoleForms } from "../support/console-forms.js";
import { exported, succeeds } from "../support/exports.js";
import { Gateway, expect, unique } from "../support/gateway.js";
import { healthOf } from "../support/health.js";
import { hookwake } from "../support/system.js";

const gateway = await Gateway.start();
const health = await healthOf(gateway);
const { open, follow } = await consoleForms(gateway).signIn();
const REMEDY = /hookwake connector get \S+ \| hookwake connector put/;

/** `connector get`, then `connector put` with `changes` to the config. */
async function putAgain(at, id, changes) {
  const env = { HOOKWAKE_URL: at.url, HOOKWAKE_TOKEN: at.token };
  const record = JSON.parse((await hookwake(["connector", "get", id], env)).stdout);
  Object.assign(record.config, changes);
  const put = await hookwake(["connector", "put", id], env, JSON.stringify(record));
  assert.equal(put.status, 0, put.output);
  return put;
}

/** It only fills the inbox, so that no problem of a missing runner shows. */
async function connected(t, at = gateway) {
  const telegram = await Telegram.start(t);
  return { telegram, chat: await connect(at, telegram, { bot: undefined }) };
}

async function assertHeard(telegram, at = gateway) {
  const answer = await telegram.deliver({ message: telegram.message(telegram.direct(), "hello") });
  assert.deepEqual([answer.status, new URL(telegram.hook).origin], [200, at.url]);
}

test("updates keep coming after `put` or the console changes the secret, or the bot", async (t) => {
  const { telegram, chat } = await connected(t);
  await putAgain(gateway, chat.id, { secret: "from-put" });
  await assertHeard(telegram);
  await follow(await (await open(`/connectors/${chat.id}`, "Save"))({ secret: "from-the-console" }));
  assert.equal(telegram.secret, "from-the-console");
  await assertHeard(telegram);

  const another = await Telegram.start(t);
  await putAgain(gateway, chat.id, { token: another.token, apiUrl: another.url });
  await assertHeard(another);
});

test("the console adds a connector, and says if Telegram refused it", async (t) => {
  const telegram = await Telegram.start(t);
  const add = async (id, token) => {
    const typed = { id, sender: "telegram", starts: "nothing", token, more: JSON.stringify({ apiUrl: telegram.url }) };
    return (await (await open("/new-connector", "Save"))(typed)).text;
  };
  assert.match(await add(unique("telegram"), telegram.token), /is ready/);
  await assertHeard(telegram);

  const id = unique("telegram");
  assert.match(await add(id, "1:mistyped"), /not ready.*Telegram did not take.*Unauthorized/);
  expect(200, await gateway.call("DELETE", `/admin/connectors/${id}`));
});

test("a registration that failed is an error until the connector is saved again", async (t) => {
  const { telegram, chat } = await connected(t);
  telegram.webhookScript.push(telegramError(502, "Bad Gateway"));
  assert.match((await putAgain(gateway, chat.id, { secret: "never-told" })).stderr, /did not take.*Bad Gateway/);
  const problem = /may get no messages: telegram did not take .*502/;
  assert.equal((await health.shows("error", problem, REMEDY)).doctorStatus, 1);
  await assertHidden(gateway, chat, [telegram.token, "never-told"]);

  await putAgain(gateway, chat.id);
  await health.recovers(problem);
  await assertHeard(telegram);
});

test("a second save within Telegram's rate limit waits it out", async (t) => {
  const { telegram, chat } = await connected(t);
  telegram.webhookScript.push(telegram.limited(1));
  await putAgain(gateway, chat.id, { secret: "after-the-limit" });
  assert.equal(telegram.secret, "after-the-limit");
});

test("a client that registers the webhook itself after saving does not meet the rate limit", async (t) => {
  const { telegram, chat } = await connected(t);
  const route = `/admin/connectors/${chat.id}`;
  expect(200, await gateway.call("PUT", route, await gateway.get(route)));
  assert.ok(Date.now() - telegram.registeredAt >= 990);
});

test("an imported connector is out of date until it is saved at its new gateway", async (t) => {
  const [source, moved] = await Promise.all([Gateway.start({ t, on: "native" }), Gateway.start({ t })]);
  const { telegram, chat } = await connected(t, source);
  await succeeds(moved, ["import", await exported(source)]);
  const [movedHealth, problem] = [await healthOf(moved), /has not been told its present URL/];
  await movedHealth.shows("error", problem, REMEDY);

  await putAgain(moved, chat.id);
  await movedHealth.recovers(problem);
  await assertHeard(telegram, moved);
});

test("a public URL that the caller names is not replaced by a private one", async (t) => {
  const { telegram, chat } = await connected(t);
  const route = `/admin/connectors/${chat.id}`;
  expect(200, await gateway.call("PUT", `${route}?origin=https://hooks.invalid`, await gateway.get(route)));
  await putAgain(gateway, chat.id, { secret: "through-a-tunnel" });
  assert.deepEqual([telegram.hook, telegram.secret], [`https://hooks.invalid/hooks/${chat.id}`, "through-a-tunnel"]);
});
