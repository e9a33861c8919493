// Missy's webhook channel, at `POST /`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Gateway, expect, host, request, unique } from "../support/gateway.js";
import { hmac, now } from "../support/senders.js";
import { hookwake, inParallel } from "../support/system.js";

const gateway = await Gateway.start();
const command = (...args) => hookwake(args, { HOOKWAKE_URL: gateway.url, HOOKWAKE_TOKEN: gateway.token });
const JSON_TYPE = { "content-type": "application/json" };

async function send(url, body, { headers, method } = {}) {
  const answer = await request(url, { method, body, headers: { ...JSON_TYPE, ...headers } });
  const security = ["x-content-type-options", "x-frame-options", "cache-control"].map((name) =>
    answer.headers.get(name),
  );
  assert.deepEqual(security, ["nosniff", "DENY", "no-store"], `on a ${answer.status}`);
  return answer;
}

/** Each has a rate limit and a queue of its own. */
async function door(config = {}, id = unique("missy")) {
  const saved = expect(200, await gateway.call("PUT", `/admin/connectors/${id}`, { adapter: "missy", config }));
  const pop = async () => (await gateway.call("POST", `/admin/connectors/${id}/pop`)).json;
  return { ...saved, pop, send: (body, options) => send(gateway.url + saved.path, body, options) };
}

const from = (address) => ({
  headers: { "x-forwarded-for": address, "cf-connecting-ip": address, "spin-client-addr": `${address}:1` },
});

test("with no bot, messages wait at / until `hookwake pop` takes the oldest", async () => {
  expect(404, await send(gateway.url, { prompt: "too early" }));
  assert.equal((await command("connector", "add", "missy", "--adapter", "missy", "--no-bot")).status, 0);
  expect(401, await send(gateway.url, { prompt: "unsigned" }));
  const missy = await door({ secret: null }, "missy");
  assert.equal(missy.path, "/");
  const headers = {
    "user-agent": "ci/1",
    "x-request-id": "r1",
    "x-missy-signature": "unchecked",
    "x-other": "dropped",
  };
  const first = { prompt: " Deploy finished — summarize the CI log\n", sender: "ci-bot" };
  assert.deepEqual(expect(202, await missy.send(first, { headers })), { status: "queued" });
  expect(202, await missy.send({ prompt: "second" }));
  await gateway.restart();

  const { id, ...popped } = JSON.parse((await command("pop")).stdout);
  const webhook_headers = {
    "Content-Type": "application/json",
    "User-Agent": "ci/1",
    "X-Request-Id": "r1",
    "X-Missy-Signature": "unchecked",
  };
  assert.deepEqual(popped, {
    content: first.prompt.trim(),
    sender: "ci-bot",
    channel: "webhook",
    metadata: { webhook_headers },
  });
  assert.match(id, /^msg_/);
  assert.equal((await missy.pop()).content, "second");
  const empty = await command("pop");
  assert.deepEqual([empty.status, empty.output], [3, ""]);
  assert.equal((await command("pop", "mistyped")).status, 1);
  expect(401, await request(`${gateway.url}/admin/connectors/missy/pop`));
});

test("pops that race each get another message", async () => {
  const missy = await door();
  for (const prompt of "abcd") expect(202, await missy.send({ prompt }));
  const popped = await Promise.all(Array.from({ length: 6 }, missy.pop));
  assert.deepEqual(popped.map((message) => message?.content).sort(), [..."abcd", undefined, undefined]);
});

test("with a bot, each sender's prompts run in order", async () => {
  const agent = unique("agent");
  const missy = await door({ bot: `bot://${agent}` });
  for (const [prompt, sender] of [
    ["1", "a<b>"],
    ["2", "ab"],
    ["3", undefined],
    ["4", "x".repeat(70)],
  ]) {
    expect(202, await missy.send({ prompt, sender }));
  }
  const inputs = (await gateway.inputs(agent)).map(({ text, channel }) => `${text} ${channel.split(":")[2]}`);
  assert.deepEqual(inputs, ["1 ab", "3 webhook", `4 ${"x".repeat(64)}`, "2 ab"]);
});

test("each bad request gets its status", async () => {
  const missy = await door();
  const typed = (type) => ({ headers: { "content-type": type } });
  for (const method of ["GET", "PUT", "DELETE", "PATCH"]) expect(405, await missy.send(undefined, { method }));
  for (const type of ["text/plain", "", "application/json; charset=utf-7", "application/jsonx"]) {
    expect(415, await missy.send({ prompt: "x" }, typed(type)));
  }
  for (const body of ["{", "", "[]", '"x"', {}, { prompt: " " }, { prompt: null }, { prompt: 7 }]) {
    assert.match(expect(400, await missy.send(body)).message, /JSON|prompt/);
  }
  expect(413, await missy.send({ prompt: "ž".repeat(32_001) }));
  expect(413, await missy.send('{"prompt":"x"}'.padEnd(1024 * 1024 + 1)));
  assert.equal(await missy.pop(), undefined);

  expect(202, await missy.send('{"prompt":"x"}'.padEnd(1024 * 1024)));
  expect(202, await missy.send({ prompt: "ž".repeat(32_000) }, typed("application/json; charset=UTF-8")));
});

test("a secret needs a signature of the body, or of the time and the body", async () => {
  const missy = await door({ secret: "shared" });
  const body = '{"prompt":"x"}';
  const signed = (text, more) => ({ headers: { "x-missy-signature": `sha256=${hmac("shared", text)}`, ...more } });
  const timed = (at) => signed(`${at}.${body}`, { "x-missy-timestamp": String(at) });
  for (const options of [
    {},
    signed("other"),
    timed(now() - 320),
    signed(body, { "x-missy-timestamp": String(now()) }),
  ]) {
    expect(401, await missy.send(body, options));
  }
  const fresh = timed(now());
  for (const options of [signed(body), signed(body), fresh]) expect(202, await missy.send(body, options));
  expect(409, await missy.send(body, fresh));
  assert.equal(missy.warning, undefined);
});

test("a connector with no secret is saved and listed with a warning", async () => {
  const { id, warning } = await door();
  assert.match(warning, /no secret/);
  assert.match((await command("connector", "list")).stdout, new RegExp(`${id} .*no secret`));
});

test("an address gets 60 calls a minute, whatever its headers say", async () => {
  const missy = await door();
  const calls = Array.from({ length: 64 }, (_, n) => n);
  const answers = await inParallel(8, calls, (n) => missy.send({ prompt: "x" }, from(`203.0.113.${n}`)));
  const limited = answers.filter(({ status }) => status !== 202);
  assert.deepEqual(
    limited.map(({ status, headers }) => [status, headers.get("retry-after")]),
    Array(4).fill([429, "60"]),
  );
});

test("refused calls count too, where counting them costs no write", async () => {
  const missy = await door();
  await inParallel(8, Array(60).fill("{"), async (body) => expect(400, await missy.send(body)));
  expect(host === "native" ? 429 : 202, await missy.send({ prompt: "x" }));
});

test("behind a trusted proxy the leftmost address counts", async () => {
  const missy = await door({ trustProxy: true });
  const sendFrom = (addresses) => missy.send({ prompt: "x" }, { headers: { "x-forwarded-for": addresses } });
  await inParallel(8, Array.from({ length: 60 }), async () => expect(202, await sendFrom("203.0.113.0, 10.0.0.1")));
  expect(429, await sendFrom("203.0.113.0"));
  expect(202, await sendFrom("203.0.113.1, 10.0.0.1"));
});
