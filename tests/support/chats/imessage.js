// A stand-in for Messages on a Mac: its database, its attachments and `osascript`.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { folder, lines, until } from "../system.js";

const APPLE_EPOCH = Date.UTC(2001, 0, 1);
const STYLE = { group: 43, direct: 45 };

const typed = (type, names) => names.split(/\s+/).map((name) => `${name} ${type}`);
const counters = (names) => typed("INTEGER DEFAULT 0", names);
const ROWID = "ROWID INTEGER PRIMARY KEY AUTOINCREMENT";
const GUID = "guid TEXT UNIQUE NOT NULL";

const TABLES = {
  message: [
    ROWID,
    GUID,
    ...typed(
      "TEXT",
      `text service_center subject country service account account_guid cache_roomnames group_title
       associated_message_guid balloon_bundle_id expressive_send_style_id ck_record_id ck_record_change_tag
       destination_caller_id reply_to_guid thread_originator_guid thread_originator_part syndication_ranges
       synced_syndication_ranges bia_reference_id fallback_hash`,
    ),
    ...typed("BLOB", "attributedBody payload_data message_summary_info"),
    ...typed(
      "INTEGER",
      "date date_read date_delivered date_played time_expressive_send_played sort_id date_retracted date_edited part_count",
    ),
    ...counters(
      `replace handle_id version type error is_delivered is_finished is_emote is_from_me is_empty is_delayed
       is_auto_reply is_prepared is_read is_system_message is_sent has_dd_results is_service_message is_forward
       was_downgraded is_archive cache_has_attachments was_data_detected was_deduplicated is_audio_message is_played
       item_type other_handle group_action_type share_status share_direction is_expirable expire_state
       message_action_type message_source associated_message_type associated_message_range_location
       associated_message_range_length ck_sync_state is_corrupt is_spam has_unseen_mention was_delivered_quietly
       did_notify_recipient was_detonated is_stewie is_sos is_critical is_kt_verified`,
    ),
  ],
  handle: [
    ROWID,
    ...typed("TEXT NOT NULL", "id service"),
    ...typed("TEXT", "country uncanonicalized_id person_centric_id"),
    "UNIQUE (id, service)",
  ],
  chat: [
    ROWID,
    GUID,
    ...typed("INTEGER", "style state successful_query"),
    "properties BLOB",
    ...typed(
      "TEXT",
      `account_id chat_identifier service_name room_name account_login last_addressed_handle display_name group_id
       engram_id server_change_token original_group_id cloudkit_record_id last_addressed_sim_id`,
    ),
    ...counters("is_archived is_filtered ck_sync_state last_read_message_timestamp is_blackholed is_recovered"),
  ],
  attachment: [
    ROWID,
    GUID,
    ...typed("TEXT", "filename uti mime_type transfer_name"),
    ...typed("BLOB", "user_info sticker_user_info attribution_info"),
    ...counters("created_date start_date transfer_state is_outgoing total_bytes is_sticker hide_attachment"),
  ],
  chat_message_join: [
    ...typed("INTEGER", "chat_id message_id"),
    ...counters("message_date"),
    "PRIMARY KEY (chat_id, message_id)",
  ],
  chat_handle_join: [...typed("INTEGER", "chat_id handle_id"), "UNIQUE (chat_id, handle_id)"],
  message_attachment_join: [...typed("INTEGER", "message_id attachment_id"), "UNIQUE (message_id, attachment_id)"],
};

const OSASCRIPT = `#!${process.execPath}
const fs = require("node:fs");
const [script, argv] = [fs.readFileSync(0, "utf8"), process.argv.slice(2)];
if (fs.existsSync(__filename + ".error")) {
  console.error("0:0: execution error: " + fs.readFileSync(__filename + ".error"));
  process.exit(1);
}
const file = argv[3] && fs.readFileSync(argv[3], "base64");
fs.appendFileSync(__filename + ".calls", JSON.stringify({ script, argv, file }) + "\\n");
`;

function typedInteger(value) {
  if (value < 0x80) return Buffer.from([value]);
  const [tag, width] = value < 0x8000 ? [0x81, 2] : [0x82, 4];
  const bytes = Buffer.alloc(1 + width, tag);
  bytes.writeUIntLE(value, 1, width);
  return bytes;
}

/** `text` as an archived NSAttributedString with one run of attributes. */
function typedStream(text) {
  const raw = (bytes) => Buffer.from(bytes, "latin1");
  return Buffer.concat([
    raw("\x04\x0bstreamtyped\x81\xe8\x03\x84\x01@\x84\x84\x84\x12NSAttributedString\x00\x84\x84\x08NSObject\x00\x85"),
    raw("\x92\x84\x84\x84\x08NSString\x01\x94\x84\x01+"),
    typedInteger(Buffer.byteLength(text)),
    Buffer.from(text),
    raw("\x86\x84\x02iI\x01"),
    typedInteger(text.length),
    raw("\x92\x84\x84\x84\x0cNSDictionary\x00\x94\x84\x01i\x01\x92\x84\x96\x96\x1d__kIMMessagePartAttributeName\x86"),
    raw("\x92\x84\x84\x84\x08NSNumber\x00\x84\x84\x07NSValue\x00\x94\x84\x01*\x84\x99\x99\x00\x86\x86\x86"),
  ]);
}

