// The time to list and to mark unread messages behind a million that are read, as a ratio to none:
//   cargo build && node tests/bench/unread.js
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { Gateway, expect } from "../support/gateway.js";
import { newInbox } from "../support/inbox.js";

const [ROUNDS, BATCH] = [200, 20_000];
const endings = [];
const t = { after: (ending) => endings.push(ending) };

/** One unread message comes first, so that no single cursor could stand for the marks. */
async function inboxBehind(count) {
  const gateway = await Gateway.start({ t, on: "native" });
  const [inbox, bot] = [await newInbox(gateway), await gateway.bot()];
  await bot.say("left unread");
  const database = new DatabaseSync(path.join(gateway.home, "store/hookwake.db"), { timeout: 5000 });
  database.exec(`
    WITH RECURSIVE numbers (n) AS (SELECT 1 WHERE ${count} > 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${count})
    INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition, received_at,
                          method, body_size, body_storage, headers, query, body)
    SELECT seq + n, printf('msg_%026d', n), connector, source, channel, channel_type, direction, disposition,
           received_at, method, body_size, body_storage, headers, query, body
    FROM numbers, (SELECT * FROM messages LIMIT 1)`);
  for (let from = 1; from <= count; from += BATCH) {
    expect(200, await inbox.mark(Array.from({ length: BATCH }, (_, n) => `msg_${String(from + n).padStart(26, "0")}`)));
  }
  for (let more = 0; more < 19; more++) await bot.say("x");
  return { inbox, bot, channel_id: `webhook:${bot.id}:t` };
}

async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

const sides = [await inboxBehind(0), await inboxBehind(1_000_000)];
console.log("| Median of 200, ms | None read | A million read | Ratio |");
for (const [name, measure] of Object.entries({
  "20 unread": ({ inbox }) => timed(() => inbox.unread()),
  "20 unread in a channel": ({ inbox, channel_id }) => timed(() => inbox.unread({ channel_id })),
  "20 unread of a source": ({ inbox }) => timed(() => inbox.unread({ source: "webhook" })),
  "Marking one": ({ inbox, bot }) => bot.say("x").then((id) => timed(() => inbox.mark([id]))),
})) {
  const samples = [[], []];
  for (let round = 0; round < ROUNDS; round++)
    for (const side of [0, 1]) samples[side].push(await measure(sides[side]));
  const [none, many] = samples.map((times) => times.sort((a, b) => a - b)[ROUNDS / 2]);
  console.log(`| ${name} | ${none.toFixed(2)} | ${many.toFixed(2)} | ${(many / none).toFixed(2)} |`);
}
for (const ending of endings) await ending();
