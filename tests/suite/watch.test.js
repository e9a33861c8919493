// `status`, `tail`, `show`, `trigger` and `replay`, and the stories that they tell.
import assert from "node:assert/strict";
import { test } from "node:test";
import { controlsOf } from "../support/control.js";
import { Gateway, expect, host, request, unique } from "../support/gateway.js";
import { deliver } from "../support/github.js";
import { startRunner } from "../support/runner.js";
import { Program, bareEnvironment, binary, hookwake, inParallel, until } from "../support/system.js";

const gateway = await Gateway.start();
const { ask, command, post, reconfigure } = controlsOf(gateway);
const variables = { HOOKWAKE_URL: gateway.url, HOOKWAKE_TOKEN: gateway.token };
const trigger = (hook, body, ...args) => hookwake(["trigger", hook.id, ...args], variables, body);
const calls = async (query) => (await gateway.get(`/admin/calls?${new URLSearchParams(query)}`)).calls;
const told = async (id, what) =>
  (await gateway.get(`/admin/calls/${id}`)).events.find((event) => event.what === what)?.detail;
const claimed = (agent) => until(`a run of ${agent}`, async () => (await gateway.claim(agent))[0]);

function said(program, status, pattern) {
  assert.equal(program.status, status, program.output);
  assert.match(program.output, pattern);
}

test("a waiting call says what it waits for, and status says whether a runner is there", async (t) => {
  const bot = await gateway.bot();
  const [first, second] = [await bot.say("one"), await bot.say("two")];
  assert.match(await told(first, "waiting"), /none has connected/);
  said(await command("status"), 3, /2 waiting, 0 running.*No runner has connected/s);

  await startRunner(t, gateway, { runner: { name: "laptop" }, agents: { idle: { command: ["cat"] } } });
  await until("the runner", async () => (await gateway.get("/admin/status")).runners.length);
  said(await command("status"), 3, /online +laptop, seen .* has .*idle[^]*which no runner has/);
  assert.match(await told(first, "waiting"), new RegExp(`add \\[agents.${bot.agent}\\]`));
  assert.match(await told(second, "waiting"), new RegExp(`behind run_${first.slice(4)}`));
  for (const [kind, name] of [
    ["connector", bot.id],
    ["agent", bot.agent],
  ]) {
    expect(200, await post(`/admin/${kind}s/${name}/pause`));
    assert.match(await told(first, "waiting"), new RegExp(`${name} is paused`));
    expect(200, await post(`/admin/${kind}s/${name}/resume`));
  }

  const caps = { [bot.agent]: { dailyRuns: 1 } };
  const [run] = await gateway.claim(bot.agent, { caps });
  const question = await ask(run);
  assert.match(await told(first, "waiting"), new RegExp(question.id));
  assert.deepEqual(
    (await calls({ connector: bot.id })).map(({ stage }) => stage),
    ["waiting", "asking"],
  );
  expect(200, await gateway.finish(run, { status: "complete", text: "ok", usage: { costUsd: 0.25 } }));
  assert.match(await told(second, "waiting"), /daily_runs/);
  said(await command("status"), 0, new RegExp(`${bot.agent} +1 +1 of 1 +\\$0.25`));
});

test("the story of a call with the most runs fits in one request", async () => {
  const hook = await gateway.connector({});
  const file = `---\nagent: many\ntriggers:\n  - type: webhook\n    config:\n      connector: ${hook.id}\n---\nGo.`;
  await inParallel(4, Array.from({ length: 16 }), async () =>
    expect(200, await gateway.call("PUT", `/admin/automations/${unique("auto")}`, file)),
  );
  expect(202, await hook.post({}));
  const [{ id }] = await calls({ connector: hook.id });

  const { runs } = await gateway.get(`/admin/calls/${id}`);
  assert.equal(runs.filter((run) => run.waitingFor).length, 16);
});

test("only the operator is told why a call is refused, and a flood takes one slot", async () => {
  const hook = await gateway.bot({ auth: "slack" });
  const signed = (time) => ({ "x-slack-request-timestamp": String(time), "x-slack-signature": `v0=${"0".repeat(64)}` });
  const send = (headers) => request(hook.url, { headers, body: {} });
  const causes = [
    [{}, /^401: the call has no x-slack-\S+ header$/i],
    [{ "x-hub-signature-256": "sha256=00" }, /but it has x-hub-signature-256, which goes with auth github/],
    [signed(1_000_000), /time is not within 300 seconds/],
    [signed(Math.floor(Date.now() / 1000)), /signature does not match/],
  ];
  const answers = new Set();
  for (const [headers] of causes) answers.add(JSON.stringify(expect(401, await send(headers))));
  assert.equal(answers.size, 1);
  await inParallel(8, Array.from({ length: host === "native" ? 200 : 40 }), async () => expect(401, await send({})));
  for (const id of ["typo-1", "typo-2"]) expect(404, await request(`${gateway.url}/hooks/${id}`, { body: {} }));

  const reasons = (await calls({ connector: hook.id })).map(({ reason }) => reason);
  assert.deepEqual(
    causes.map(([, cause]) => reasons.filter((reason) => cause.test(reason)).length),
    [1, 1, 1, 1],
    reasons.join("\n"),
  );
  const listed = await command("tail", "--no-follow", "--stage", "refused");
  said(listed, 0, /refused +typo-1 +404/);
  assert.equal(listed.count(/refused/), 5);
  assert.deepEqual(await gateway.messages(hook), []);
});

