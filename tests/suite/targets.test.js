// What a call starts besides a plain bot or automation: triggers, shared threads, and the owner rule.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Gateway, expect, unique } from "../support/gateway.js";
import { deliver } from "../support/github.js";

const gateway = await Gateway.start();
const putConnector = (id, record) => gateway.call("PUT", `/admin/connectors/${id}`, record);
const field = (answer) => expect(400, answer).error.details.field;

/** Saves an automation with a trigger as ahpd writes it. Its id is also its agent's name. */
async function wake(connector, { id = unique("woken"), front = "", conditions = "", enabled = true } = {}) {
  const file = `---
title: Check a deploy
enabled: ${enabled}
agent: ${id}
${front}
session:
  provider: claude
triggers:
  - id: t1
    kind: event
    type: webhook
    title: A deploy finished
    events:
      - id: call
    config:
      connector: ${connector}
      ${conditions}
---

{{trigger}}: {{event.body.repo}} by {{event.connector}}
`;
  return { id, ...(await gateway.call("PUT", `/admin/automations/${id}`, file)) };
}

test("a connector with no target fires the automations that have a trigger on it, and no others", async () => {
  const [deploys, other] = [await gateway.connector({}), await gateway.connector({})];
  assert.deepEqual(expect(202, await deploys.post({ repo: "early" })), { connector: deploys.id, endpoint: deploys.id });
  const woken = [await wake(deploys.id), await wake(deploys.id)];
  const asleep = [await wake(other.id), await wake(deploys.id, { enabled: false })];
  expect(202, await deploys.post({ repo: "api", connector: other.id }));
  for (const { id } of woken) assert.deepEqual(await gateway.prompts(id), [`A deploy finished: api by ${deploys.id}`]);
  for (const { id } of asleep) assert.deepEqual(await gateway.prompts(id), []);

  expect(200, await gateway.call("DELETE", `/admin/automations/${woken[0].id}`));
  expect(202, await deploys.post({ repo: "web" }));
  assert.deepEqual(await Promise.all(woken.map(async ({ id }) => (await gateway.prompts(id)).length)), [0, 1]);
});

test("a trigger's other keys are compared as JSON, and one that the call lacks stops nothing", async () => {
  const hook = await gateway.connector({ match: { "body.repo": ["same", "text", "other", "absent"] } });
  const { id } = await wake(hook.id, { conditions: "body.stage: 2" });
  for (const body of [
    { repo: "same", stage: 2 },
    { repo: "text", stage: "2" },
    { repo: "other", stage: 3 },
    { repo: "absent" },
  ]) {
    expect(202, await hook.post(body));
  }
  assert.deepEqual(expect(202, await hook.post({ repo: "unmatched", stage: 2 })), { skipped: true });
  assert.deepEqual(
    (await gateway.prompts(id)).map((prompt) => prompt.split(" ")[3]),
    ["same", "absent"],
  );
});

test("a trigger is refused when saved if it could never fire", async () => {
  assert.match(expect(400, await wake("nowhere")).message, /no connector nowhere/);
  assert.match(expect(400, await wake((await gateway.bot()).id)).message, /fires none/);
  assert.equal(field(await wake((await gateway.connector({})).id, { conditions: "bodi.x: 1" })), "triggers");
});

test("one call fires as many automations as the limit allows", async () => {
  const hook = await gateway.connector({});
  for (let count = 0; count < 16; count++) expect(200, await wake(hook.id));
  assert.match(expect(400, await wake(hook.id)).message, /16 automations/);
  expect(202, await hook.post({}));
  assert.equal((await gateway.get(`/admin/messages/${(await gateway.messages(hook))[0].id}`)).runs.length, 16);
});

test("a trigger keeps to the owner rule on both sides", async () => {
  const ana = { front: "_meta:\n  ahpd.owner: user:ana" };
  for (const [owner, status] of [
    ["user:ana", 200],
    ["host", 200],
    ["root:laptop", 200],
    ["user:bo", 400],
    ["team:ana", 400],
  ]) {
    expect(status, await wake((await gateway.connector({}, { owner })).id, ana));
  }
  const hook = await gateway.connector({}, { owner: "user:ana" });
  expect(200, await wake(hook.id, ana));
  assert.equal(field(await putConnector(hook.id, { owner: "user:bo", config: { secret: "new" } })), "owner");
});

