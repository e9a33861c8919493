// The peak memory of `hookwake serve` while many callers send it large bodies with a wrong signature.
import assert from "node:assert/strict";
import http from "node:http";
import { expect } from "../support/gateway.js";
import { deliver } from "../support/github.js";
import { PUSH, TEMPLATE, megabytes, table, timed } from "./measure.js";
import { startNative } from "./native.js";

/** The budget for bodies, and the idle process. */
const MAX_BASE_MB = 150;
const body = Buffer.alloc(25_000_000, "x");
const headers = { "x-hub-signature-256": `sha256=${"0".repeat(64)}` };

const send = (url) =>
  new Promise((resolve, reject) => {
    const onAnswer = (answer) => resolve(answer.resume().statusCode);
    http.request(url, { method: "POST", headers, agent: false }, onAnswer).on("error", reject).end(body);
  });

async function flood(callers) {
  const gateway = await startNative();
  const hook = await gateway.automation(TEMPLATE, { auth: "github" });
  const answers = Array.from({ length: callers }, () => send(hook.url));
  await Promise.race(answers);
  const meanwhile = await timed(async () => expect(202, await deliver(hook, "push", PUSH)));
  for (const status of await Promise.all(answers)) assert.ok([401, 503].includes(status), `a caller got ${status}`);
  const peak = megabytes(gateway.program, "VmHWM");
  await gateway.kill();
  return [callers, peak, meanwhile];
}

const rows = [];
for (const callers of [10, 100, 400]) rows.push(await flood(callers));
table(["Unproved bodies of 25 MB at once", "Peak memory, MB", "A proved call meanwhile, ms"], ...rows);
const isOver = rows.some(([callers, peak]) => peak > MAX_BASE_MB + callers);
if (isOver) console.error(`The peak passed ${MAX_BASE_MB} MB and 1 MB for each caller.`);
process.exit(isOver ? 1 : 0);
