// The time of each common request with a million stored messages, as a ratio to a thousand.
import assert from "node:assert/strict";
import { expect, request } from "../support/gateway.js";
import { newInbox } from "../support/inbox.js";
import { inTurns, median, table, timed } from "./measure.js";
import { startNative, storeOf } from "./native.js";

const [ROUNDS, MARKS_A_CALL] = [200, 20_000];
const idOf = (n) => `msg_${String(n).padStart(26, "0")}`;

/** Copies the one stored call and its run. The newest tenth wait behind it, and the others are done, in 1,000 channels. */
function fill(gateway, count) {
  const store = storeOf(gateway);
  const numbers = `WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${count})`;
  const waits = `n > ${count * 0.9}`;
  const channel = `CASE WHEN ${waits} THEN channel ELSE channel || (n % 1000) END`;
  store.exec(`
    ${numbers} INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition, received_at,
                          dedupe_key, dedupe_until, method, body_size, body_storage, headers, query, text, body)
    SELECT seq + n, printf('msg_%026d', n), connector, source, ${channel}, channel_type, direction, disposition, received_at,
           hex(randomblob(16)), received_at + 86400000, method, body_size, body_storage, headers, query, text, body
    FROM numbers, (SELECT * FROM messages LIMIT 1);
    ${numbers} INSERT INTO runs (key, id, agent, channel, state, ready_at, finished_at)
    SELECT key + n * 64, printf('run_%026d_0', n), agent, ${channel}, CASE WHEN ${waits} THEN 'waiting' ELSE 'complete' END,
           ready_at, CASE WHEN NOT ${waits} THEN ready_at END
    FROM numbers, (SELECT * FROM runs LIMIT 1);
    PRAGMA wal_checkpoint(TRUNCATE)`);
}

async function requestsWith(count) {
  const gateway = await startNative();
  const [inbox, bot] = [await newInbox(gateway), await gateway.bot()];
  await bot.say("left unread, so that no single cursor could stand for the marks");
  fill(gateway, count);
  const read = Array.from({ length: count * 0.9 }, (_, n) => idOf(n + 1));
  for (let from = 0; from < read.length; from += MARKS_A_CALL)
    expect(200, await inbox.mark(read.slice(from, from + MARKS_A_CALL)));

  const signedIn = await request(`${gateway.url}/console/sign-in`, {
    body: new URLSearchParams({ token: gateway.token }),
  });
  const headers = { cookie: signedIn.headers.get("set-cookie").split(";")[0] };
  const page = async (route) => expect(200, await request(gateway.url + route, { method: "GET", headers }));
  const unread = async (query) => assert.equal((await inbox.unread(query)).length, 20);
  const idempotent = () => ({ headers: { "idempotency-key": crypto.randomUUID() } });
  return {
    Accept: () => timed(async () => expect(202, await bot.post({ thread: "t", text: "x" }, idempotent()))),
    async Claim() {
      let run;
      const time = await timed(async () => ([run] = await gateway.claim(bot.agent)));
      expect(200, await gateway.finish(run));
      return time;
    },
    Unread: () => timed(() => unread()),
    "Unread in a channel": () => timed(() => unread({ channel_id: `webhook:${bot.id}:t` })),
    "Marking one": () => bot.say("x").then((id) => timed(() => inbox.mark([id]))),
    "The console's list": () => timed(() => page("/console/calls")),
    "The console's overview": () => timed(() => page("/console")),
  };
}

const [few, many] = [await requestsWith(1000), await requestsWith(1_000_000)];
const rows = [];
for (const name in few) {
  const times = await inTurns(ROUNDS, { few: few[name], many: many[name] });
  rows.push([name, median(times.few), median(times.many), median(times.many) / median(times.few)]);
}
table(["Request", "With 1,000, ms", "With 1,000,000, ms", "Ratio"], ...rows);
process.exit();
