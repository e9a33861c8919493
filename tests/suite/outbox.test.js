// One bad delivery, endpoint or platform holds up nothing else, and every attempt counts.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { connect } from "../support/chats/connector.js";
import { Slack, slackError } from "../support/chats/slack.js";
import { deliveryWhen, startEndpoint } from "../support/endpoint.js";
import { exported, succeeds, withRows } from "../support/exports.js";
import { Gateway, expect, host } from "../support/gateway.js";
import { codeOf, inboxOf, texts } from "../support/inbox.js";
import { until } from "../support/system.js";

const gateway = await Gateway.start();
const isIn = (wanted) => (delivery) => delivery.state === wanted;
const hasFailed = (times) => (delivery) => delivery.state === "pending" && delivery.attempt >= times;
const retry = async ({ id }) => expect(200, await gateway.call("POST", `/admin/deliveries/${id}/retry`));

/** A Slack connector, and a direct conversation with an allowed person. */
async function openChat(t, on = gateway) {
  const slack = await Slack.start(t);
  const chat = await connect(on, slack);
  await chat.allow(slack.person);
  const direct = slack.channel("D");
  /** Returns the message's id. */
  const say = async (text) => expect(202, (await slack.say(direct, text)).answer).queuedMessageId;
  return { slack, chat, say, channel_id: `slack:${chat.id}:${direct}` };
}

/** A call that asks to be called back at `url`. Returns its connector and its message's id. */
async function askForCallback(url, on = gateway) {
  const bot = await on.bot({ reply: "callback", callbackPrefix: `${url}/` });
  return [bot, expect(202, await bot.post({ thread: "t", text: "x", callback: `${url}/done` })).queuedMessageId];
}

describe("the outbox", { concurrency: true }, () => {
  test("a new post has the failed one ahead of it tried at once", async (t) => {
    const { slack, chat, say } = await openChat(t);
    const first = await say("first");
    await say("second");
    slack.script.push(...Array(4).fill(slackError("internal_error")));
    await chat.answer("one");
    // The fourth failure is followed by a wait of 15 seconds.
    const failed = await deliveryWhen(gateway, first, hasFailed(4));
    await chat.answer("two");
    assert.deepEqual(texts(await slack.posted(2)), ["one", "two"]);
    const { attempts } = await deliveryWhen(gateway, first, isIn("delivered"));
    assert.ok(attempts[4].startedAt < failed.dueAt, `${attempts[4].startedAt} is not before ${failed.dueAt}`);
  });

  test("a chat API that hangs is given only its connector's share of the attempts", async (t) => {
    const own = await Gateway.start({ t });
    const [{ slack, chat }, healthy] = [await openChat(t, own), await startEndpoint(t)];
    const share = host === "cloudflare" ? 4 : 16;
    const owed = share + 4;
    for (let n = 0; n < owed; n++) await slack.say(slack.channel("D"), "hello");
    const runs = [...(await own.claim(chat.agent)), ...(await own.claim(chat.agent))];
    const [bot, message] = await askForCallback(healthy.url, own);

    const { promise: recovery, resolve: recover } = Promise.withResolvers();
    let hanging = 0;
    let mostHanging = 0;
    slack.route = async (call) => {
      mostHanging = Math.max(mostHanging, ++hanging);
      await recovery;
      return Slack.prototype.route.call(slack, call);
    };
    // After 10 seconds the gateway hangs up, and gives that slot to another post.
    slack.server.on("request", (_, response) => response.on("close", () => hanging--));
    await Promise.all(runs.map((run) => own.finish(run)));
    await until("a full share", () => mostHanging >= share);
    await own.inputs(bot.agent);
    await deliveryWhen(own, message, isIn("delivered"));
    assert.equal(mostHanging, share);

    recover();
    await until("every chat's answer", () => new Set(slack.posts.map(({ channel }) => channel)).size === owed);
  });

  test("sending a callback again by hand leaves its schedule alone", async (t) => {
    const endpoint = await startEndpoint(t, () => ({ status: 503, headers: { "retry-after": "3600" } }));
    const [bot, message] = await askForCallback(endpoint.url);
    await gateway.inputs(bot.agent);
    const scheduled = await deliveryWhen(gateway, message, hasFailed(1));
    endpoint.answer = () => 503;
    for (let attempt = 2; attempt <= 12; attempt++) {
      await retry(scheduled);
      const tried = await deliveryWhen(gateway, message, (now) => now.attempts[attempt - 1]?.status);
      assert.deepEqual([tried.state, tried.dueAt], ["pending", scheduled.dueAt]);
    }
  });

  test("a run whose send failed starts again, and one with a send that was posted does not", async (t) => {
    const { slack, chat, say, channel_id } = await openChat(t);
    const message = await say("hello");
    const send = (run, text) => inboxOf(gateway, run.token).send({ channel_id, text });
    const interrupt = async (run) =>
      expect(200, await gateway.finish(run, { status: "interrupted", error: "stopped" }));
    const fail = async (run) => {
      slack.script.push(slackError("is_archived"));
      assert.equal(codeOf(502, await send(run, "refused")), "PLATFORM_SEND_FAILED");
    };

    const first = await chat.nextRun();
    await fail(first);
    assert.equal((await interrupt(first)).state, "ready");

    const second = await chat.nextRun();
    expect(200, await send(second, "posted"));
    await fail(second);
    await interrupt(second);
    assert.match((await gateway.run(message)).error, /had sent a message/);
  });

  test("an older export that has a run as open, and its post and callback as owed, loses neither", async (t) => {
    const [source, target] = await Promise.all([Gateway.start({ t, on: "native" }), Gateway.start({ t })]);
    const [{ slack, chat, say }, endpoint] = [await openChat(t, source), await startEndpoint(t, () => 503)];
    const [[bot, called], asked] = [await askForCallback(endpoint.url, source), await say("first")];
    await say("second");
    slack.script.push(slackError("is_archived"));
    await chat.answer("from the old gateway");
    await source.inputs(bot.agent);
    await Promise.all([deliveryWhen(source, asked, isIn("dead")), deliveryWhen(source, called, hasFailed(1))]);
    const file = withRows(await exported(source), {
      runs: ({ finished_at }) => (finished_at ? { state: "running", finished_at: null, answer: null } : {}),
      deliveries: () => ({ state: "pending", due_at: 0 }),
    });
    await source.kill();
    endpoint.answer = () => 204;
    await succeeds(target, ["import", file]);

    const end = async (agent, outcome) => expect(200, await target.finish((await target.claim(agent))[0], outcome));
    await end(chat.agent, { status: "error", error: "the repeat failed" });
    await end(chat.agent, { status: "complete", text: "the next answer" });
    await end(bot.agent, { status: "complete", text: "repeated" });
    await deliveryWhen(target, called, isIn("delivered"));
    assert.equal(endpoint.calls.at(-1).json.text, "repeated");
    assert.deepEqual(texts(await slack.posted(1)), ["the next answer"]);
  });
});
