// The API's reference, and what a browser makes of the gateway.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startBrowser } from "../support/browser.js";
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

test("a browser that logs in can read both pages, and try a call", async (t) => {
  const page = await startBrowser(t, { httpCredentials: { username: "", password: inbox.token } });
  await page.goto(`${gateway.url}/redoc`);
  await page.getByRole("heading", { name: "List unread messages" }).waitFor();

  await page.goto(`${gateway.url}/docs`);
  await page.getByRole("button", { name: "Authorize" }).first().click();
  await page.locator(".modal-ux input").fill(inbox.token);
  await page.locator(".modal-ux .authorize").click();
  await page.locator(".modal-ux .btn-done").click();
  await page.getByText("List quarantined messages").click();
  await page.getByRole("button", { name: "Try it out" }).click();
  await page.getByRole("button", { name: "Execute" }).click();
  await page.locator(".live-responses-table").getByText('"next_since"').waitFor();
});

test("a stranger's HTML or SVG runs no script, even if it is shown", async (t) => {
  const page = await startBrowser(t);
  const script = "<script>document.documentElement.setAttribute('id', 'ran')</script>";
  for (const [type, body] of [
    ["text/html", `<html>${script}</html>`],
    ["image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg">${script}</svg>`],
  ]) {
    const { url } = expect(201, await inbox.upload(body, type));
    const answer = await request(url, { method: "GET", token: inbox.token });
    assert.equal(answer.headers.get("content-disposition"), "attachment");
    const ranWithout = async (...dropped) => {
      const headers = Object.fromEntries([...answer.headers].filter(([name]) => !dropped.includes(name)));
      await page.route(url, (route) => route.fulfill({ headers, body: answer.bytes }), { times: 1 });
      await page.goto(url);
      return (await page.locator(":root").getAttribute("id")) === "ran";
    };
    assert.equal(await ranWithout("content-disposition"), false);
    assert.equal(await ranWithout("content-disposition", "content-security-policy"), true);
  }
});
