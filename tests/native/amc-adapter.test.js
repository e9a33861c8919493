// `hookwake serve` in the place of AMC's adapter.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Gateway, expect } from "../support/gateway.js";
import { inboxOf } from "../support/inbox.js";
import { Program, bareEnvironment, binary, folder, freePort, hookwake } from "../support/system.js";

const CONFIG = ".config/messaging-agent";
const entry = (id) => `[[entry]]\nsource = "discord"\nid = "${id}"\n`;

test("it takes its address, token and limits from the adapter's file, and leaves the adapter's database alone", async (t) => {
  const port = await freePort();
  const file = `AMC_BEARER_TOKEN=from-file
AMC_BIND_PORT=${port}
AMC_DB_PATH=~/Application Support/state.db
AMC_RATE_LIMIT_PER_CHANNEL_RPS=0.5
AMC_RATE_LIMIT_PER_CHANNEL_BURST=2
AMC_ATTACHMENT_RETENTION_DAYS=30`;
  const HOME = folder({ [`${CONFIG}/.env`]: file, "Application Support/state.db": "AMC's own" });
  const gateway = Object.assign(new Gateway(), { url: `http://127.0.0.1:${port}` });
  const variables = {
    HOOKWAKE_HOME: gateway.home,
    HOOKWAKE_TOKEN: gateway.token,
    AMC_BEARER_TOKEN: "from-process",
    AMC_RATE_LIMIT_PER_CHANNEL_BURST: "3",
  };
  const serve = new Program(binary, ["serve", "--no-work"], { env: { ...bareEnvironment(), HOME, ...variables } });
  t.after(() => serve.stop("SIGKILL"));
  await serve.said(/listens on/);

  expect(200, await inboxOf(gateway, "from-file").get("/messages/unread"));
  expect(401, await inboxOf(gateway, "from-process").get("/messages/unread"));
  assert.partialDeepStrictEqual(await gateway.get("/admin/settings"), {
    sendsPerSecond: 0.5,
    sendBurst: 3,
    attachmentRetentionDays: 30,
  });
  await (await gateway.bot()).say("x");
  assert.deepEqual(fs.readdirSync(path.join(HOME, "Application Support")), ["state.db"]);
  assert.equal(fs.readFileSync(path.join(HOME, "Application Support/state.db"), "utf8"), "AMC's own");
  assert.match(serve.stderr, /AMC_DB_PATH is left alone/);
});

test("SIGHUP loads the allowlist again, and a bad file keeps the old list", async (t) => {
  const HOME = folder({ [`${CONFIG}/allowlist.toml`]: entry(1) });
  const gateway = await Gateway.start({ t, env: { HOME } });
  const allowed = async () => (await gateway.get("/admin/allowlist")).entries.map(({ id }) => id);
  assert.deepEqual(await allowed(), ["1"]);
  for (const [file, said] of [
    [entry(2), /allowlist loaded/],
    [`${entry(3)}[[`, /stays as it was.*allowlist\.toml: line 4/],
  ]) {
    fs.writeFileSync(path.join(HOME, CONFIG, "allowlist.toml"), file);
    gateway.program.child.kill("SIGHUP");
    await gateway.program.said(said);
    assert.deepEqual(await allowed(), ["2"]);
  }
});

test("an allowlist that is named and missing or bad, or a variable that does not fit, stops it", async () => {
  const bad = path.join(folder({ "bad.toml": entry(1) + entry(1) }), "bad.toml");
  for (const [env, cause] of [
    [{ AMC_ALLOWLIST_PATH: "~/none.toml" }, /cannot read .*none\.toml/],
    [{ AMC_ALLOWLIST_PATH: bad }, /bad\.toml: .*twice/],
    [{ AMC_RATE_LIMIT_PER_CHANNEL_BURST: "0" }, /AMC_RATE_LIMIT_PER_CHANNEL_BURST must be/],
  ]) {
    const { status, stderr } = await hookwake(["serve", "--no-work", "--listen", "127.0.0.1:0"], env);
    assert.equal(status, 1);
    assert.match(stderr, cause);
  }
});
