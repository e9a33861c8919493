// Pushing messages as AMC's adapter does.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "../support/chats/connector.js";
import { Slack } from "../support/chats/slack.js";
import { deliveryWhen, startEndpoint } from "../support/endpoint.js";
import { Gateway, expect } from "../support/gateway.js";
import { newInbox, openChats, phoneNumber } from "../support/inbox.js";
import { hmac } from "../support/senders.js";
import { Program, bareEnvironment, binary, folder, freePort, hookwake, lines, until } from "../support/system.js";

const gateway = await Gateway.start();
const settings = (changes, on = gateway) => on.call("PATCH", "/admin/settings", changes);

async function pushingTo(url) {
  const bot = await gateway.bot({ match: { "body.thread": "t" } });
  expect(
    200,
    await settings({
      pushUrl: `${url}/webhook?key=in-the-query`,
      pushSecret: "shared",
      pushConnectors: [bot.id, "amc"],
    }),
  );
  return bot;
}

test("a named connector's messages are pushed in order, with AMC's headers, and nothing else is", async (t) => {
  const endpoint = await startEndpoint(t);
  const [bot, inbox] = [await pushingTo(endpoint.url), await newInbox(gateway)];
  await (await gateway.bot()).say("of another connector");
  await (
    await openChats(gateway)
  )(phoneNumber(), "came by push");
  expect(202, await bot.post({ thread: "skipped", text: "x" }));
  const ids = [];
  for (const text of "abcdef") ids.push(await bot.say(text));
  expect(200, await inbox.send({ channel_id: `webhook:${bot.id}:t`, text: "a reply" }));

  await deliveryWhen(gateway, ids.at(-1), ({ state }) => state === "delivered");
  assert.deepEqual(
    endpoint.calls.map(({ json }) => json.id),
    ids,
  );
  assert.equal((await gateway.get("/admin/deliveries")).deliveries.length, ids.length);
  const [{ headers, body, json }] = endpoint.calls;
  assert.deepEqual(json, expect(200, await inbox.get(`/messages/${ids[0]}`)));
  assert.deepEqual(
    ["signature", "delivery-id", "message-id", "attempt"].map((name) => headers[`x-amc-${name}`]),
    [`sha256=${hmac("shared", body)}`, ids[0].slice(4), ids[0], "1"],
  );
  const shown = await gateway.get("/admin/settings");
  assert.deepEqual([shown.pushUrl, shown.pushSecret], ["(hidden)", "(hidden)"]);
  assert.deepEqual(expect(200, await settings(shown)), shown);
  assert.doesNotMatch(gateway.program.output, /in-the-query/);
});

test("a pushed attachment has the absolute URL that REST gives it", async (t) => {
  const [endpoint, slack] = [await startEndpoint(t), await Slack.start(t)];
  const [chat, inbox] = [await connect(gateway, slack, { bot: undefined }), await newInbox(gateway)];
  expect(200, await settings({ pushUrl: endpoint.url, pushSecret: "shared", pushConnectors: [chat.id] }));
  await chat.allow(slack.person);
  await slack.say(slack.channel("D"), "look", { files: [slack.file("a.png", Buffer.from("bytes"))] });

  const { id, attachments } = (await endpoint.called(1)).json;
  assert.deepEqual(attachments, expect(200, await inbox.get(`/messages/${id}`)).attachments);
  assert.equal(attachments[0].url, `${gateway.url}/attachments/${attachments[0].id}`);
});

test("a 5xx is tried again under the same id, a 401 is dead at once, and /healthz counts both", async (t) => {
  const { promise: refusal, resolve: refuse } = Promise.withResolvers();
  const endpoint = await startEndpoint(t, () => (endpoint.calls.length === 1 ? 503 : refusal));
  const bot = await pushingTo(endpoint.url);
  const queue = async () => (await gateway.get("/healthz")).webhook_queue;
  const message = await bot.say("x");

  const [first, second] = [await endpoint.called(1), await endpoint.called(2)];
  assert.deepEqual(
    [second.headers["x-amc-delivery-id"], second.headers["x-amc-attempt"]],
    [first.headers["x-amc-delivery-id"], "2"],
  );
  assert.deepEqual(await queue(), { pending: 1, dead: 0 });
  refuse(401);
  await deliveryWhen(gateway, message, ({ state }) => state === "dead");
  assert.deepEqual(await queue(), { pending: 0, dead: 1 });
  assert.equal((await (await newInbox(gateway)).unread({ channel_id: `webhook:${bot.id}:t` })).length, 1);
});

test("with AMC's two variables, our push wakes `hookwake amc-receiver`", async (t) => {
  const [port, workspace] = [await freePort(), folder()];
  const home = folder({
    "amc-receiver/hookwake.toml": `[agents.default]\ncommand = ["sh", "-c", "cat > seen"]\nworkspace = "${workspace}"`,
  });
  const shared = { AMC_WEBHOOK_SECRET: "shared", AMC_BEARER_TOKEN: "token" };
  const receiver = new Program(binary, ["amc-receiver"], {
    env: { ...bareEnvironment(), ...shared, HOOKWAKE_HOME: home, AMC_RECEIVER_BIND_PORT: port },
  });
  t.after(() => receiver.stop("SIGKILL"));
  await receiver.said(/takes AMC's pushes/);
  const own = await Gateway.start({ t, env: { ...shared, AMC_WEBHOOK_URL: `http://127.0.0.1:${port}/webhook` } });
  const hook = await own.connector({});
  const changed = await hookwake(
    ["settings", "-"],
    { HOOKWAKE_URL: own.url, HOOKWAKE_TOKEN: own.token },
    JSON.stringify({ pushConnectors: [hook.id] }),
  );
  assert.deepEqual(JSON.parse(changed.stdout).pushConnectors, [hook.id]);

  expect(202, await hook.post("wake up"));
  const envelope = await until("the run", () => lines(`${workspace}/seen`).find((line) => line.startsWith("{")));
  assert.equal(JSON.parse(envelope).text, "wake up");
});

test("a push URL needs a secret", async () => {
  assert.equal(
    expect(400, await settings({ pushUrl: "http://127.0.0.1:9/", pushSecret: null })).error.details.field,
    "pushSecret",
  );
  assert.equal(expect(400, await settings({ pushUrl: "127.0.0.1:9" })).error.details.field, "pushUrl");
  const { stderr } = await hookwake(["serve", "--listen", "127.0.0.1:0"], { AMC_WEBHOOK_URL: "http://127.0.0.1:9/" });
  assert.match(stderr, /AMC_WEBHOOK_SECRET is not/);
});
