// What a runner does when a thread's conversation is lost, out of date or idle.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { claude, startApi } from "../support/claude.js";
import { Gateway } from "../support/gateway.js";
import { startAgent, startRunner } from "../support/runner.js";
import { folder, until } from "../support/system.js";

const gateway = await Gateway.start();
const filesIn = (top) =>
  fs
    .readdirSync(top, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => path.join(entry.parentPath, entry.name));

test("a conversation starts afresh after another runner's turn or when it is lost, and is deleted when idle", async (t) => {
  const [api, HOME] = [await startApi(t, [{ text: "Noted." }]), folder()];
  const transcripts = () => filesIn(HOME).filter((file) => fs.readFileSync(file).includes("plum"));
  const turns = () => api.requests.at(-1).messages.filter(({ role }) => role === "assistant").length;
  const bot = await startAgent(t, gateway, { claude, memory: "thread", env: api.env }, { env: { HOME } });
  const startAgain = () => startRunner(t, gateway, { home: bot.runner.home, env: { HOME } });
  await bot.ask("The word is plum.");
  await bot.runner.stop();

  await bot.say("Now it is pear.");
  await gateway.finish((await gateway.claim(bot.agent))[0], { status: "complete", text: "Pear, then." });
  const runner = await startAgain();
  await bot.ask("Which word?");
  assert.match(
    api.prompt(),
    /no memory[^]*plum.*\nYou: .*Noted.*\n.*pear.*\nYou: .*Pear, then[^]*is new[^]*Which word/,
  );
  assert.deepEqual([turns(), transcripts().length], [0, 1]);

  fs.rmSync(transcripts()[0]);
  assert.partialDeepStrictEqual(await bot.ask("And now?"), { state: "complete", attempt: 1 });
  assert.match(api.prompt(), /no memory[^]*Which word[^]*is new[^]*And now/);
  assert.equal(runner.count(/conversation is lost/), 1);
  await bot.ask("Still there?");
  assert.equal(turns(), 1);

  await runner.stop();
  const kept = () => filesIn(path.join(runner.home, "memory"));
  const lastWeek = new Date(Date.now() - 7 * 86_400_000);
  assert.deepEqual([kept().length, transcripts().length], [1, 1]);
  fs.utimesSync(kept()[0], lastWeek, lastWeek);
  await startAgain();
  await until("the conversation to be deleted", () => kept().length === 0);
  assert.deepEqual(transcripts(), []);
});

/** An agent with memory, whose API refuses every request that holds one of the `refused` words. */
async function choosy(t, refused) {
  const api = await startApi(t);
  api.otherwise = ({ messages }) =>
    refused.some((word) => JSON.stringify(messages).includes(word)) ? { status: 400 } : { text: "Noted." };
  const HOME = folder();
  return {
    api,
    HOME,
    ...(await startAgent(t, gateway, { claude, memory: "thread", env: api.env }, { env: { HOME } })),
  };
}

async function states(bot, texts) {
  const runs = [];
  for (const text of texts) runs.push(await bot.ask(text));
  return runs.map(({ state }) => state);
}

test("a message that the API refuses is left out of the conversation, which keeps the rest", async (t) => {
  const bot = await choosy(t, ["poison"]);
  assert.deepEqual(await states(bot, ["plum", "poison", "poison again"]), ["complete", "error", "error"]);
  assert.deepEqual(await states(bot, ["pear", "fig"]), ["complete", "complete"]);
  assert.match(bot.api.prompt(), /plum[^]*pear[^]*fig/);
  assert.equal(filesIn(path.join(bot.runner.home, "memory")).length, 1);
});

test("a refused first message is not sent again either", async (t) => {
  const bot = await choosy(t, ["poison"]);
  assert.deepEqual(await states(bot, ["poison"]), ["error"]);
  bot.api.requests.length = 0;
  assert.deepEqual(await states(bot, ["pear", "fig"]), ["complete", "complete"]);
  assert.match(bot.api.prompt(), /pear[^]*fig/);
  assert.doesNotMatch(bot.api.everything(), /poison/);
});

test("a conversation that the API has come to refuse is replaced, with its transcript", async (t) => {
  const refused = [];
  const bot = await choosy(t, refused);
  await bot.ask("plum");
  refused.push("plum");
  assert.deepEqual(await states(bot, ["lost", "pear", "fig"]), ["error", "complete", "complete"]);
  assert.match(bot.api.prompt(), /pear[^]*fig/);
  assert.equal(filesIn(path.join(bot.HOME, ".claude/projects")).filter((file) => file.endsWith(".jsonl")).length, 1);
});
