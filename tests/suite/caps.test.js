// Daily and hourly caps, and usage limits: each holds work, and drops none.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { describe, test } from "node:test";
import { connect } from "../support/chats/connector.js";
import { Slack, slackId } from "../support/chats/slack.js";
import { controlsOf, textOf } from "../support/control.js";
import { Gateway, expect, unique } from "../support/gateway.js";
import { startProxy } from "../support/proxy.js";
import { startRunner } from "../support/runner.js";
import { until } from "../support/system.js";

const gateway = await Gateway.start();
const { command, post, reconfigure, statusOf } = controlsOf(gateway);
const costing = (costUsd) => ({ status: "complete", text: "done", usage: { costUsd } });
const under = (bot, caps) => ({ caps: { [bot.agent]: caps } });

// Caps are counted by the day, so none of these may run across midnight.
const DAY = 86_400_000;
await until("the day to turn", () => Date.now() % DAY < DAY - 50_000);

test("a capped agent holds its work quietly across a restart, and runs it when the cap is raised", async (t) => {
  const [bot, timer, proxy] = [await gateway.bot(), await gateway.bot(), await startProxy(t, gateway)];
  const start = (daily_runs) => {
    const agents = { [bot.agent]: { command: ["cat"], daily_runs }, [timer.agent]: { command: ["sleep", "1"] } };
    return startRunner(t, gateway, { agents, url: proxy.url });
  };
  const [first, second, third] = [await bot.say("one"), await bot.say("two"), await bot.say("three")];
  const runner = await start(1);
  await gateway.finished(first);
  await runner.said(/work stays queued: .* daily_runs of 1/);

  await gateway.restart();
  const calls = () => proxy.sent.match(/runner\/v1\/(claim|wait)/g).length;
  const tick = await timer.say("x");
  await gateway.runWhen(tick, (run) => run.startedAt);
  const before = calls();
  await gateway.finished(tick);
  assert.ok(calls() - before < 10, `${calls() - before} calls in a second`);
  assert.equal(runner.count(/daily_runs of 1/), 1);
  const held = await gateway.run(second);
  assert.deepEqual([held.state, held.attempt], ["ready", 0]);
  assert.match(held.waitingFor, /daily_runs of 1, so it waits until midnight UTC/);

  await runner.stop();
  await start(3);
  assert.equal((await gateway.finished(third)).answer, "three");
  assert.equal((await gateway.run(second)).answer, "two");
  assert.partialDeepStrictEqual(await statusOf(bot.agent), { runsToday: 3, dailyRuns: 3, openRuns: 0 });
});

