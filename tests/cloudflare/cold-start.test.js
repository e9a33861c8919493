// What is slow only the first time: a new isolate, and a Durable Object that has to be started.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Miniflare, convertV4MiniflareOptions } from "miniflare";
import WebSocket from "ws";
import { Gateway, expect, request } from "../support/gateway.js";
import { readOptions } from "./options.js";

const gateway = await Gateway.start();

/** Loads the Worker, and answers with its wasm memory. The Worker itself gets no request. */
const MEMORY_DUMP = `
  let memory;
  WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
    construct(Instance, given) {
      const instance = new Instance(...given);
      memory = instance.exports.memory;
      return instance;
    },
  });
  await import("./index.js");
  export default { fetch: () => new Response(new Uint8Array(memory.buffer).slice()) };`;

test("an isolate has built its router before its first request", async (t) => {
  const { workerOptions, main } = await readOptions();
  const folder = path.dirname(main);
  const wasm = fs.readFileSync(path.join(folder, "index_bg.wasm"));
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      compatibilityDate: workerOptions.compatibilityDate,
      cf: false,
      telemetry: { enabled: false },
      modulesRoot: folder,
      modules: [
        { type: "ESModule", path: path.join(folder, "dump.js"), contents: MEMORY_DUMP },
        { type: "ESModule", path: main, contents: fs.readFileSync(main) },
        { type: "CompiledWasm", path: path.join(folder, "index_bg.wasm"), contents: wasm },
      ],
    }),
  );
  t.after(() => miniflare.dispose());
  const { bytes: memory } = await request(await miniflare.ready, { method: "GET" });

  // This route's path is put together when the router is built, so no file holds it.
  const route = "/plugins/webhook/{*id}";
  assert.deepEqual([wasm.includes(route), memory.includes(route)], [false, true]);
});

test("a bell that takes three seconds still gives a runner its socket, and rings it", async (t) => {
  const bot = await gateway.bot();
  expect(200, await request(`${gateway.url}/test-controls`, { body: { delayBellMs: 3000 } }));
  const headers = { authorization: `Bearer ${gateway.token}` };
  const socket = new WebSocket(`${gateway.url.replace("http", "ws")}/runner/v1/bell`, { headers });
  t.after(() => socket.terminate());
  await once(socket, "open");

  await Promise.all([once(socket, "message"), bot.say("x")]);
  assert.doesNotMatch(gateway.program.output, /the bell does not answer/);
});
