// The API's reference.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Validator } from "@seriousme/openapi-schema-validator";
import { Gateway, expect, request } from "../support/gateway.js";
import { newInbox } from "../support/inbox.js";

const gateway = await Gateway.start();
const inbox = await newInbox(gateway);
const asBrowser = (route, password) =>
  request(gateway.url + route, { method: "GET", headers: { authorization: `Basic ${btoa(`anyone:${password}`)}` } });

test("the description is OpenAPI 3.1, whole, and needs a token", async () => {
  const answer = await inbox.get("/openapi.json");
  const { openapi, paths, components } = expect(200, answer);
  assert.match(openapi, /^3\.1\./);
  for (const [, name] of answer.text.matchAll(/"#\/components\/schemas\/([^"]+)"/g))
    assert.ok(components.schemas[name], name);
  const ids = Object.values(paths).flatMap((item) =>
    Object.values(item).flatMap(({ operationId }) => operationId ?? []),
  );
  assert.equal(new Set(ids).size, ids.length);

  for (const route of ["/openapi.json", "/docs", "/redoc"]) {
    expect(401, await request(gateway.url + route, { method: "GET" }));
    expect(401, await asBrowser(route, "wrong"));
    expect(200, await asBrowser(route, inbox.token));
  }
  // A browser sends a Basic login by itself, whichever page asks.
  expect(401, await asBrowser("/messages/quarantine", inbox.token));
});

test("the description fits OpenAPI's own schema", async () => {
  assert.deepEqual(await new Validator().validate(await gateway.get("/openapi.json")), { valid: true });
});

test("a stranger's file is sent as a download, in a sandbox", async () => {
  const { url } = expect(201, await inbox.upload("<html></html>", "text/html"));
  const { headers } = await request(url, { method: "GET", token: inbox.token });
  assert.equal(headers.get("content-disposition"), "attachment");
  assert.match(headers.get("content-security-policy"), /sandbox/);
});
