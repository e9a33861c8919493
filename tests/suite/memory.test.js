// A conversation for each thread, and the history that stands in for a lost one.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { connect, conversation } from "../support/chats/connector.js";
import { Slack } from "../support/chats/slack.js";
import { claude, startApi } from "../support/claude.js";
import { controlsOf } from "../support/control.js";
import { Gateway, expect } from "../support/gateway.js";
import { newInbox } from "../support/inbox.js";
import { startAgent } from "../support/runner.js";

const gateway = await Gateway.start();
const { statusOf } = controlsOf(gateway);
const route = (run) => `/runner/v1/runs/${run.id}/history?seconds=3600`;
const spoken = ({ said }) => said.map(({ isOurs, text }) => (isOurs ? `> ${text}` : text));

describe("memory", { concurrency: true }, () => {
  test("a second message sees the first, another thread sees neither, and each run's cost counts once", async (t) => {
    const api = await startApi(t, [{ text: "Noted: plum." }]);
    const bot = await startAgent(t, gateway, { claude, memory: "thread", env: api.env });

    const first = await bot.ask("The word is plum.", "a");
    const other = await bot.ask("Any word?", "b");
    assert.doesNotMatch(api.prompt(), /plum/);
    const second = await bot.ask("Which word?", "a");

    assert.match(api.prompt(), /The word is plum[^]*Which word\?/);
    assert.doesNotMatch(api.prompt(), /Any word|no memory/);
    assert.match(JSON.stringify(api.requests.at(-1).messages.find(({ role }) => role === "assistant")), /Noted: plum/);
    // The API reports the same usage each time.
    const inRuns = (usd) => Number((usd / first.costUsd).toFixed(3));
    assert.deepEqual([other.costUsd, second.costUsd, (await statusOf(bot.agent)).usdToday].map(inRuns), [1, 1, 3]);
  });

  test("a run's history is its own channel's, with the answers, each cut short", async () => {
    const bot = await gateway.bot();
    const next = async (text, thread) => (await bot.say(text, thread)) && (await gateway.claim(bot.agent))[0];
    const answered = await next("ž".repeat(4001));
    await gateway.finish(answered, { status: "complete", text: "é".repeat(4001) });
    await gateway.finish(await next("elsewhere", "other"));
    await gateway.finish(await next("failed"), { status: "error", error: "it broke" });
    const run = await next("this");
    await bot.say("later");

    const history = await gateway.get(route(run));
    assert.deepEqual(spoken(history), ["ž".repeat(4000), `> ${"é".repeat(4000)}`, "failed"]);
    assert.equal(history.lastRun, answered.id);
    expect(403, await gateway.call("GET", route(run), undefined, run.token));
  });

  test("a long burst's answer follows its last message, and its run is the channel's last", async () => {
    const bot = await gateway.bot({ debounceSeconds: 0 });
    const texts = Array.from({ length: 21 }, (_, index) => `call ${index}`);
    for (const text of texts) await bot.say(text);
    const [burst] = await gateway.claim(bot.agent);
    await gateway.finish(burst);
    await bot.say("this");

    const history = await gateway.get(route((await gateway.claim(bot.agent))[0]));
    assert.deepEqual(spoken(history), [...texts.slice(1), "> done"]);
    assert.equal(history.lastRun, burst.id);
  });

  test("an answer that was posted in a chat is there once", async (t) => {
    const slack = await Slack.start(t);
    const [chat, direct] = [await connect(gateway, slack), slack.channel("D")];
    await chat.allow(slack.person);
    await slack.say(direct, "hello");
    await chat.answer("Hello to you.");
    await conversation(await newInbox(gateway), (await chat.received())[0], 2);
    await slack.say(direct, "this");
    assert.deepEqual(spoken(await gateway.get(route(await chat.nextRun()))), ["hello", "> Hello to you."]);
  });
});
