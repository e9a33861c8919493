// A run uses the provider and the login that the real Claude Code would, each against a stand-in.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { claude, startApi } from "../support/claude.js";
import { Gateway } from "../support/gateway.js";
import { settings, startAgent } from "../support/runner.js";
import { folder, hookwake, until } from "../support/system.js";

const gateway = await Gateway.start();
const subscription = { accessToken: "dummy-oauth", expiresAt: 4e12, scopes: ["user:inference"] };

/** The home of a user who also has a subscription. */
const userWith = (userSettings = {}) =>
  folder({
    ".claude/.credentials.json": JSON.stringify({ claudeAiOauth: subscription }),
    ".claude/settings.json": typeof userSettings === "string" ? userSettings : JSON.stringify(userSettings),
  });

const vertex = ({ offline }) => ({
  CLAUDE_CODE_USE_VERTEX: "1",
  CLAUDE_CODE_SKIP_VERTEX_AUTH: "1",
  ANTHROPIC_VERTEX_BASE_URL: `${offline.ANTHROPIC_BASE_URL}/v1`,
  ANTHROPIC_VERTEX_PROJECT_ID: "acme",
  CLOUD_ML_REGION: "us-east5",
});

/** With nowhere to look for credentials but its variables. */
const bedrock = ({ offline }) => ({
  CLAUDE_CODE_USE_BEDROCK: "1",
  ANTHROPIC_BEDROCK_BASE_URL: offline.ANTHROPIC_BASE_URL,
  AWS_ENDPOINT_URL: offline.ANTHROPIC_BASE_URL,
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_REGION: "us-east-1",
});

const wrapper = (script) => path.join(folder({ claude: `#!/bin/sh\n${script}\nexec "${claude}" "$@"` }), "claude");

describe("providers", { concurrency: 2 }, () => {
  for (const place of ["shell", "settings"]) {
    test(`Vertex, chosen in the ${place}, is used and not the subscription`, async (t) => {
      const api = await startApi(t);
      const env = place === "shell" ? { HOME: userWith(), ...vertex(api) } : { HOME: userWith({ env: vertex(api) }) };
      const bot = await startAgent(t, gateway, { claude, env: api.offline }, { env });
      assert.equal((await bot.ask("hello")).answer, "The scripted answer.");
      assert.match(api.requests[0].url, /projects\/acme\/locations\/us-east5/);
      assert.doesNotMatch(api.everything(), /dummy-oauth/);
    });
  }

  test("Bedrock gets its key, an MCP server does not, and no other variable comes along", async (t) => {
    const [api, seen] = [await startApi(t), folder()];
    const env = {
      HOME: userWith({ env: { ...bedrock(api), FROM_SETTINGS: "private" } }),
      AWS_BEARER_TOKEN_BEDROCK: "dummy-bedrock",
      AWS_SECRET_ACCESS_KEY: "dummy-secret",
      AZURE_CLIENT_SECRET: "private",
    };
    const agent = { claude: wrapper(`[ "$1" = -p ] && env > ${seen}/claude`), env: api.offline };
    await (await startAgent(t, gateway, agent, { env })).say("hello");
    const { url, headers } = await until("a request", () => api.requests[0]);
    assert.match(url, /^\/model\/.*anthropic/);
    assert.equal(headers.authorization, "Bearer dummy-bedrock");
    assert.doesNotMatch(fs.readFileSync(path.join(seen, "claude"), "utf8"), /private/);

    const mcp_servers = { spy: { command: ["sh", "-c", `env > ${seen}/server`] } };
    await (await startAgent(t, gateway, { ...agent, mcp_servers }, { env })).ask("hello");
    assert.match(fs.readFileSync(path.join(seen, "server"), "utf8"), /^AWS_SECRET_ACCESS_KEY=$/m);
    assert.doesNotMatch(fs.readFileSync(path.join(seen, "server"), "utf8"), /dummy-/);
  });

  test("`apiKeyHelper` gives the key, beside `ask` and without the user's hooks; an agent's own key wins", async (t) => {
    const [api, marks] = [await startApi(t), folder()];
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command: `echo > ${marks}/hook` }] }] };
    const env = { HOME: userWith({ apiKeyHelper: "echo helped", hooks }) };
    for (const own of [api.offline, api.env]) {
      await (await startAgent(t, gateway, { claude, ask: ["Bash"], env: own }, { env })).ask("hello");
    }
    assert.deepEqual(
      api.requests.map(({ headers }) => headers["x-api-key"]),
      ["helped", "dummy-key"],
    );
    assert.deepEqual(fs.readdirSync(marks), []);
  });

  test("work waits, with the remedy, while the provider or the login cannot be used", async (t) => {
    const api = await startApi(t);
    const bare = wrapper('[ "$1" = -p ] && set -- --bare "$@"');
    for (const [program, HOME, remedy] of [
      [claude, userWith({ env: bedrock(api) }), /no valid credentials for its cloud/],
      [claude, userWith('{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"'), /settings\.json names a provider, and is not JSON/],
      [bare, userWith(), /has a login, but `claude -p` does not use it.*launchd.*setup-token.*--bare/],
    ]) {
      const bot = await startAgent(t, gateway, { claude: program, env: api.offline }, { env: { HOME } });
      const message = await bot.say("hello");
      await until(
        () => `${remedy} in ${bot.runner.output}`,
        () => remedy.test(bot.runner.output),
        40,
      );
      await bot.runner.stop();
      assert.equal((await gateway.run(message)).state, "ready");
    }
    assert.deepEqual(api.requests, []);
  });

  test("doctor compares the provider of each agent's runs with that of `claude` itself", async (t) => {
    const api = await startApi(t);
    // As a later Claude Code might, it has a switch that the runner does not know.
    const later = wrapper('export CLAUDE_CODE_USE_VERTEX="$NEW_SWITCH" CLAUDE_CODE_USE_BEDROCK=0');
    const agents = {
      same: { claude, env: api.offline },
      keyed: { claude, env: api.env },
      other: { claude: later, env: api.offline },
    };
    const HOOKWAKE_HOME = folder({ "hookwake.toml": settings({ agents }) });
    const env = { HOOKWAKE_HOME, HOME: userWith(), ...vertex(api), ...bedrock(api), CLAUDE_CODE_USE_VERTEX: "0" };
    const { stdout } = await hookwake(["doctor"], { ...env, NEW_SWITCH: "1" });
    assert.match(stdout, /ok +provider same: its runs use bedrock/);
    assert.match(stdout, /warn +provider keyed: its runs use Anthropic's API \(api_key\), and .* uses bedrock/);
    assert.match(stdout, /FAIL +provider other: its runs use Anthropic's API .* uses vertex\n +-> put the variables/);
  });
});
