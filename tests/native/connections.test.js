// `serve` with few descriptors and many connections, and with many headers.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Gateway, expect, request } from "../support/gateway.js";
import { stall, unprovedHead } from "../support/sockets.js";
import { inParallel, until } from "../support/system.js";

const startWith = (t, limit) =>
  Gateway.start({ t, on: "native", under: () => ["sh", "-c", `ulimit ${limit} && exec "$@"`, "sh"] });
const stallMany = (t, gateway, count, start) =>
  inParallel(8, Array.from({ length: count }), (_, n) => stall(t, gateway, start(n)));

/** A proved call to `bot`, as it goes over a connection. */
function callTo(bot) {
  const head = `POST /hooks/${bot.id}?thread=t HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer ${bot.secret}`;
  return `${head}\r\ncontent-length: 2\r\n\r\nhi`;
}

/** The status line that a call gets on a connection of its own. */
async function callAnew(t, gateway, bot) {
  const caller = await stall(t, gateway, callTo(bot));
  return (await until("an answer", () => caller.heard, 30)).split("\r\n")[0];
}

describe("connections", { concurrency: true }, () => {
  test("a low limit of descriptors is raised, so 500 idle connections all stay", async (t) => {
    const gateway = await startWith(t, "-S -n 256");
    const bot = await gateway.bot();
    const idle = await stallMany(t, gateway, 500, () => "");

    assert.match(await callAnew(t, gateway, bot), /202/);
    assert.ok(idle.every(({ socket }) => !socket.closed));
  });

  test("past the cap, unproved connections make way, proved ones stay, and the operator is told", async (t) => {
    const gateway = await startWith(t, "-n 256");
    const [hook, bot] = [await gateway.automation("x", { auth: "github" }), await gateway.bot()];
    const sync = await gateway.bot({ reply: "sync", syncTimeoutSeconds: 600 });
    const [waiting, kept] = [await stall(t, gateway, callTo(sync)), await stall(t, gateway, callTo(bot))];
    const run = await until("the sync call's run", async () => (await gateway.claim(sync.agent))[0]);
    await until("the first answer", () => kept.heard);

    const starts = ["", "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n", `${unprovedHead(hook)}{`];
    const strangers = await stallMany(t, gateway, 500, (n) => starts[n % 3]);

    assert.match(await callAnew(t, gateway, bot), /202/);
    await until("strangers to be closed", () => strangers.filter(({ socket }) => !socket.closed).length <= 128);
    assert.ok(!kept.socket.closed);
    expect(200, await gateway.finish(run));
    await until("the sync call's answer", () => waiting.heard.includes('"done"'));
    assert.equal(gateway.program.count(/too many connections/), 1);
    const { problems } = await gateway.get("/healthz");
    assert.match(problems.find(({ subject }) => subject.kind === "gateway").remedy, /open files/);
  });

  test("proved callers that leave their connections idle keep no other out", async (t) => {
    const gateway = await startWith(t, "-n 128");
    const bot = await gateway.bot();
    const statuses = await inParallel(4, Array.from({ length: 150 }), () => callAnew(t, gateway, bot));
    assert.deepEqual(new Set(statuses), new Set(["HTTP/1.1 202 Accepted"]));
  });

  test("when every connection has a proved call under way, another is told the limit", async (t) => {
    const gateway = await startWith(t, "-n 128");
    const sync = await gateway.bot({ reply: "sync", syncTimeoutSeconds: 600 });
    for (let count = 1; count <= 64; count++) {
      await stall(t, gateway, callTo(sync));
      await until("the call to be stored", () => gateway.program.count(/call accepted/) === count);
    }

    const late = await stall(t, gateway, callTo(sync));
    await until("the refusal", () => / 503 .*retry-after.*limit of 64 connections/is.test(late.heard), 30);
  });

  test("a call may have 500 headers, and is told so when it has more", async (t) => {
    const hook = await (await Gateway.start({ t, on: "native" })).automation("x");
    const post = (length) => {
      const headers = Object.fromEntries(Array.from({ length }, (_, n) => [`x-${n}`, "1"]));
      return request(hook.url, { token: hook.secret, headers, body: "x" });
    };

    expect(202, await post(480));
    assert.match(expect(431, await post(501)).message, /limit of 500 headers/);
  });
});