test("show tells a story from the proof to the answer, with its duplicates", async () => {
  const hook = await gateway.automation("Review {{event.body.after}}.", { auth: "github" });
  const send = () => deliver(hook, "push", '{"after":"abc123"}', { id: "same" });
  await send();
  const run = await claimed(hook.agent);
  const usage = { durationMs: 1500, costUsd: 0.12, toolCalls: [{ tool: "Read", input: '{"file_path":"a.rs"}' }] };
  expect(200, await gateway.finish(run, { status: "complete", text: "It is sound.", usage }));
  await send();
  await send();

  const story = await command("show", run.id);
  said(
    story,
    0,
    /received +18 bytes.*proved +by auth github.*running .*answered .*1\.5 s, for \$0\.12.*duplicate +it came again 2 times/s,
  );
  said(story, 0, /x-github-event: push.*"abc123".*Review abc123\..*Read \{"file_path":"a.rs"\}.*It is sound\./s);
  assert.ok(!story.output.includes("sha256="));
  said(await command("show", "msg_01HXYZABCDEFGHJKMNPQRSTVWX"), 1, /there is no message/);
});

test("tail prints each call of its connector, and again whenever it moves on", async (t) => {
  const [bot, other] = [await gateway.bot(), await gateway.bot()];
  await bot.say("earlier");
  await other.say("another's");
  const { newest } = await gateway.get(`/admin/calls?connector=${bot.id}`);
  assert.equal(newest, (await calls({ connector: other.id }))[0].at);
  const tail = new Program(binary, ["tail", "--json", "--connector", bot.id], {
    env: { ...bareEnvironment(), ...variables },
  });
  t.after(() => tail.stop());
  await tail.said(/Following/);

  expect(200, await gateway.finish(await claimed(bot.agent), { status: "error", error: "broke" }));
  await other.say("another's");
  await bot.say("later");
  expect(401, await bot.post({}, { token: "wrong" }));
  await Promise.all([/"failed"/, /later/, /"refused"/].map((news) => tail.said(news)));
  const lines = tail.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const seen = lines.filter(({ stage }) => stage !== "running").map(({ stage, text }) => `${stage} ${text}`);
  assert.deepEqual(seen.sort(), ["failed earlier", "refused null", "waiting earlier", "waiting later"]);
});

test("a dry run shows the match and the prompt, and stores nothing", async () => {
  const hook = await gateway.automation("Review {{event.body.after}}.", {
    auth: "github",
    match: { "headers.x-github-event": "push" },
  });
  const dry = (event) => trigger(hook, '{"after":"abc123"}', "--dry-run", "-H", `X-GitHub-Event: ${event}`);

  said(await dry("push"), 0, /passes the match.*Review abc123\./s);
  said(await dry("star"), 3, /would be skipped: match: headers.x-github-event is "star"/);
  said(await trigger({ id: "missing" }, "{}"), 1, /no open connector/);
  assert.deepEqual(await calls({ connector: hook.id }), []);
});

test("--wait prints the answer, and exits by how the run ended", async () => {
  const waited = async (end, ...args) => {
    const bot = await gateway.bot();
    const waiting = trigger(bot, "Say hello.", "--wait", ...args);
    await end(bot);
    return waiting;
  };
  const finish = (outcome) => async (bot) => expect(200, await gateway.finish(await claimed(bot.agent), outcome));
  const cancel = async (bot) => {
    const { id } = await until("the call", async () => (await calls({ connector: bot.id }))[0]);
    expect(200, await post(`/admin/runs/${(await gateway.run(id)).id}/cancel`));
  };
  const [answered, failed, cancelled, late, skipped] = await Promise.all([
    waited(finish({ status: "complete", text: "Hello.\n" })),
    waited(finish({ status: "error", error: "it broke" })),
    waited(cancel),
    waited(() => {}, "--timeout", "200ms"),
    trigger(await gateway.bot({ match: { "body.a": 1 } }), "{}", "--wait"),
  ]);

  assert.deepEqual([answered.status, answered.stdout, failed.stdout], [0, "Hello.\n", ""]);
  said(failed, 4, /The run failed: it broke/);
  said(cancelled, 5, /cancelled/);
  said(late, 6, /has not ended in time/);
  said(skipped, 3, /is skipped: match: the call has no body.a/);
});

test("a replay meets the connector as it is now, and is no duplicate", async () => {
  const hook = await gateway.automation("Got {{event.body.n}}", { auth: "github", match: { "body.n": 1 } });
  await deliver(hook, "push", '{"n":9007199254740993}');
  const [{ id }] = await calls({ connector: hook.id, stage: "skipped" });
  said(await command("replay", id), 3, /is skipped/);

  await reconfigure(hook, { match: {} });
  const { message } = JSON.parse((await command("replay", id, "--json")).stdout);
  assert.deepEqual(await gateway.prompts(hook.agent), ["Got 9007199254740993"]);
  assert.equal(await told(id, "replayed"), `as ${message}`);
});

test("--failed-since replays each failure once, in order", async () => {
  const bot = await gateway.bot();
  const end = async (text, outcome) => {
    const id = await bot.say(text);
    expect(200, await gateway.finish(await claimed(bot.agent), outcome));
    return (await gateway.run(id)).finishedAt;
  };
  const error = { status: "error", error: "broke" };
  await end("too early", error);
  const since = await end("one", error);
  await end("answered");
  await end("two", error);

  said(await command("replay", "--failed-since", since, "--dry-run"), 0, /replayed: 2/);
  said(await command("replay", "--failed-since", since), 0, /\[2\/2\]/);
  said(await command("replay", "--failed-since", since), 0, /replayed: 0/);
  assert.deepEqual(await gateway.prompts(bot.agent), ["one", "two"]);
});
