// How long a small call takes while `hookwake serve` works on two bodies of 25 MB.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { sign } from "@octokit/webhooks-methods";
import { expect } from "../support/gateway.js";
import { deliver } from "../support/github.js";
import { shell, startRunner } from "../support/runner.js";
import { Program, bareEnvironment, folder, until } from "../support/system.js";
import { PUSH, TEMPLATE, median, t, table, timed } from "./measure.js";
import { startNative } from "./native.js";

const MAX_MS = 100;
const BYTES = 25_000_000;
const ITEM = '{"id":1,"tags":["a","b"]},';
const JSON_BODY = `{"items":[${ITEM.repeat(BYTES / ITEM.length)}{}]}`;
const PLACEHOLDERS = Array.from({ length: 32 }, (_, n) => `{{event.body.items.*.field${n}}}`).join("\n");
const WRONG_SIGNATURE = `sha256=${"0".repeat(64)}`;

/** Posts `body` twice at once with curl, so that this process is free to time the small calls. */
function poster(hook, body, headers) {
  const file = path.join(folder(), "body");
  fs.writeFileSync(file, body);
  const named = Object.entries(headers).flatMap(([name, value]) => ["-H", `${name}: ${value}`]);
  const args = ["-so", "/dev/null", "-w", "%{http_code}", "--data-binary", `@${file}`, ...named, hook.url];
  return async (status) => {
    for (const curl of [1, 2].map(() => new Program("curl", args, { env: bareEnvironment() }))) {
      await curl.exited;
      assert.equal(Number(curl.stdout), status);
    }
  };
}

const gateway = await startNative();
const small = await gateway.automation(TEMPLATE, { auth: "github" });
const large = await gateway.automation(`Look at\n${PLACEHOLDERS}`, { auth: "github" });
const zipped = await gateway.automation("x", { auth: "github", signsInflated: true });

const signed = { "content-type": "application/json", "x-hub-signature-256": await sign(large.secret, JSON_BODY) };
const unproved = { "content-encoding": "gzip", "x-hub-signature-256": WRONG_SIGNATURE };
const postJson = poster(large, JSON_BODY, signed);
const postMembers = poster(zipped, Buffer.alloc(BYTES, gzipSync("")), unproved);
const postBomb = poster(zipped, gzipSync(Buffer.alloc(BYTES)), unproved);
const runner = await startRunner(t, gateway, { agents: { [large.agent]: shell("true") } });

async function runBoth() {
  await postJson(202);
  await until("both runs", () => runner.count(/run complete/) === 2);
}

const rows = [];
for (const [name, work] of Object.entries({
  "JSON, from its proof to a finished run with 32 `*` placeholders": runBoth,
  "Empty gzip members, wrongly signed": () => postMembers(413),
  "Gzip that inflates to 25 MB, wrongly signed": () => postBomb(401),
})) {
  const times = [];
  let isWorking = true;
  const working = timed(work).finally(() => (isWorking = false));
  while (isWorking) times.push(await timed(async () => expect(202, await deliver(small, "push", PUSH))));
  rows.push([name, await working, times.length, median(times), Math.max(...times)]);
}
table(["Two bodies of 25 MB", "They take, ms", "Small calls meanwhile", "Median, ms", "Slowest, ms"], ...rows);
const isLate = rows.some((row) => row.at(-1) > MAX_MS);
if (isLate) console.error(`A small call took more than ${MAX_MS} ms.`);
process.exit(isLate ? 1 : 0);
