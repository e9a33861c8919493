// How much memory the Worker needs for a signed JSON call of 25 MB, from its proof to its finished run.
import assert from "node:assert/strict";
import { expect, request } from "../support/gateway.js";
import { deliver } from "../support/github.js";
import { megabytes } from "./measure.js";
import { Workerd, serveStores } from "./workerd.js";

const commits = Array.from({ length: 450_000 }, (_, id) => ({ id, message: 'a "ž" line', added: ["a/b"] }));
const body = JSON.stringify({ commits, ref: "main" });

async function measure(what, work) {
  const gateway = await Workerd.start(await serveStores());
  const hook = await gateway.automation("{{event.body.ref}}", { auth: "github", match: { "body.ref": "main" } });
  const before = megabytes(gateway.program, "VmRSS");
  await work(gateway, hook);
  const wasm = (await request(`${gateway.url}/wasm-bytes`)).json / 1e6;
  console.log(`| ${what} | ${wasm.toFixed(0)} | ${(megabytes(gateway.program, "VmHWM") - before).toFixed(0)} |`);
  await gateway.kill();
}

const calls = (count) => async (gateway, hook) => {
  await Promise.all(Array.from({ length: count }, async () => expect(202, await deliver(hook, "push", body))));
  assert.deepEqual(await gateway.prompts(hook.agent), Array(count).fill("main"));
};

console.log(
  `| With ${(Buffer.byteLength(body) / 1e6).toFixed(1)} MB | The Worker's wasm memory, MB | Growth of workerd's peak resident memory, MB |`,
);
await measure("A Worker that only reads the body", (gateway) => request(`${gateway.url}/discard`, { body }));
await measure("One call", calls(1));
await measure("Four calls at once", calls(4));
