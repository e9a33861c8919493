// The time from a call to its agent's first output, on an idle machine, against `webhook`.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { Gateway } from "../support/gateway.js";
import { deliver } from "../support/github.js";
import { startRunner } from "../support/runner.js";
import { folder } from "../support/system.js";
import { PUSH, TEMPLATE, inTurns, median, t, table } from "./measure.js";
import { startNative } from "./native.js";
import { webhook } from "./peers/native.js";

const [WARM_UP, ROUNDS, IDLE_MS] = [10, 60, 200];

const fifo = path.join(folder(), "started");
execFileSync("mkfifo", [fifo]);
const starts = new net.Socket({ fd: fs.openSync(fifo, "r+"), writable: false }).unref();
const command = ["/bin/sh", "-c", `echo > ${fifo}`];

async function withRunner(gateway) {
  const hook = await gateway.automation(TEMPLATE, { auth: "github" });
  const runner = await startRunner(t, gateway, { agents: { [hook.agent]: { command } } });
  await runner.said(/runner connected/);
  return hook;
}

const measure = (hook) => async () => {
  await pause(IDLE_MS);
  const began = performance.now();
  const started = once(starts, "data").then(() => performance.now() - began);
  await deliver(hook, "push", PUSH);
  return started;
};

const results = await inTurns(WARM_UP + ROUNDS, {
  webhook: measure(await webhook(command)),
  "Hookwake, native": measure(await withRunner(await startNative())),
  "Hookwake, in workerd": measure(await withRunner(await Gateway.start({ t, on: "cloudflare" }))),
});
const figure = (name) => median(results[name].slice(WARM_UP));
table(
  ["Receiver", "Call to agent, ms", "More than `webhook`"],
  ...Object.keys(results).map((name) => [name, figure(name), figure(name) - figure("webhook")]),
);
process.exit();
