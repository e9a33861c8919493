// Exporting a gateway while calls come and runs end.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "../support/chats/connector.js";
import { Slack } from "../support/chats/slack.js";
import { deliveryWhen, startEndpoint } from "../support/endpoint.js";
import { exported, rowsOf, startRelay, succeeds, withRows } from "../support/exports.js";
import { Gateway, expect } from "../support/gateway.js";
import { inParallel, until } from "../support/system.js";

test("an export does not chase the calls that come while it runs", async (t) => {
  const gateway = await Gateway.start({ t });
  const hook = await gateway.automation("x", { match: { "body.absent": "x" } });
  const send = (length) => inParallel(4, Array.from({ length }), async () => expect(202, await hook.post({})));
  await send(20);
  const relay = await startRelay(t, gateway, ({ json }) => json?.table === "messages" && json.after && send(3));

  assert.equal(rowsOf(await exported(relay), "messages").length, 20);
  assert.equal((await gateway.messages(hook)).length, 23);
});

test("a run that ends after its row was exported owes nothing until its repeat ends", async (t) => {
  const [source, target] = await Promise.all([Gateway.start({ t, on: "native" }), Gateway.start({ t })]);
  const [slack, receiver] = [await Slack.start(t), await startEndpoint(t, () => "hang")];
  const [chat, direct] = [await connect(source, slack), slack.channel("D")];
  await chat.allow(slack.person);
  for (const text of ["first", "second"]) await slack.say(direct, text);
  const bot = await source.bot({ reply: "callback", callbackPrefix: `${receiver.url}/` });
  const called = expect(202, await bot.post({ thread: "t", text: "x", callback: `${receiver.url}/` })).queuedMessageId;
  const running = [await chat.nextRun(), ...(await source.claim(bot.agent))];
  const relay = await startRelay(t, source, async ({ json }) => {
    if (json?.table !== "deliveries" || json.after) return;
    for (const run of running) expect(200, await source.finish(run, { status: "complete", text: "lost" }));
  });
  // Whether or not the old gateway has posted it yet, the file has the post as still owed.
  const file = withRows(await exported(relay), { deliveries: () => ({ state: "pending", due_at: 0, progress: 0 }) });
  assert.deepEqual(
    rowsOf(file, "deliveries")
      .map(({ kind }) => kind)
      .sort(),
    ["callback", "chat"],
  );
  await source.kill();
  Object.assign(receiver, { answer: () => 204, calls: [] });

  await succeeds(target, ["import", file]);

  const { deliveries } = await target.get("/admin/deliveries");
  assert.deepEqual(
    deliveries.map(({ kind, state }) => [kind, state]),
    [["callback", "held"]],
  );
  const end = async (agent, outcome) => expect(200, await target.finish((await target.claim(agent))[0], outcome));
  await end(chat.agent, { status: "error", error: "it fails this time" });
  await end(chat.agent, { status: "complete", text: "the next reply" });
  await end(bot.agent, { status: "complete", text: "the repeat's answer" });
  await until("the next reply", () => JSON.stringify(slack.posts).includes("the next reply"));
  await deliveryWhen(target, called, ({ state }) => state === "delivered");
  assert.deepEqual(
    receiver.calls.map(({ json }) => json.text),
    ["the repeat's answer"],
  );
});

test("a burst whose first run was exported before it was claimed is run whole", async (t) => {
  const [source, target] = await Promise.all([Gateway.start({ t, on: "native" }), Gateway.start({ t })]);
  const bot = await source.bot({ debounceSeconds: 1 });
  const messages = [];
  for (let count = 0; count < 20; count++) messages.push(await bot.say(`message ${count}`));
  const nextRun = (gateway) => until("a run", async () => (await gateway.claim(bot.agent))[0]);
  const relay = await startRelay(t, source, async ({ json }) => {
    if (json?.table === "runs" && json.after) expect(200, await source.finish(await nextRun(source)));
  });
  const file = await exported(relay);
  assert.deepEqual(new Set(rowsOf(file, "runs").map((run) => run.finished_at === null)), new Set([true, false]));

  await succeeds(target, ["import", file]);

  expect(200, await target.finish(await nextRun(target), { status: "complete", text: "all of them" }));
  assert.equal((await target.finished(messages.at(-1))).answer, "all of them");
  assert.deepEqual(await target.claim(bot.agent), []);
  const last = rowsOf(await exported(target), "runs");
  assert.equal(last[0].merged_up_to, last.at(-1).key);
});
