import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import definitions from "@octokit/webhooks-examples" with { type: "json" };
import { Gateway, expect, host, request } from "../support/gateway.js";
import { deliver } from "../support/github.js";
import { shell, startRunner } from "../support/runner.js";
import { folder, inParallel, until } from "../support/system.js";

const gateway = await Gateway.start();
const github = (template, config) => gateway.automation(template, { auth: "github", ...config });
// An edge host is several times slower here, so it gets the last payload of each kind of event.
const [WHICH, FIRST, COUNT] = host === "native" ? ["every real payload", 0, 329] : ["each kind of payload", -1, 58];
const examples = definitions.flatMap(({ name, examples }) =>
  examples.slice(FIRST).map((payload) => ({ name, payload })),
);

test(`${WHICH} reaches an agent with its fields, except a ping`, async (t) => {
  assert.equal(examples.length, COUNT);
  const hook = await github(
    "{{event.headers.x-github-event}}|{{event.body.action}}|{{event.body.repository.full_name}}|{{event.body.sender.id}}",
  );
  const seen = folder();
  const record = `cat > $HOOKWAKE_RUN_ID.prompt; cat "$HOOKWAKE_EVENT_FILE" > $HOOKWAKE_RUN_ID; mv $HOOKWAKE_RUN_ID $HOOKWAKE_RUN_ID.json`;
  await startRunner(t, gateway, { agents: { [hook.agent]: shell(record, { workspace: seen, concurrency: 8 }) } });

  await inParallel(4, examples, async ({ name, payload }, index) => {
    const answer = expect(202, await deliver(hook, name, JSON.stringify(payload), { id: String(index) }));
    assert.deepEqual(answer.automation ?? answer, name === "ping" ? { skipped: true } : hook.automation);
  });
  const runs = examples.filter(({ name }) => name !== "ping").length;

  const files = () => fs.globSync(path.join(seen, "*.json"));
  await until("every run", () => files().length === runs, 180);
  const deliveries = files().map((file) => {
    const event = JSON.parse(fs.readFileSync(file));
    const { name, payload } = examples[event.headers["x-github-delivery"]];
    const fields = [name, payload.action, payload.repository?.full_name, payload.sender?.id];
    assert.equal(fs.readFileSync(file.replace(/json$/, "prompt"), "utf8"), fields.join("|"));
    assert.deepEqual(event.body, payload);
    assert.equal(event.headers["x-hub-signature-256"], undefined);
    return event.headers["x-github-delivery"];
  });
  assert.equal(new Set(deliveries).size, runs);
});

test(`${WHICH} is refused with one byte altered`, async () => {
  const hook = await github("x");
  await inParallel(4, examples, async ({ name, payload }, index) => {
    const signed = JSON.stringify(payload);
    const sent = Buffer.from(signed);
    sent[(index * 7919) % sent.length] ^= 1;
    expect(401, await deliver(hook, name, signed, { sent }));
  });
  assert.deepEqual(await gateway.messages(hook), []);
});

test("a refusal reveals neither the secret nor the right signature", async () => {
  const hook = await github("x");
  for (const signature of ["sha256=00", "sha256=", "sha256=zz", "sha1=00", undefined]) {
    const answer = await request(hook.url, { body: "{}", headers: signature && { "x-hub-signature-256": signature } });
    expect(401, answer);
    assert.equal(answer.headers.get("www-authenticate"), 'Bearer realm="ahpd"');
    assert.doesNotMatch(answer.text + gateway.program.output, new RegExp(`[0-9a-f]{64}|${hook.secret}`));
  }
});

test("a redelivery runs once: at once, in a race, and after a restart", async () => {
  const [hook, other] = [await github("{{event.body.n}}"), await github("{{event.body.n}}")];
  const send = async (to) => expect(202, await deliver(to, "push", '{"n":1}', { id: "same" }));

  const answers = await Promise.all(Array.from({ length: 8 }, () => send(hook)));
  assert.equal(answers.filter((answer) => answer.duplicate).length, 7);
  await gateway.restart();
  assert.deepEqual(await send(hook), { duplicate: true });
  assert.equal((await send(other)).duplicate, undefined);
  assert.deepEqual(await gateway.prompts(hook.agent), ["1"]);
});

test("a skipped or refused call does not use up its delivery id", async () => {
  const hook = await github("{{event.body.ref}}", { match: { "body.ref": "main" } });
  assert.deepEqual(expect(202, await deliver(hook, "push", '{"ref":"dev"}', { id: "d" })), { skipped: true });
  expect(400, await deliver(hook, "push", "{", { id: "d" }));
  expect(202, await deliver(hook, "push", '{"ref":"main"}', { id: "d" }));
  assert.deepEqual(await gateway.prompts(hook.agent), ["main"]);
});

test("GitHub's default form encoding is proved as sent and then unwrapped", async () => {
  const hook = await github("{{event.body.action}}", { match: { "body.action": "opened" } });
  const form = "payload=%7B%22action%22%3A%22opened%22%7D";
  expect(202, await deliver(hook, "issues", form, { type: "application/x-www-form-urlencoded" }));
  assert.deepEqual(await gateway.prompts(hook.agent), ["opened"]);
});
