// What a browser makes of the API's reference, and of a stranger's file.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startBrowser } from "../support/browser.js";
import { Gateway, expect, request } from "../support/gateway.js";
import { newInbox } from "../support/inbox.js";

const gateway = await Gateway.start();
const inbox = await newInbox(gateway);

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
