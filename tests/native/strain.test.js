// `serve` with a full disk, and with callers that stall.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { test } from "node:test";
import { Gateway, expect } from "../support/gateway.js";
import { inParallel, until } from "../support/system.js";
import { wallClock } from "../support/wall-clock.js";

const MIB = 1024 * 1024;
const OWN_MOUNTS = ["--mount", "--map-root-user"];
const cannotMount =
  spawnSync("unshare", [...OWN_MOUNTS, "mount", "-t", "tmpfs", "small", "/mnt"]).status !== 0 &&
  "this system lets no test mount a small disk";

test("a full disk gives 503 and loses nothing, and space brings the gateway back", { skip: cannotMount }, async (t) => {
  const onSmallDisk = `mount -t tmpfs -o size=16m small "$HOOKWAKE_HOME" && PATH=$1 && shift && exec "$@"`;
  const under = ({ PATH }) => [
    "env",
    `PATH=${process.env.PATH}`,
    "unshare",
    ...OWN_MOUNTS,
    "sh",
    "-c",
    onSmallDisk,
    "sh",
    PATH,
  ];
  const gateway = await Gateway.start({ t, on: "native", under });
  const bot = await gateway.bot();
  await bot.say("before");

  const ballast = `/proc/${gateway.program.child.pid}/root${gateway.home}/ballast`;
  assert.throws(() => fs.writeFileSync(ballast, Buffer.alloc(16 * MIB)), { code: "ENOSPC" });
  for (const text of ["x".repeat(100_000), "x".repeat(MIB)]) {
    const answer = await bot.post({ thread: "t", text });
    assert.match(expect(503, answer).message, /disk space/);
    assert.ok(answer.headers.has("retry-after"));
  }
  assert.equal((await gateway.messages(bot)).length, 1);

  fs.rmSync(ballast);
  await bot.say("after");
  assert.deepEqual(await gateway.prompts(bot.agent), ["before", "after"]);
});

/** A connection that has sent `start`, and sends no more. */
async function stall(t, gateway, start) {
  const socket = net.connect(gateway.port, "127.0.0.1").on("error", () => {});
  const caller = { socket, heard: "" };
  socket.on("data", (bytes) => (caller.heard += bytes));
  t.after(() => socket.destroy());
  await once(socket, "connect");
  socket.write(start);
  return caller;
}

function unprovedHead(hook) {
  const proof = `x-hub-signature-256: sha256=${"0".repeat(64)}`;
  return `POST /hooks/${hook.id} HTTP/1.1\r\nhost: localhost\r\n${proof}\r\ncontent-length: ${25 * MIB}\r\n\r\n`;
}

test("callers that are silent, or stop within their headers or their body, hold up nobody and time out", async (t) => {
  const clock = wallClock({ awake: true });
  const gateway = await Gateway.start({ t, on: "native", env: clock.env });
  const [hook, bot] = [await gateway.automation("x", { auth: "github" }), await gateway.bot()];
  const head = unprovedHead(hook);
  const starts = ["", head.slice(0, 40), `${head}{`];
  const callers = await inParallel(8, Array.from({ length: 150 }), (_, n) => stall(t, gateway, starts[n % 3]));
  await bot.say("small");
  await bot.say("x".repeat(MIB));
  assert.ok(callers.every(({ socket }) => !socket.closed));

  clock.jump("+121");
  // Its timers notice the jump only when something wakes it.
  await stall(t, gateway, "");
  await until("the heads to time out", () => callers.every(({ socket }, n) => n % 3 === 2 || socket.closed));
  await until("the bodies to time out", () => callers.every(({ heard }, n) => n % 3 < 2 || heard.includes(" 408 ")));
});

test("unproved bodies past the room for large ones get 503, and the room comes back", async (t) => {
  const gateway = await Gateway.start({ t, on: "native" });
  const [hook, bot] = [await gateway.automation("x", { auth: "github" }), await gateway.bot()];
  const start = unprovedHead(hook) + "x".repeat(MIB);
  const callers = await inParallel(8, Array.from({ length: 10 }), () => stall(t, gateway, start));
  const refused = () => callers.filter(({ heard }) => / 503 .*retry-after.*BUSY/is.test(heard)).length;
  await until("all but four to be refused", () => refused() >= 6);
  await bot.say("x".repeat(MIB));
  assert.equal(refused(), 6);

  for (const { socket } of callers) socket.destroy();
  await bot.say("x".repeat(9 * MIB));
});