test("a secret's stand-in names its owner's scope, and no secret passes to a new owner", async () => {
  for (const [owner, scope] of [
    ["host", "host:connector"],
    ["team:ops", "team:ops/connector"],
    ["user:ana", "user:ana/connector"],
  ]) {
    const { id } = await gateway.connector({ auth: "meta", verifyToken: "v" }, { owner });
    const { config } = await gateway.get(`/admin/connectors/${id}`);
    for (const name of ["secret", "verifyToken"]) assert.deepEqual(config[name], { $secret: `${scope}/${id}/${name}` });
    assert.equal(field(await putConnector(id, { owner: "user:bo", config })), "config.secret");
  }
});

test("a field that a scheme lacks or has no use for is named", async () => {
  for (const [config, name] of [
    [{ auth: "header" }, "header"],
    [{ auth: "header", header: "no spaces" }, "header"],
    [{ auth: "hmac", header: "x", encoding: "hex" }, "algorithm"],
    [{ auth: "hmac", header: "x", algorithm: "sha1" }, "encoding"],
    [{ auth: "hmac", header: "x", algorithm: "md5", encoding: "hex" }, "algorithm"],
    [{ auth: "meta" }, "verifyToken"],
    [{ auth: "github", prefix: "x" }, "prefix"],
    [{ verifyToken: "x" }, "verifyToken"],
    [{ syncTimeoutSeconds: 5 }, "syncTimeoutSeconds"],
    [{ thread: "{{event.bodi.x}}" }, "thread"],
    [{ match: { "body.labels[0]": "x" } }, "match"],
    [{ match: { "body.labels[].name": "x" } }, "match"],
    [{ match: { "headers.Authorization": "x" } }, "match"],
    [{ match: { "body.id": 1e20 } }, "match"],
  ]) {
    assert.equal(field(await putConnector("unfit", { config: { secret: "s", ...config } })), `config.${name}`);
  }
  expect(404, await gateway.call("GET", "/admin/connectors/unfit"));
});

test("a thread template puts all events of one pull request in one channel, in order", async () => {
  const thread = "pr-{{event.body.pull_request.number}}{{event.body.issue.number}}";
  const hook = await gateway.automation("{{event.body.action}}", { auth: "github", thread });
  for (const body of [
    { action: "opened", pull_request: { number: 7 } },
    { action: "commented", issue: { number: 7 } },
    { action: "other", issue: { number: "{{event.headers}}" } },
    { action: "pushed" },
    { action: "starred" },
  ]) {
    expect(202, await deliver(hook, "any", JSON.stringify(body)));
  }
  const inputs = await gateway.inputs(hook.agent);
  assert.deepEqual(
    inputs.map(({ text }) => text),
    ["opened", "other", "pushed", "starred", "commented"],
  );
  assert.deepEqual([inputs[0].channel, inputs[4].channel], Array(2).fill(`webhook:${hook.id}:pr-7`));
  assert.equal(inputs[1].channel, `webhook:${hook.id}:pr-{{event.headers}}`);
});

test("a bot call can be a form, and match applies to it", async () => {
  const bot = await gateway.bot({ match: { "body.thread": "wanted" } });
  const headers = { "content-type": "application/x-www-form-urlencoded" };
  assert.deepEqual(expect(202, await bot.post("thread=other&text=no", { headers })), { skipped: true });
  expect(202, await bot.post("thread=wanted&text=%7B%7Bat%7D%7D", { headers }));
  assert.deepEqual(await gateway.prompts(bot.agent), ["{{at}}"]);
});

test("an automation's front matter is found whatever its line ends", async () => {
  for (const end of ["\r", "\r\n"]) {
    const saved = await gateway.call("PUT", "/admin/automations/ends", ["---", "agent: named", "---", "x"].join(end));
    assert.equal(expect(200, saved).agent, "named");
  }
});
