// Removing a connector says what waits, and starts nothing.
import assert from "node:assert/strict";
import { test } from "node:test";
import { consoleForms } from "../support/console-forms.js";
import { controlsOf } from "../support/control.js";
import { Gateway, expect } from "../support/gateway.js";
import { openChats, phoneNumber } from "../support/inbox.js";

const gateway = await Gateway.start();
const { post, command } = controlsOf(gateway);
const { get, open, follow, press } = await consoleForms(gateway).signIn();

const pause = async ({ id }) => expect(200, await post(`/admin/connectors/${id}/pause`));
const remove = async ({ id }) => expect(200, await gateway.call("DELETE", `/admin/connectors/${id}`));
const statesOf = (calls) => Promise.all(calls.map(async (call) => (await gateway.run(call)).state));

/** A bot with three calls in two threads. */
async function withCalls({ isPaused }) {
  const bot = await gateway.bot();
  if (isPaused) await pause(bot);
  return { ...bot, calls: [await bot.say("a"), await bot.say("b"), await bot.say("c", "another")] };
}

test("a paused connector's runs are cancelled, and can be replayed once it is back", async () => {
  const bot = await withCalls({ isPaused: true });
  const answer = await remove(bot);
  assert.deepEqual(await gateway.claim(bot.agent), []);
  assert.deepEqual(answer, { cancelledRuns: 3 });
  assert.deepEqual(await statesOf(bot.calls), Array(3).fill("cancelled"));

  const record = { config: { secret: bot.secret, bot: `bot://${bot.agent}` } };
  expect(200, await gateway.call("PUT", `/admin/connectors/${bot.id}`, record));
  expect(200, await post(`/admin/calls/${bot.calls[1]}/replay`));
  assert.deepEqual(await gateway.prompts(bot.agent), ["b"]);
  assert.deepEqual(await remove(bot), {});
});

test("a run that is going carries on, and another connector's run is untouched", async () => {
  const bot = await gateway.bot();
  const other = await gateway.bot({ bot: `bot://${bot.agent}` });
  const calls = [await bot.say("going")];
  const [run] = await gateway.claim(bot.agent);
  calls.push(await bot.say("behind"));
  await other.say("other");
  await pause(bot);

  assert.deepEqual(await remove(bot), { cancelledRuns: 1 });
  expect(200, await gateway.finish(run));
  assert.deepEqual(await gateway.prompts(bot.agent), ["other"]);
  assert.deepEqual(await statesOf(calls), ["complete", "cancelled"]);
});

test("a channel whose runs were cancelled takes new ones", async () => {
  const number = phoneNumber();
  const say = await openChats(gateway);
  await pause({ id: "amc" });
  for (const text of ["first", "second"]) await say(number, text);
  await remove({ id: "amc" });

  await (
    await openChats(gateway)
  )(number, "third");
  assert.deepEqual(
    (await gateway.prompts("chat")).map((prompt) => prompt.includes("third")),
    [true],
  );
});

test("runs that an hourly cap or a burst holds are still held", async () => {
  for (const [config, started] of [
    [{ runsPerHour: 1 }, ["a"]],
    [{ debounceSeconds: 3600 }, []],
  ]) {
    const bot = await gateway.bot(config);
    for (const text of ["a", "b", "c"]) await bot.say(text);
    assert.deepEqual(await gateway.prompts(bot.agent), started);
    const answer = await remove(bot);
    assert.deepEqual(await gateway.claim(bot.agent), []);
    assert.deepEqual(answer, { waitingRuns: 3 - started.length });
  }
});

test("the command says what became of the runs", async () => {
  for (const [isPaused, said, prompts] of [
    [true, /were cancelled: 3\./, []],
    [false, /will still start: 3\./, ["a", "b", "c"]],
  ]) {
    const bot = await withCalls({ isPaused });
    const { status, stdout } = await command("connector", "remove", bot.id);
    assert.equal(status, 0);
    assert.match(stdout, said);
    assert.deepEqual((await gateway.prompts(bot.agent)).sort(), prompts);
  }
});

test("the console says so before and after", async () => {
  for (const [isPaused, warning, notice] of [
    [true, "3 runs wait. Removing this paused connector cancels", /Removed\. Its waiting runs were cancelled/],
    [false, "3 runs wait. Waiting runs still start", /Removed\. Its waiting runs will still start/],
  ]) {
    const { id } = await withCalls({ isPaused });
    const { text } = await get(`/connectors/${id}`);
    assert.ok(text.includes(`>${warning}`) && text.includes(`data-confirm="Remove ${id}? ${warning}`));
    assert.match(await press(`/connectors/${id}`, "Remove"), notice);
  }
});

test("a page that showed no waiting run cancels none", async () => {
  const bot = await gateway.bot();
  await pause(bot);
  const stale = await open(`/connectors/${bot.id}`, "Remove");
  const call = await bot.say("came later");
  expect(409, await stale());
  assert.deepEqual(await statesOf([call]), ["ready"]);

  const warned = await open(`/connectors/${bot.id}`, "Remove");
  await bot.say("one more");
  assert.match(await follow(await warned()), /were cancelled/);
});
