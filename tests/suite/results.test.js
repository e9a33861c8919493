// Collecting a slow answer, and trying a call again.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Gateway, expect, request } from "../support/gateway.js";
import { configFor, sendAs } from "../support/senders.js";
import { until } from "../support/system.js";

const gateway = await Gateway.start();
const collect = (location) => request(gateway.url + location, { method: "GET" });
const nextRun = (bot) => until("a run", async () => (await gateway.claim(bot.agent))[0]);
const keyed = (key) => ({ headers: { "idempotency-key": key } });
const CALL = { thread: "t", text: "x" };

test("the Location of a 202 waits for that one result, with no token", async () => {
  const bot = await gateway.bot();
  const accepted = await bot.post(CALL);
  const [location, { queuedMessageId }] = [accepted.headers.get("location"), accepted.json];
  const early = await collect(`${location}?wait=0`);
  assert.deepEqual([expect(202, early).status, early.headers.get("location")], ["queued", location]);

  const waiting = collect(location);
  const run = await nextRun(bot);
  assert.equal(expect(202, await collect(`${location}?wait=0`)).status, "running");
  await gateway.finish(run);
  const answer = { thread: "t", queuedMessageId, turn: run.id, status: "complete", text: "done" };
  assert.deepEqual(expect(200, await waiting), answer);
  await gateway.restart();
  assert.deepEqual(expect(200, await collect(location)), answer);

  const other = await bot.say("private");
  for (const forged of [location.replace(queuedMessageId, other), `/results/${other}`, `${location}0`]) {
    expect(404, await collect(`${forged}?wait=0`));
  }
  assert.ok(!gateway.program.output.includes(location.split(".")[1]));
});

test("a failed turn is a 502 with its error, and its delivery can be sent again", async () => {
  const bot = await gateway.bot({ ...configFor("standard"), reply: "sync", syncTimeoutSeconds: 20 });
  const failing = sendAs("standard", bot, CALL, { id: "d" });
  await gateway.finish(await nextRun(bot), { status: "error", error: "it broke" });
  const { status, error, text } = expect(502, await failing);
  assert.deepEqual([status, error, text], ["error", "it broke", ""]);

  const again = sendAs("standard", bot, CALL, { id: "d" });
  await gateway.finish(await nextRun(bot));
  assert.equal(expect(200, await again).error, undefined);
  assert.deepEqual(expect(202, await sendAs("standard", bot, CALL, { id: "d" })), { duplicate: true });
});

test("calls with one Idempotency-Key run once, and each gets the answer", async () => {
  const bot = await gateway.bot({ reply: "sync", syncTimeoutSeconds: 20 });
  const racing = Array.from({ length: 4 }, () => bot.post(CALL, keyed("k")));
  await gateway.finish(await nextRun(bot));
  const answers = [...(await Promise.all(racing)), await bot.post(CALL, keyed("k"))].map((it) => expect(200, it));
  assert.equal(new Set(answers.map(({ turn, text }) => turn + text)).size, 1);
  assert.equal(answers.filter(({ duplicate }) => duplicate).length, 4);
  assert.equal((await gateway.messages(bot)).length, 1);
});

test("an Idempotency-Key that is used for another call is refused, not swallowed", async () => {
  const hook = await gateway.automation("x");
  for (const size of [10, 300_000]) {
    const body = (last) => "a".repeat(size) + last;
    expect(202, await hook.post(body("1"), keyed(`k${size}`)));
    assert.deepEqual(expect(202, await hook.post(body("1"), keyed(`k${size}`))), { duplicate: true });
    assert.equal(expect(422, await hook.post(body("2"), keyed(`k${size}`))).error.code, "IDEMPOTENCY_KEY_REUSE");
  }
  assert.equal((await gateway.prompts(hook.agent)).length, 2);
});

test("a key that is used again for another thread is refused too", async () => {
  const bot = await gateway.bot({ thread: "{{event.headers.x-pr}}" });
  const call = (pr) => bot.post("x", { headers: { "idempotency-key": "k", "x-pr": pr } });
  const location = (await call("1")).headers.get("location");
  expect(422, await call("2"));
  expect(202, await collect(`/${location}?wait=0`));
});