describe("counting", { concurrency: true }, () => {
  test("claims at once share one cap, and an interrupted run counts again", async () => {
    const bot = await gateway.bot();
    await Promise.all([..."abcde"].map((thread) => bot.say("x", thread)));
    const claim = (dailyRuns) => gateway.claim(bot.agent, { ...under(bot, { dailyRuns }), limit: 2 });

    const runs = (await Promise.all([claim(3), claim(3), claim(3)])).flat();
    assert.equal(runs.length, 3);
    await gateway.finish(runs[0], { status: "interrupted", error: "stopped" });
    assert.deepEqual(await claim(3), []);
    assert.equal((await claim(4)).length, 1);
  });

  test("a repeated claim and a repeated report count once, for the day and for the hour", async () => {
    const bot = await gateway.bot({ runsPerHour: 2 });
    const [, , last] = [await bot.say("one"), await bot.say("two"), await bot.say("three")];
    const claim = { claimId: randomUUID(), ...under(bot, { dailyRuns: 1 }) };
    const [run] = await gateway.claim(bot.agent, claim);
    for (const repeat of [1, 2]) assert.deepEqual(await gateway.claim(bot.agent, claim), [run], `repeat ${repeat}`);
    for (const cost of [0.25, 0.25]) expect(200, await gateway.finish(run, costing(cost)));

    assert.partialDeepStrictEqual(await statusOf(bot.agent), { runsToday: 1, usdToday: 0.25 });
    assert.deepEqual(await gateway.prompts(bot.agent), ["two"]);
    assert.match((await gateway.run(last)).waitingFor, /runsPerHour/);
  });

  test("daily_usd counts failed runs too", async () => {
    const bot = await gateway.bot();
    const [, , last] = [await bot.say("one"), await bot.say("two"), await bot.say("three")];
    const claim = (dailyUsd) => gateway.claim(bot.agent, under(bot, { dailyUsd }));
    await gateway.finish((await claim(1))[0], costing(0.75));
    await gateway.finish((await claim(1))[0], { status: "error", error: "it broke", usage: { costUsd: 0.25 } });

    assert.deepEqual(await claim(1), []);
    assert.match((await gateway.run(last)).waitingFor, /spent \$1\.00 of its daily_usd of \$1\.00/);
    assert.equal(textOf((await claim(1.5))[0].input), "three");
  });

  test("a start that came to nothing counts against no cap, and one that was paid for does", async () => {
    const bot = await gateway.bot({ runsPerHour: 1 });
    const message = await bot.say("x");
    for (const costUsd of [undefined, 0, 0.5]) {
      const [run] = await gateway.claim(bot.agent, under(bot, { dailyRuns: 1 }));
      const outage = { status: "deferred", error: "the API is down", usage: { costUsd } };
      for (const report of [outage, outage]) expect(200, await gateway.finish(run, report));
    }

    assert.partialDeepStrictEqual(await statusOf(bot.agent), { runsToday: 1, usdToday: 0.5 });
    assert.deepEqual(await gateway.claim(bot.agent), []);
    assert.partialDeepStrictEqual(await gateway.run(message), { state: "ready", interruptions: 0 });
  });

  test("a usage limit holds all of an agent's work until it is resumed", async () => {
    const bot = await gateway.bot();
    await bot.say("one");
    const [run] = await gateway.claim(bot.agent);
    const other = await bot.say("two", "other");
    await gateway.finish(run, { status: "deferred", error: "at the limit", pauseSeconds: 3600 });

    assert.deepEqual(await gateway.claim(bot.agent), []);
    assert.match((await gateway.run(other)).waitingFor, /at its usage limit until 20/);
    assert.equal((await command("resume", "agent", bot.agent)).status, 0);
    assert.deepEqual((await gateway.prompts(bot.agent)).sort(), ["one", "two"]);
  });

  test("an hourly cap holds one channel and no other, until it is raised", async () => {
    const bot = await gateway.bot({ runsPerHour: 1 });
    for (const text of ["one", "two", "three"]) await bot.say(text);
    assert.deepEqual(await gateway.prompts(bot.agent), ["one"]);
    await bot.say("elsewhere", "other");
    assert.deepEqual(await gateway.prompts(bot.agent), ["elsewhere"]);

    await reconfigure(bot, { runsPerHour: 0 });
    assert.deepEqual(await gateway.prompts(bot.agent), ["two", "three"]);
  });

  test("an allowed bot that answers each reply is stopped by the hourly cap", async (t) => {
    const slack = await Slack.start(t);
    const chat = await connect(gateway, slack, { runsPerHour: 3, mention: "helper" });
    const [channel, other] = [slack.channel(), { user: slackId("U"), bot_id: slackId("B"), app_id: slackId("A") }];
    await chat.allow(other.user);

    const { ts: thread_ts } = await slack.say(channel, "helper, hello", other);
    for (const round of [1, 2, 3]) {
      await chat.answer("Hello to you.");
      await slack.posted(round);
      await slack.say(channel, "helper, hello again", { ...other, thread_ts });
    }

    assert.deepEqual(await gateway.claim(chat.agent), []);
    const held = await gateway.run((await chat.received()).at(-1).id);
    assert.match(held.waitingFor, new RegExp(`runsPerHour of ${chat.id}, so it waits until 20`));
  });

  test("a pace that makes no sense is refused", async () => {
    for (const pace of [
      { runsPerHour: -1 },
      { debounceSeconds: -1 },
      { debounceSeconds: 86401 },
      { debounceMaxSeconds: 5 },
      { debounceSeconds: 5, debounceMaxSeconds: 4 },
    ]) {
      const config = { secret: randomUUID(), bot: "bot://default", ...pace };
      const answer = await gateway.call("PUT", `/admin/connectors/${unique("hook")}`, { config });
      assert.match(expect(400, answer).error.message, new RegExp(Object.keys(pace).at(-1)));
    }
    expect(404, await post("/admin/connectors/absent/pause"));
  });
});
