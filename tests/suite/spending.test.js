// What an attempt has spent counts once, in whatever order the gateway hears of it.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { controlsOf } from "../support/control.js";
import { Gateway, expect } from "../support/gateway.js";
import { until } from "../support/system.js";

const gateway = await Gateway.start();
const { command, post, statusOf } = controlsOf(gateway);
const estimate = (costUsd) => ({ costUsd, costIsEstimate: true, inputTokens: costUsd * 1000, outputTokens: 1 });
const exact = (costUsd) => ({ ...estimate(costUsd), costIsEstimate: false });
const renew = ({ id, attempt }, usage, more) => post(`/runner/v1/runs/${id}/renew`, { attempt, usage, ...more });
const stop = (run, usage) => gateway.finish(run, { status: "interrupted", error: "stopped", usage });

async function running() {
  const bot = await gateway.bot();
  const message = await bot.say("x");
  const [run] = await gateway.claim(bot.agent);
  async function assertSpent(usd, isEstimate) {
    const { costUsd, inputTokens, costIsEstimate = false } = await gateway.run(message);
    const { usdToday } = await statusOf(bot.agent);
    assert.deepEqual([costUsd, usdToday, inputTokens, costIsEstimate], [usd, usd, usd * 1000, isEstimate]);
  }
  return { ...bot, message, run, assertSpent };
}

describe("spending", { concurrency: true }, () => {
  test("renewals count it as it grows, and the report's figure takes their place", async () => {
    const { run, assertSpent } = await running();
    for (const usd of [0.25, 1, 1, 0.5]) expect(200, await renew(run, estimate(usd)));
    await assertSpent(1, true);

    const report = () => gateway.finish(run, { status: "complete", text: "done", usage: exact(0.75) });
    expect(200, await report());
    expect(200, await report());
    expect(409, await renew(run, estimate(1)));
    await assertSpent(0.75, false);
  });

  test("a runner that dies has spent its cap, and its late report adds only the rest", async () => {
    const { agent, message, run, assertSpent } = await running();
    expect(200, await stop(run, exact(0)));
    const [next] = await gateway.claim(agent, { leaseSeconds: 1 });
    await renew(next, estimate(0.5), { leaseSeconds: 1 });
    await until("the lease to end", async () => {
      assert.deepEqual(await gateway.claim(agent, { caps: { [agent]: { dailyUsd: 0.5 } } }), []);
      return (await gateway.run(message)).state === "ready";
    });
    await assertSpent(0.5, true);

    const [last] = await gateway.claim(agent);
    expect(200, await gateway.finish(last, { status: "complete", text: "done", usage: exact(2) }));
    await assertSpent(2.5, true);
    for (let tries = 0; tries < 2; tries += 1) expect(409, await stop(next, exact(0.75)));
    await assertSpent(2.75, false);
  });

  test("a cancelled run's counts, and says that it is an estimate", async () => {
    const { id, message, run, assertSpent } = await running();
    expect(200, await post(`/admin/runs/${run.id}/cancel`));
    expect(409, await renew(run, estimate(0.25)));
    await assertSpent(0.25, true);
    expect(200, await stop(run, estimate(0.5)));
    await assertSpent(0.5, true);

    assert.match((await command("show", message)).stdout, /cancelled.*an estimated \$0\.50/);
    const { calls } = await gateway.get(`/admin/calls?connector=${id}`);
    assert.partialDeepStrictEqual(calls, [{ costUsd: 0.5, costIsEstimate: true }]);
  });

  test("an attempt that never began adds nothing", async () => {
    const { run, assertSpent } = await running();
    expect(200, await renew(run, exact(0.25)));
    for (const attempt of [0, 2]) expect(409, await stop({ ...run, attempt }, exact(5)));
    await assertSpent(0.25, false);
  });
});
