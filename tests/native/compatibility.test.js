// Where Hookwake differs from Missy and AMC, it does so as docs/compatibility.md says.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";
import { AMC_SECRET, newChannel, newInbox, openChats } from "../support/inbox.js";
import { push } from "../support/amc.js";
import { section } from "../support/docs.js";
import { Gateway, expect, request } from "../support/gateway.js";
import { hmac } from "../support/senders.js";

const gateway = await Gateway.start({ args: ["--origin", "http://listed:9090"] });
const listed = (heading, difference) => assert.match(section("compatibility.md", heading), difference);

const MISSY = "Missy's webhook channel";
const body = '{"prompt":"x"}';
const signed = { "content-type": "application/json", "x-missy-signature": `sha256=${hmac("shared", body)}` };
expect(200, await gateway.call("PUT", "/admin/connectors/missy", { adapter: "missy", config: { secret: "shared" } }));

test("a Missy caller's host name must be an origin", async () => {
  const statusAs = async (host) => {
    const call = http.request(gateway.url, { method: "POST", headers: { ...signed, host } }).end(body);
    const [answer] = await once(call, "response");
    return answer.resume().statusCode;
  };
  assert.deepEqual([await statusAs("missy:9090"), await statusAs("listed:9090")], [403, 202]);
  listed(MISSY, /missy:9090.*403.*--origin/);
});

test("Missy's content type and signature take any letter case", async () => {
  const capitals = {
    "content-type": "Application/JSON",
    "x-missy-signature": `sha256=${hmac("shared", body).toUpperCase()}`,
  };
  expect(202, await request(gateway.url, { body, headers: capitals }));
  listed(MISSY, /Content type.*any letter case/);
  listed(MISSY, /Signature.*either case/);
});

test("Missy's connector takes only a POST to its own paths", async () => {
  expect(404, await request(`${gateway.url}/any`, { body, headers: signed }));
  const { status, headers } = await fetch(gateway.url, { method: "HEAD" });
  assert.deepEqual([status, headers.get("server")], [405, null]);
  listed(MISSY, /Paths, HEAD, `Server: missy`.*405/);
});

test("the receiver's envelope is put on one line, with its keys' order and its values' spelling", async () => {
  await openChats(gateway);
  expect(204, await push(gateway.url, AMC_SECRET, '{\n  "text": "gr\\u00fcn",\n  "channel_id": "c",\n  "n": 1.50\n}'));
  const [prompt] = await gateway.prompts("chat");
  assert.ok(prompt.includes('\n{"text":"gr\\u00fcn","channel_id":"c","n":1.50}\n'), prompt);
  listed("AMC's receiver", /The envelope on stdin \| Written anew on one line/);
});

test("the MCP server has its own name, and holds a result to 40,000 bytes", async () => {
  const [inbox, { channel_id }] = [await newInbox(gateway), await newChannel(gateway, "x".repeat(50_000))];
  const call = async (method, params) =>
    expect(200, await inbox.call("POST", "/mcp", { jsonrpc: "2.0", id: 1, method, params })).result;
  assert.equal((await call("initialize", {})).serverInfo.name, "hookwake");
  const [{ text }] = (await call("tools/call", { name: "list_unread_messages", arguments: { channel_id } })).content;
  assert.ok(text.length <= 40_000 && text.includes("[cut for length]"));
  listed("AMC's REST API and MCP tools", /`serverInfo.name` is `hookwake`[^]*40,000 bytes/);
});
