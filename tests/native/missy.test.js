// The length of Missy's queue, which takes an edge host too long to fill.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Gateway, expect, request } from "../support/gateway.js";
import { inParallel } from "../support/system.js";

const gateway = await Gateway.start();

test("the 1,001st message must wait", async () => {
  const door = { adapter: "missy", config: { trustProxy: true } };
  expect(200, await gateway.call("PUT", "/admin/connectors/missy", door));
  const send = (sender) =>
    request(gateway.url, { body: { prompt: "x" }, headers: { "x-forwarded-for": `203.0.113.${sender}` } });
  await inParallel(8, Array.from({ length: 1000 }), async (_, n) => expect(202, await send(Math.floor(n / 60))));
  assert.equal(expect(503, await send(99)).error.code, "QUEUE_FULL");
  const { problems } = await gateway.get("/healthz");
  assert.ok(problems.some(({ problem }) => /missy was refused with 503: 1000 messages are waiting/.test(problem)));
  expect(200, await gateway.call("POST", "/admin/connectors/missy/pop"));
  expect(202, await send(99));
});
