// One run for a burst, or for a backlog.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { connect } from "../support/chats/connector.js";
import { Slack } from "../support/chats/slack.js";
import { controlsOf } from "../support/control.js";
import { startEndpoint } from "../support/endpoint.js";
import { Gateway, expect, host, unique } from "../support/gateway.js";
import { shell, startAgent } from "../support/runner.js";
import { inParallel, until } from "../support/system.js";

const gateway = await Gateway.start();
const { reconfigure } = controlsOf(gateway);
const numbered = (count) => Array.from({ length: count }, (_, index) => `call ${index}`);
const textsIn = (event) => event.events.map(({ body }) => body.text);

describe("bursts", { concurrency: true }, () => {
  test("20 calls make one run that sees them all, and each gets its sync answer", async (t) => {
    // However slowly the calls arrive, no silence among them is this long.
    const config = { reply: "sync", syncTimeoutSeconds: 25, debounceSeconds: 600 };
    const bot = await startAgent(t, gateway, shell('cat; printf "|"; cat "$HOOKWAKE_EVENT_FILE"'), { config });
    await bot.runner.said(/runner connected/);
    const calls = numbered(20).map((text) => bot.post({ thread: "t", text }));
    const stored = await until("20 calls", async () => {
      const messages = await gateway.messages(bot);
      return messages.length === 20 && messages;
    });
    assert.match((await gateway.run(stored[0].id)).waitingFor, /for more of its burst/);

    await reconfigure(bot, { debounceSeconds: 1 });

    const answers = (await Promise.all(calls)).map((answer) => expect(200, answer));
    const inOrder = stored.map(({ id }) => `call ${answers.findIndex((answer) => answer.queuedMessageId === id)}`);
    assert.equal(new Set(answers.map(({ text }) => text)).size, 1);
    const [prompt, event] = answers[0].text.split("|");
    assert.equal(prompt, inOrder.join("\n\n"));
    assert.deepEqual(textsIn(JSON.parse(event)), inOrder);
    assert.equal(JSON.parse(event).body.text, inOrder.at(-1));
    await bot.runner.said(/run complete/);
    assert.equal(bot.runner.count(/run started/), 1);
  });

  test("a run starts by itself once its channel has been silent", async (t) => {
    const bot = await startAgent(t, gateway, { command: ["cat"] }, { config: { debounceSeconds: 1.5 } });
    await bot.runner.said(/runner connected/);
    const message = await bot.say("alone");
    const { answer, startedAt } = await gateway.finished(message);
    const waited = new Date(startedAt) - new Date((await gateway.get(`/admin/messages/${message}`)).receivedAt);
    assert.equal(answer, "alone");
    assert.ok(waited >= 1500 && waited < 20_000, `it waited ${waited} ms`);
  });

  test("each of 20 calls gets its callback, and the run's cost shows once", async (t) => {
    const endpoint = await startEndpoint(t);
    const bot = await gateway.bot({ reply: "callback", callbackPrefix: `${endpoint.url}/`, debounceSeconds: 0 });
    const call = async (text, index) => {
      const { queuedMessageId } = expect(
        202,
        await bot.post({ thread: "t", text, callback: `${endpoint.url}/${index}` }),
      );
      return [`/${index}`, queuedMessageId, "complete", "all done"];
    };
    const owed = await inParallel(4, numbered(20), call);
    const [run] = await gateway.claim(bot.agent);
    await gateway.finish(run, { status: "complete", text: "all done", usage: { costUsd: 0.5 } });

    await endpoint.called(20);
    const made = endpoint.calls.map(({ url, json }) => [url, json.queuedMessageId, json.status, json.text]);
    assert.deepEqual(made.sort(), owed.sort());
    const [first, second] = await gateway.messages(bot);
    assert.equal((await gateway.run(first.id)).costUsd, 0.5);
    assert.partialDeepStrictEqual(await gateway.run(second.id), { mergedInto: run.id, costUsd: null });
  });

  test("a backlog of more than 200 makes a second run, and calls with no thread share a channel", async () => {
    const hook = await gateway.automation("{{event.body.text}} of {{count}}", { debounceSeconds: 0 });
    // Spin's writers are not served in turn, so many at once can keep another test's write waiting until it gets a 503.
    await inParallel(host === "spin" ? 2 : 8, numbered(203), async (text) => expect(202, await hook.post({ text })));

    const inputs = await gateway.inputs(hook.agent);
    const texts = inputs.map(({ event }) => textsIn(event));
    assert.deepEqual(
      texts.map(({ length }) => length),
      [200, 3],
    );
    assert.deepEqual(texts.flat().sort(), numbered(203).sort());
    assert.equal(inputs[1].text, texts[1].map((text) => `${text} of 3`).join("\n\n"));
  });

  test("calls that no prompt would hold together make further runs, and none is cut", async () => {
    const bot = await gateway.bot({ debounceSeconds: 0 });
    const [a, b, c] = [..."abc"].map((letter) => letter.repeat(600_000));
    for (const text of [a, b, c, "d"]) await bot.say(text);
    const prompts = await gateway.prompts(bot.agent);
    assert.ok(prompts.length === 2 && prompts[0] === `${a}\n\n${b}` && prompts[1] === `${c}\n\nd`);
  });

  test("a burst shares its run's failure, and takes no call that came later or in another thread", async () => {
    const bot = await gateway.bot({ debounceSeconds: 0 });
    const [, merged] = [await bot.say("one"), await bot.say("two")];
    const [run] = await gateway.claim(bot.agent);
    await bot.say("elsewhere", "other");
    await bot.say("late");
    assert.deepEqual(await gateway.prompts(bot.agent), ["elsewhere"]);

    await gateway.finish(run, { status: "error", error: "it broke" });
    assert.partialDeepStrictEqual(await gateway.run(merged), { state: "error", error: "it broke" });
    assert.deepEqual(await gateway.prompts(bot.agent), ["late"]);
  });

  test("an interrupted burst starts again whole, with what has come since", async () => {
    const bot = await gateway.bot({ debounceSeconds: 0 });
    for (const text of ["one", "two"]) await bot.say(text);
    const [run] = await gateway.claim(bot.agent);
    await bot.say("three");
    await gateway.finish(run, { status: "interrupted", error: "stopped" });
    assert.deepEqual(await gateway.prompts(bot.agent), ["one\n\ntwo\n\nthree"]);
  });

  test("two automations of one agent make one run each, with its own calls in order", async () => {
    const agent = unique("agent");
    const hook = await gateway.connector({ debounceSeconds: 0 });
    for (const name of ["first", "second"]) {
      const trigger = `triggers:\n  - type: webhook\n    config:\n      connector: ${hook.id}`;
      const file = `---\nagent: ${agent}\n${trigger}\n---\n${name} {{event.body.text}}`;
      expect(200, await gateway.call("PUT", `/admin/automations/${name}-${hook.id}`, file));
    }
    for (const text of numbered(20)) expect(202, await hook.post({ text }));

    const promptOf = (name) =>
      numbered(20)
        .map((text) => `${name} ${text}`)
        .join("\n\n");
    assert.deepEqual(await gateway.prompts(agent), ["first", "second"].map(promptOf));
    const { runs } = await gateway.get(`/admin/messages/${(await gateway.messages(hook)).at(-1).id}`);
    assert.deepEqual(
      runs.map(({ state }) => state),
      ["complete", "complete"],
    );
    assert.equal(new Set(runs.map(({ mergedInto }) => mergedInto)).size, 2);
  });

  test("a chat's thread gets a burst's answer once", async (t) => {
    const slack = await Slack.start(t);
    const [chat, direct] = [await connect(gateway, slack, { debounceSeconds: 0 }), slack.channel("D")];
    await chat.allow(slack.person);
    for (const text of ["one", "two", "three"]) await slack.say(direct, text);
    await chat.answer("To all three.");
    await slack.say(direct, "four");
    await chat.answer("To the fourth.");
    assert.deepEqual(
      (await slack.posted(2)).map(({ text }) => text),
      ["To all three.", "To the fourth."],
    );
  });
});
