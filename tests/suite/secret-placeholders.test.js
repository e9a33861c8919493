// A reference to a secret is never saved as the secret.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Gateway, expect } from "../support/gateway.js";
import { hookwake } from "../support/system.js";

const gateway = await Gateway.start();

test("`connector put` refuses a variable as the secret, says what to do, and keeps the stored one", async () => {
  const bot = await gateway.bot();
  const record = JSON.stringify({ config: { bot: `bot://${bot.agent}`, secret: "${NAME}" } });
  const env = { HOOKWAKE_URL: gateway.url, HOOKWAKE_TOKEN: gateway.token, NAME: "its value" };
  const put = await hookwake(["connector", "put", bot.id], env, record);

  assert.equal(put.status, 1);
  assert.match(put.stderr, /expands none.*jq '\.config\.secret = env\.NAME'/);
  expect(401, await bot.post({ thread: "t", text: "x" }, { token: "${NAME}" }));
  await bot.say("with the stored secret");
});

test("every form of a variable is refused, in every secret field and setting", async () => {
  const refusedField = async (...call) => expect(400, await gateway.call(...call)).error.details.field;
  const save = (config) => refusedField("PUT", "/admin/connectors/refused", { adapter: "github", config });
  for (const secret of [
    "${name}",
    " ${NAME:-default}\n",
    "$HOOK_SECRET",
    "whsec_${NAME}",
    "$(cat secret.txt)",
    "${{ secrets.HOOK }}",
    "{{ hook_secret }}",
    { fromEnv: "NAME" },
  ]) {
    assert.equal(await save({ secret }), "config.secret");
  }
  for (const field of ["previousSecret", "verifyToken", "token", "privateKey"]) {
    assert.equal(await save({ secret: "real", [field]: "${NAME}" }), `config.${field}`);
  }
  for (const [name, value] of Object.entries({ pushSecret: "${NAME}", solanaRpcUrl: "http://127.0.0.1:1/${KEY}" })) {
    assert.equal(await refusedField("PATCH", "/admin/settings", { [name]: value }), name);
  }
});

test("a secret may hold dollars and braces", async () => {
  for (const secret of ["$2b$10$N9qo8uLOickgx2ZM", "$ecret", "pa${s}word", "{a}"]) {
    await (await gateway.bot({ secret })).say("proved");
  }
});
