// `hookwake import --amc`, from a database with the tables that AMC makes.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { after, test } from "node:test";
import { startEndpoint } from "../support/endpoint.js";
import { exported, fails, recordsOf, succeeds } from "../support/exports.js";
import { Gateway, expect } from "../support/gateway.js";
import { inboxOf, texts } from "../support/inbox.js";
import { folder, until } from "../support/system.js";

const PHONE = "+15550100";
const ROOM = "discord:channel:42";
const USUAL = "Library/Application Support/messaging-agent";
const idOf = (prefix, number) => `${prefix}_${String(number).padStart(26, "0")}`;
const [msg, att] = ["msg", "att"].map((prefix) => (number) => idOf(prefix, number));
const at = (second) => `2024-04-25T15:32:${second}Z`;

const TABLES = `
  PRAGMA journal_mode = WAL;
  CREATE TABLE messages (id TEXT PRIMARY KEY, source, channel_id, channel_type, sender_id, text, reply_to, direction,
    allowlist_status, message_ts, created_at, attachments_json, raw_json);
  CREATE TABLE senders (source, sender_id, display_name, allowlist_status, person_id, first_seen, last_seen);
  CREATE TABLE message_reads (message_id, agent_id, read_at);
  CREATE TABLE attachments (id, message_id, mime, size_bytes INTEGER, bytes_path, original_url_or_path, created_at);
  CREATE TABLE connector_state (source, cursor, updated_at);`;

/** Makes the database in `place`, and leaves it open. */
function install(place, tables) {
  fs.mkdirSync(place, { recursive: true });
  const database = new DatabaseSync(path.join(place, "state.db"));
  database.exec(TABLES);
  if (tables.messages.some((row) => row.delivery_status)) database.exec("ALTER TABLE messages ADD delivery_status");
  database.exec("BEGIN");
  for (const [table, rows] of Object.entries(tables)) {
    for (const row of rows) {
      const places = Object.keys(row).map(() => "?");
      database.prepare(`INSERT INTO ${table} (${Object.keys(row)}) VALUES (${places})`).run(...Object.values(row));
    }
  }
  database.exec("COMMIT");
  return database;
}

const texted = (number, text, second, more) => ({
  id: msg(number),
  source: "imessage",
  channel_id: PHONE,
  channel_type: "dm",
  sender_id: PHONE,
  text,
  direction: "inbound",
  allowlist_status: "allowed",
  message_ts: at(second),
  created_at: at(59),
  raw_json: JSON.stringify({ rowid: number, chat_db_row: { message_guid: `guid-${number}` } }),
  ...more,
});
const posted = (number, text, second) =>
  texted(number, text, second, {
    source: "discord",
    channel_id: ROOM,
    channel_type: "group",
    sender_id: "7",
    raw_json: JSON.stringify({ discord_message_id: String(number), discord_author_id: "7" }),
  });
const outbound = { direction: "outbound", allowlist_status: "outbound", sender_id: "agent", raw_json: null };

const [photo, note] = [randomBytes(4 * 1024 * 1024 + 1), "kept elsewhere"];
const place = folder({ [`attachments/${att(1)}`]: photo, "elsewhere/note": note });
const burst = Array.from({ length: 40 }, (_, number) => posted(100 + number, `burst ${number}`, 30));
install(place, {
  messages: [
    texted(2, "second \0 😀", "11.500000"),
    texted(1, "first", 11),
    texted(3, "reply", 12, { ...outbound, reply_to: msg(2), delivery_status: "sent" }),
    texted(4, "never sent", 13, { ...outbound, delivery_status: "send_failed" }),
    texted(5, "stranger", 14, { channel_id: "+15550199", sender_id: "+15550199", allowlist_status: "unknown" }),
    posted(6, "a bridge has this too", 15),
    ...burst,
  ],
  senders: [{ source: "imessage", sender_id: PHONE, display_name: "On call", person_id: "on-call" }],
  message_reads: [msg(1), ...burst.slice(1).map(({ id }) => id)].map((message_id) => ({ message_id, agent_id: "one" })),
  attachments: [
    { id: att(1), message_id: msg(1), mime: "image/png", size_bytes: photo.length },
    { id: att(2), message_id: msg(1), mime: "text/plain", size_bytes: 14, bytes_path: `${place}/elsewhere/note` },
    { id: att(3), message_id: msg(1), mime: "image/gif", size_bytes: 5 },
  ],
  connector_state: [{ source: "imessage", cursor: "77" }],
}).close();
const contents = () => [fs.readdirSync(place), fs.readFileSync(path.join(place, "state.db"))];
const untouched = contents();

