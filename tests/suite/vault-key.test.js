// A gateway whose vault key is wrong or missing.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { connect } from "../support/chats/connector.js";
import { Slack } from "../support/chats/slack.js";
import { startEndpoint } from "../support/endpoint.js";
import { Gateway, expect, request } from "../support/gateway.js";
import { until } from "../support/system.js";

const keyProblem = async (gateway) =>
  (await gateway.get("/healthz")).problems.find(
    ({ subject, problem }) => subject.kind === "gateway" && /vault/.test(problem),
  );

test("with the wrong key calls get 503 and deliveries wait, and the right key loses none", async (t) => {
  const [gateway, slack, receiver] = [await Gateway.start({ t }), await Slack.start(t), await startEndpoint(t)];
  const chat = await connect(gateway, slack);
  await chat.allow(slack.person);
  await slack.say(slack.channel("D"), "hello");
  const bot = await gateway.bot({ reply: "callback", callbackPrefix: `${receiver.url}/` });
  const call = () => bot.post({ thread: "t", text: "x", callback: `${receiver.url}/callback` });
  expect(202, await call());
  const deliveries = async () => {
    // Where no timer runs, this makes the attempts that are due.
    expect(200, await gateway.call("POST", "/tick"));
    const listed = (await gateway.get("/admin/deliveries")).deliveries;
    return Promise.all(listed.map(({ id }) => gateway.get(`/admin/deliveries/${id}`)));
  };

  await gateway.restart({ HOOKWAKE_VAULT_KEY: "another-key-that-is-long-enough" });
  const refused = await call();
  assert.equal(expect(503, refused).error.code, "WRONG_VAULT_KEY");
  assert.ok(refused.headers.has("retry-after"));
  assert.match((await keyProblem(gateway)).remedy, /restore/);
  await chat.answer("the reply");
  expect(200, await gateway.finish((await gateway.claim(bot.agent))[0]));
  await until("both deliveries to wait for the key", async () => {
    const waiting = (await deliveries()).filter(
      (one) => one.state === "pending" && /VAULT_KEY/.test(JSON.stringify(one)),
    );
    return waiting.length === 2;
  });

  await gateway.restart();
  await until("both deliveries", async () => (await deliveries()).every(({ state }) => state === "delivered"));
  assert.deepEqual([slack.posts.map(({ text }) => text), receiver.calls.length], [["the reply"], 1]);
  assert.equal(await keyProblem(gateway), undefined);
  expect(202, await call());
});

test("serve makes no new vault.key while secrets are stored, and seals nothing that would be lost", async (t) => {
  const gateway = await Gateway.start({ t, on: "native" });
  const [bot, file] = [await gateway.bot(), path.join(gateway.home, "vault.key")];
  const key = fs.readFileSync(file);
  fs.rmSync(file);

  await gateway.restart();
  await gateway.program.said(/vault key is missing.*vault\.key/);
  assert.ok(!fs.existsSync(file));
  expect(503, await bot.post({ thread: "t", text: "x" }));
  const save = await gateway.call("PUT", "/admin/connectors/new", { config: { secret: "a new secret" } });
  assert.match(expect(503, save).message, /vault key is missing/);
  assert.match((await keyProblem(gateway)).problem, /missing/);
  expect(200, await request(`${gateway.url}/healthz`, { method: "GET" }));

  fs.writeFileSync(file, key);
  await gateway.restart();
  await bot.say("x");
});
