import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Gateway } from "../support/gateway.js";
import { startProxy } from "../support/proxy.js";
import { settings, startRunner } from "../support/runner.js";
import { folder, hookwake } from "../support/system.js";

const gateway = await Gateway.start();

test("after a login with a runner's token, work needs no variables", async (t) => {
  const bot = await gateway.bot();
  const home = folder({ "hookwake.toml": settings({ agents: { [bot.agent]: { command: ["cat"] } } }) });
  const { token } = await gateway.newToken("runner");

  const login = await hookwake(["login", `${gateway.url}/`], { HOOKWAKE_HOME: home }, `\ufeff ${token} \r\n`);

  assert.match(login.stdout, /as runner/, login.stderr);
  assert.equal(fs.statSync(path.join(home, "login.json")).mode & 0o777, 0o600);
  await startRunner(t, gateway, { home, env: { HOOKWAKE_URL: undefined, HOOKWAKE_TOKEN: undefined } });
  assert.equal((await gateway.finished(await bot.say("hello"))).answer, "hello");
  assert.match((await hookwake(["token", "list"], { HOOKWAKE_HOME: home })).stderr, /needs an admin token/);
});

test("a login serves the other commands, goes to no other address, and ends with logout", async (t) => {
  const env = { HOOKWAKE_HOME: folder() };
  await hookwake(["login", gateway.url], { ...env, HOOKWAKE_TOKEN: gateway.token });
  assert.equal((await hookwake(["connector", "list"], env)).status, 0);

  const other = await startProxy(t, gateway);
  assert.match((await hookwake(["connector", "list"], { ...env, HOOKWAKE_URL: other.url })).stderr, /no token for/);
  assert.equal(other.sent, "");

  await hookwake(["logout"], env);
  assert.match((await hookwake(["connector", "list"], env)).stderr, /no gateway runs/);
});

test("a login that does not work is not stored, and says why", async () => {
  for (const [url, token, cause] of [
    [gateway.url, "wrong", /refused the token/],
    [gateway.url, "\n", /no token was given/],
    ["example.workers.dev", "x", /starts with https/],
    [gateway.url.replace("//", "//user:hidden@"), "x", /holds no user/],
  ]) {
    const home = folder();
    const login = await hookwake(["login", url], { HOOKWAKE_HOME: home }, token);
    assert.match(login.stderr, cause);
    assert.doesNotMatch(login.output, /hidden/);
    assert.deepEqual([login.status, fs.readdirSync(home)], [1, []]);
  }
});