// The gateway is in use: Discord has an agent, a message, a push and a reader who has read it all.
const gateway = await Gateway.start();
const endpoint = await startEndpoint({ after });
const reader = (name) => inboxOf(gateway, gateway.token, name);
const bridge = async (id, route, body, on = gateway) =>
  expect(200, await on.call("POST", `/runner/v1/bridges/${id}/${route}`, { holder: "test", ...body }));
const hold = (id, on) => bridge(id, "hold", { runner: "test", adapter: id, seconds: 600, wantsCursors: true }, on);
const hear = (id, content) => {
  const message = { id, content, channel_id: "42", guild_id: "1", author: { id: "7" } };
  return bridge("discord", "messages", { cursor: "42", position: id, message });
};
const discord = { adapter: "discord", config: { bot: "bot://chat" } };
expect(200, await gateway.call("PUT", "/admin/connectors/discord", discord));
expect(200, await gateway.call("PUT", "/admin/allowlist/discord/7", {}));
await hold("discord");
await hear("6", "a bridge has this too");
await gateway.inputs("chat");
expect(200, await reader("live").mark((await reader("live").unread()).map(({ id }) => id)));
const push = { pushUrl: endpoint.url, pushSecret: "secret", pushConnectors: ["discord", "imessage"] };
expect(200, await gateway.call("PATCH", "/admin/settings", push));

const said = await succeeds(gateway, ["import", "--amc", place]);

test("messages keep their ids, times, senders, raw and attachments", async () => {
  assert.match(said, /Imported 45 messages and 2 attachments .*; 1 messages were here already/);
  assert.match(said, /no file for 1 attachments/);
  const around = { channel_id: PHONE, around_message_id: msg(2) };
  const { messages } = expect(200, await reader("one").get("/messages/context", around));
  assert.deepEqual(texts(messages), ["first", "second \0 😀", "reply"]);
  const file = (number, mime, size_bytes) => ({
    id: att(number),
    mime,
    size_bytes,
    url: `${gateway.url}/attachments/${att(number)}`,
  });
  assert.deepEqual(messages[0], {
    id: msg(1),
    source: "imessage",
    channel_id: PHONE,
    channel_type: "dm",
    sender: { id: PHONE, display_name: "On call", person_id: "on-call" },
    text: "first",
    attachments: [file(1, "image/png", photo.length), file(2, "text/plain", 14), file(3, "image/gif", 5)],
    reply_to: null,
    timestamp: at("11.000"),
    direction: "inbound",
    raw: { rowid: 1, chat_db_row: { message_guid: "guid-1" } },
  });
  assert.partialDeepStrictEqual(messages[2], { id: msg(3), direction: "outbound", reply_to: msg(2) });
  assert.ok((await gateway.call("GET", `/attachments/${att(1)}`)).bytes.equals(photo));
  assert.equal((await gateway.call("GET", `/attachments/${att(2)}`)).text, note);
  expect(404, await gateway.call("GET", `/attachments/${att(3)}`));
  assert.deepEqual(texts((await gateway.get("/messages/quarantine")).messages), ["stranger"]);
  assert.equal((await gateway.get(`/admin/messages/${msg(4)}`)).disposition, "unsent");
});

test("each agent has its own marks, and one that was here before has not read the past", async () => {
  const all = burst.map(({ text }) => text);
  assert.deepEqual(texts(await reader("one").unread()), ["second \0 😀", "burst 0", "a bridge has this too"]);
  assert.deepEqual(texts(await reader("live").unread({ limit: 100 })), ["first", "second \0 😀", ...all]);
  const inRoom = await reader("live").unread({ limit: 100, channel_id: ROOM });
  assert.deepEqual([texts(inRoom), inRoom.at(-1).timestamp], [all, at("30.039")]);
});