export class Messages {
  adapter = "imessage";
  /** A runner that has this as its HOME finds the database and the attachments where a Mac has them. */
  home = folder({ osascript: OSASCRIPT });
  folder = path.join(this.home, "Library/Messages");
  database = path.join(this.folder, "chat.db");
  bridge = { database: this.database, osascript: path.join(this.home, "osascript") };
  #db;

  /** With `isClosed`, there is no database until `open` is called. */
  static start(t, { isClosed, ...bridge } = {}) {
    const messages = new this();
    Object.assign(messages.bridge, bridge);
    if (!isClosed) messages.open();
    t.after(() => messages.#db?.close());
    return messages;
  }

  open() {
    fs.mkdirSync(path.join(this.folder, "Attachments"), { recursive: true });
    const draft = new DatabaseSync(`${this.database}.new`);
    for (const [name, columns] of Object.entries(TABLES)) draft.exec(`CREATE TABLE ${name} (${columns.join(", ")})`);
    draft.exec("PRAGMA journal_mode = WAL");
    draft.close();
    fs.renameSync(`${this.database}.new`, this.database);
    this.#db = new DatabaseSync(this.database, { timeout: 5000 });
    // What is new stays in the log, where only a reader that follows it looks.
    this.#db.exec("PRAGMA wal_autocheckpoint = 0; SELECT count(*) FROM message");
  }

  /** A file to attach. Without `bytes` it is not on the disk. */
  file(name, bytes) {
    const place = `Library/Messages/Attachments/0a/10/${randomUUID()}/${name}`;
    fs.mkdirSync(path.dirname(path.join(this.home, place)), { recursive: true });
    if (bytes) fs.writeFileSync(path.join(this.home, place), bytes);
    const kind = { uti: "public.png", mime_type: "image/png" };
    return { filename: `~/${place}`, transfer_name: name, transfer_state: 5, total_bytes: bytes?.length ?? 1, ...kind };
  }

  /** Adds a row. As on a recent macOS, its text is only in `attributedBody`, unless `columns` has a `text`. */
  say(handle, text, { service = "iMessage", isGroup, files = [], at = Date.now(), ...columns } = {}) {
    const date = BigInt(at - APPLE_EPOCH) * 1_000_000n;
    const chat = isGroup
      ? { guid: `${service};+;chat1`, chat_identifier: "chat1", style: STYLE.group }
      : { guid: `${service};-;${handle}`, chat_identifier: handle, style: STYLE.direct };
    this.#db.exec("BEGIN IMMEDIATE");
    const handle_id = this.#row("handle", { id: handle, service });
    const chat_id = this.#row("chat", { ...chat, service_name: service });
    const message_id = this.#row("message", {
      guid: randomUUID().toUpperCase(),
      attributedBody: typedStream("\ufffc".repeat(files.length) + text),
      handle_id,
      service,
      date,
      is_finished: 1,
      cache_has_attachments: Number(files.length > 0),
      ...columns,
    });
    this.#row("chat_handle_join", { chat_id, handle_id });
    this.#row("chat_message_join", { chat_id, message_id, message_date: date });
    for (const file of files) {
      const attachment_id = this.#row("attachment", { guid: randomUUID().toUpperCase(), ...file });
      this.#row("message_attachment_join", { message_id, attachment_id });
    }
    this.#db.exec("COMMIT");
  }

  /** While `error` is set, `osascript` fails with it. */
  refuse(error) {
    const file = `${this.bridge.osascript}.error`;
    if (error) fs.writeFileSync(file, error);
    else fs.rmSync(file);
  }

  get posts() {
    return lines(`${this.bridge.osascript}.calls`).map((line) => {
      const { script, argv, file } = JSON.parse(line);
      return { script, argv, chat: argv[1], text: argv[2], file: file && Buffer.from(file, "base64") };
    });
  }

  /** The calls of `osascript` for the chat with `handle`, once there are `count`. */
  posted(count, handle) {
    const found = () => this.posts.filter(({ chat }) => chat.endsWith(`;${handle}`));
    const what = () => `post ${count} after ${JSON.stringify(found().map(({ argv }) => argv)).slice(0, 1000)}`;
    return until(what, () => found().length >= count && found());
  }

  /** The ROWID of the row with these values, which is added if there is none. */
  #row(table, row) {
    const [names, values] = [Object.keys(row), Object.values(row)];
    const same = names.map((name) => `${name} IS ?`).join(" AND ");
    const found = this.#db.prepare(`SELECT ROWID AS id FROM ${table} WHERE ${same}`).get(...values);
    const insert = `INSERT INTO ${table} (${names}) VALUES (${names.map(() => "?")})`;
    return found?.id ?? this.#db.prepare(insert).run(...values).lastInsertRowid;
  }
}
