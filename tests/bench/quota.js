// The D1 rows and the requests that Cloudflare would count, from a call to its finished run.
import { setTimeout as pause } from "node:timers/promises";
import { Gateway, expect, request } from "../support/gateway.js";
import { deliver } from "../support/github.js";
import { shell, startRunner } from "../support/runner.js";
import { until } from "../support/system.js";

const endings = [];
const t = { after: (ending) => endings.unshift(ending) };
const gateway = await Gateway.start({ t, on: "cloudflare" });
const meter = async () => expect(200, await request(`${gateway.url}/test-controls`, { body: {} }));

const hook = await gateway.automation("{{event.body.ref}}", { auth: "github", match: { "body.ref": "main" } });
const slow = await gateway.automation("{{event.body.ref}}", { auth: "github" });
const bot = await gateway.bot();
const agents = { [hook.agent]: shell("cat"), [bot.agent]: shell("cat"), [slow.agent]: shell("sleep 65; cat") };
const runner = await startRunner(t, gateway, { agents });
await runner.said(/runner connected/);

const push = async (to, fields) => expect(202, await deliver(to, "push", JSON.stringify({ ref: "main", ...fields })));

/** The runner's log tells when a run is over, because asking the gateway would be counted. */
async function finished(call) {
  const before = runner.count(/run complete/);
  await call();
  await until(
    () => `a run in:\n${runner.output}`,
    () => runner.count(/run complete/) > before,
  );
}

async function measure(what, times, call) {
  const before = await meter();
  for (let time = 0; time < times; time++) {
    await call();
    await pause(500);
  }
  const after = await meter();
  const each = (name) => ((after[name] - before[name]) / times).toFixed(1);
  console.log(`| ${what} | ${each("rowsRead")} | ${each("rowsWritten")} | ${each("requests")} |`);
}

await finished(() => bot.say("opens the thread"));
await pause(500);
console.log("| Call | Rows read | Rows written | Requests to the Worker and the bell |");
await measure("Starts an automation", 10, () => finished(() => push(hook)));
await measure("The same, with a body in KV", 10, () => finished(() => push(hook, { pad: "x".repeat(300_000) })));
await measure("Continues a thread", 10, () => finished(() => bot.say("x")));
await measure("Skipped by `match`", 10, () => deliver(hook, "push", '{"ref":"other"}'));
await measure("Wrongly signed", 10, async () => expect(401, await deliver(hook, "push", "{}", { sent: "[]" })));
await measure("Starts an automation that runs for 65 s", 1, () => finished(() => push(slow)));
for (const ending of endings) await ending();