test("it starts no run or push, and a second time changes nothing here or there", async () => {
  expect(200, await reader("live").mark([msg(100)]));
  // A secret is sealed anew for each export.
  const isSteady = ({ page }) => page && !["settings", "connectors"].includes(page.table);
  const records = async () => recordsOf(await exported(gateway)).filter(isSteady);
  const before = await records();
  assert.match(await succeeds(gateway, ["import", "--amc", `${place}/state.db`]), /Imported 0 messages and 0 attach/);
  assert.deepEqual(await records(), before);
  assert.deepEqual(contents(), untouched);

  await hear("100", "burst 0");
  assert.deepEqual([await gateway.claim("chat"), (await gateway.get("/admin/deliveries")).deliveries], [[], []]);
  assert.deepEqual((await gateway.get("/admin/connectors/discord")).config, discord.config);
});

test("iMessage's bridge goes on from AMC's cursor, which is never moved back, and is given the replies", async () => {
  assert.deepEqual((await hold("imessage")).cursors, { "chat.db": '{"rowid":77}' });
  await bridge("imessage", "messages", { cursor: "chat.db", position: '{"rowid":90}' });
  await succeeds(gateway, ["import", "--amc"], { AMC_DB_PATH: `${place}/state.db` });
  assert.deepEqual((await hold("imessage")).cursors, { "chat.db": '{"rowid":90}' });

  const sending = reader("one").send({ channel_id: PHONE, text: "still here" });
  const task = await until("the post", async () => (await bridge("imessage", "collect")).tasks[0]);
  assert.deepEqual([task.address, task.post.text], [PHONE, "still here"]);
  await bridge("imessage", "report", { delivery: task.delivery, attempt: task.attempt, pauseMs: 0 });
  expect(200, await sending);
});

test("a channel that AMC names by its chat's GUID takes a send", async () => {
  const channel_id = "iMessage;-;x@example.com";
  const other = folder();
  install(other, { messages: [texted(200, "by GUID", 11, { channel_id, sender_id: "x@example.com" })] }).close();
  await succeeds(gateway, ["import", "--amc", other]);
  await hold("imessage");

  const sending = reader("one").send({ channel_id, text: "found" });
  const collect = async () => (await bridge("imessage", "collect")).tasks[0];
  const task = await until("the post", collect, 15);
  assert.deepEqual([task.address, task.post.text], ["x@example.com", "found"]);
  await bridge("imessage", "report", { delivery: task.delivery, attempt: task.attempt, pauseMs: 0 });
  expect(200, await sending);
});

test("an older AMC that is still running is found in its usual place, and its .env names the attachments", async (t) => {
  const HOME = folder({ ".config/messaging-agent/.env": "AMC_ATTACHMENT_DIR=~/files\n", [`files/${att(9)}`]: "file" });
  const attachments_json = JSON.stringify([{ id: att(9), mime: "text/plain", size_bytes: 4 }]);
  const running = install(path.join(HOME, USUAL), {
    messages: [texted(8, "old", 11), texted(9, "old reply", 12, { ...outbound, attachments_json })],
    connector_state: [{ source: "imessage", cursor: msg(9) }],
  });
  t.after(() => running.close());
  const fresh = await Gateway.start({ t });
  const inTheWay = { config: { secret: "secret", bot: "bot://default" } };
  expect(200, await fresh.call("PUT", "/admin/connectors/imessage", inTheWay));
  await fails(fresh, ["import", "--amc"], /has another adapter/, { HOME });
  await fresh.call("DELETE", "/admin/connectors/imessage");

  assert.match(await succeeds(fresh, ["import", "--amc"], { HOME }), /Imported 2 messages and 1 attachments/);
  assert.equal((await fresh.get(`/admin/messages/${msg(9)}`)).disposition, "accepted");
  assert.deepEqual((await hold("imessage", fresh)).cursors, { "chat.db": '{"rowid":8}' });
});

test("a place without AMC's database is refused, by name", async () => {
  await fails(gateway, ["import", "--amc"], /no database at .*messaging-agent\/state\.db/);
  await fails(gateway, ["import", "--amc", folder({ "state.db": "text ".repeat(200) })], /as AMC's database/);
});
