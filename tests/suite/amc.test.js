// AMC's receiver contract, at `POST /webhook`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { envelope, push } from "../support/amc.js";
import { Gateway, expect, request } from "../support/gateway.js";

const gateway = await Gateway.start();
const record = { adapter: "amc", config: { secret: "shared", bot: "bot://chat" } };
assert.equal(expect(200, await gateway.call("PUT", "/admin/connectors/amc", record)).path, "/webhook");
const send = (message, id) => push(gateway.url, "shared", message, id);
const textOf = (run) => run.input.event.body.text;
const health = async () => expect(200, await request(`${gateway.url}/healthz`, { method: "GET" }));

test("a delivery gets 204 at once, and runs once with its envelope", async () => {
  const message = envelope("+15551234567", "Hello!");
  for (let time = 0; time < 2; time++) {
    const answer = await send(message, "d1");
    assert.deepEqual([answer.status, answer.text], [204, ""]);
    await gateway.restart();
  }
  const [input, ...more] = await gateway.inputs("chat");
  assert.deepEqual([JSON.parse(input.text.match(/```json\n(.*)\n```/s)[1]), more], [message, []]);
});

test("the checks come in the contract's order", async () => {
  const refusal = (status, answer) => expect(status, answer).message;
  assert.equal(refusal(401, await push(gateway.url, "other", "{", null)), "invalid signature");
  assert.equal(refusal(400, await send("{", null)), "X-AMC-Delivery-Id required");
  assert.match(refusal(400, await send("{")), /not JSON/);
  for (const body of ["[]", "{}", '{"channel_id":""}']) {
    assert.equal(refusal(400, await send(body)), "envelope missing channel_id");
  }
  expect(204, await send(envelope("c", "x"), "seen"));
  expect(204, await send("{", "seen"));
  const form = { "content-type": "application/x-www-form-urlencoded" };
  assert.equal(refusal(400, await push(gateway.url, "shared", "channel_id=x", "form", form)), "body is not valid JSON");
  expect(405, await request(`${gateway.url}/webhook`, { method: "GET" }));
  assert.equal((await gateway.inputs("chat")).length, 1);
});

test("a channel has one run at a time, in order, and /healthz counts the channels", async () => {
  for (const [channel, text] of [
    ["a", "a1"],
    ["a", "a2"],
    ["b", "b1"],
  ])
    expect(204, await send(envelope(channel, text)));
  const heads = await gateway.claim("chat");
  assert.deepEqual(heads.map(textOf), ["a1", "b1"]);
  assert.deepEqual(await health(), { status: "ok", active_channels: 2 });
  for (const run of heads) await gateway.finish(run);
  const [last] = await gateway.claim("chat");
  assert.equal(textOf(last), "a2");
  await gateway.finish(last);
  assert.equal((await health()).active_channels, 0);
});
