//! What an AMC install has stored. Nothing of it is changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use hookwake_core::Timestamp;
use hookwake_core::ids::{AttachmentId, MessageId};
use hookwake_files as files;
use hookwake_upkeep::amc::{Attachment, Fate, Message, Platform};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use url::Url;

use super::Variables;

const DATA: &str = "~/Library/Application Support/messaging-agent";
const DATABASE: &str = "state.db";
const ATTACHMENTS: &str = "attachments";

/// This selects `messages.*`, since `delivery_status` came with AMC's second migration. Its times do not sort as text,
/// because only some have a fraction.
const MESSAGES: &str = "
    SELECT messages.*, display_name, person_id FROM messages LEFT JOIN senders USING (source, sender_id)
    ORDER BY julianday(message_ts), messages.rowid";

pub(crate) struct Store {
    pub(crate) database: PathBuf,
    /// Oldest first.
    pub(crate) messages: Vec<Message>,
    /// What each agent has read.
    pub(crate) marks: BTreeMap<String, Vec<MessageId>>,
    pub(crate) imessage_rowid: Option<i64>,
    /// Where attachments may be, under their ids.
    folders: Vec<PathBuf>,
    recorded_paths: BTreeMap<AttachmentId, PathBuf>,
}

/// An attachment, as a row of that table or a message's own list has it.
#[derive(Deserialize)]
struct Listed {
    id: AttachmentId,
    mime: Option<String>,
    size_bytes: Option<usize>,
}

impl Store {
    /// `given` is the database or its folder.
    pub(crate) fn read(amc: &Variables, given: Option<PathBuf>) -> Result<Self> {
        let usual = files::expand_home(DATA.as_ref());
        let place = given.or(amc.path("AMC_DB_PATH")?).unwrap_or_else(|| usual.join(DATABASE));
        let database = std::path::absolute(if place.is_dir() { place.join(DATABASE) } else { place })?;
        ensure!(database.is_file(), "AMC has no database at {}: name it, or set AMC_DB_PATH", database.display());
        let folders = amc.path("AMC_ATTACHMENT_DIR")?.into_iter();
        let folders = folders.chain([database.with_file_name(ATTACHMENTS), usual.join(ATTACHMENTS)]).collect();
        let read = || {
            let mut connection = open(&database)?;
            let snapshot = connection.transaction()?;
            let messages = messages(&snapshot)?;
            anyhow::Ok(Self {
                database: database.clone(),
                imessage_rowid: imessage_rowid(&snapshot, &messages)?,
                marks: marks(&snapshot)?,
                recorded_paths: recorded_paths(&snapshot)?,
                messages,
                folders,
            })
        };
        read().with_context(|| format!("cannot read {} as AMC's database", database.display()))
    }

    /// AMC often records no path for a file that it has.
    pub(crate) fn file_of(&self, id: &AttachmentId) -> Option<PathBuf> {
        let by_id = self.folders.iter().map(|folder| folder.join(id.as_str()));
        self.recorded_paths.get(id).cloned().into_iter().chain(by_id).find(|path| path.is_file())
    }
}

/// Even a read-only connection creates the WAL's files, and leaves them. If there are none, nobody is writing, so
/// SQLite is told to create none.
fn open(database: &Path) -> Result<Connection> {
    let database = database.canonicalize()?;
    let mut wal = database.clone().into_os_string();
    wal.push("-wal");
    let mut uri = Url::from_file_path(&database).ok().context("its path cannot be made a URI")?;
    uri.set_query((!Path::new(&wal).exists()).then_some("immutable=1"));
    Ok(Connection::open_with_flags(uri.as_str(), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?)
}

fn messages(database: &Connection) -> Result<Vec<Message>> {
    let (mut query, mut messages) = (database.prepare(MESSAGES)?, Vec::new());
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let id: String = row.get("id")?;
        messages.push(message(database, row).with_context(|| format!("the message {id:?}"))?);
    }
    Ok(messages)
}

fn message(database: &Connection, row: &Row<'_>) -> Result<Message> {
    let text = |column| row.get::<_, Option<String>>(column).ok().flatten();
    let time = |column| Timestamp::parse(&text(column)?);
    let id: MessageId = parsed(row, "id")?;
    let fate = match (text("direction").as_deref(), text("allowlist_status").as_deref()) {
        (Some("outbound"), _) if text("delivery_status").is_none_or(|status| status == "sent") => Fate::Sent,
        (Some("outbound"), _) => Fate::Unsent,
        (_, Some("allowed")) => Fate::Received,
        _ => Fate::Quarantined,
    };
    let sent_at = time("message_ts").or(time("created_at")).context("it has no time")?;
    let raw = text("raw_json").and_then(|raw| RawValue::from_string(raw).ok()).filter(|raw| raw.get().starts_with('{'));
    Ok(Message {
        platform: parsed(row, "source")?,
        channel: parsed(row, "channel_id")?,
        channel_type: parsed(row, "channel_type")?,
        fate,
        time: sent_at,
        received_at: time("created_at").unwrap_or(sent_at),
        sender: row.get("sender_id")?,
        sender_name: text("display_name"),
        person: text("person_id"),
        reply_to: text("reply_to").and_then(|id| id.parse().ok()),
        text: row.get::<_, Option<String>>("text")?.unwrap_or_default(),
        attachments: attachments(database, &id, text("attachments_json"))?,
        raw: raw.map_or_else(|| RawValue::from_string("{}".to_owned()), Ok)?,
        id,
    })
}

fn parsed<T: DeserializeOwned>(row: &Row<'_>, column: &'static str) -> Result<T> {
    serde_json::from_value(row.get::<_, String>(column)?.into()).context(column)
}

/// A message's own list gives the order of its attachments, and includes those that an earlier message had too.
fn attachments(database: &Connection, message: &MessageId, own_list: Option<String>) -> Result<Vec<Attachment>> {
    let mut described: Vec<Value> = own_list.and_then(|list| serde_json::from_str(&list).ok()).unwrap_or_default();
    let mut query =
        database.prepare_cached("SELECT id, mime, size_bytes FROM attachments WHERE message_id = ?1 ORDER BY rowid")?;
    let mut rows = query.query([message.as_str()])?;
    while let Some(row) = rows.next()? {
        let (id, mime, size): (String, Option<String>, Option<i64>) = row.try_into()?;
        described.push(json!({ "id": id, "mime": mime, "size_bytes": size }));
    }
    let mut attachments: Vec<Attachment> = Vec::new();
    for description in described {
        match serde_json::from_value(description) {
            Ok(Listed { id, .. }) if attachments.iter().any(|known| known.id == id) => {}
            Ok(Listed { id, mime, size_bytes }) => {
                attachments.push(Attachment { id, mime, size: size_bytes.unwrap_or(0) })
            }
            Err(error) => tracing::warn!("an attachment of {message} is left out: {error}"),
        }
    }
    Ok(attachments)
}

fn recorded_paths(database: &Connection) -> Result<BTreeMap<AttachmentId, PathBuf>> {
    let paths = pairs(database, "SELECT id, bytes_path FROM attachments WHERE bytes_path IS NOT NULL")?;
    Ok(paths.into_iter().filter_map(|(id, path)| Some((id.parse().ok()?, path.into()))).collect())
}

fn marks(database: &Connection) -> Result<BTreeMap<String, Vec<MessageId>>> {
    let mut marks: BTreeMap<String, Vec<MessageId>> = BTreeMap::new();
    for (agent, message) in pairs(database, "SELECT agent_id, message_id FROM message_reads ORDER BY message_id")? {
        marks.entry(agent).or_default().extend(message.parse().ok());
    }
    Ok(marks)
}

fn pairs(database: &Connection, query: &str) -> rusqlite::Result<Vec<(String, String)>> {
    database.prepare(query)?.query_map([], |row| row.try_into())?.collect()
}

/// A send can overwrite AMC's cursor with something else. The last message that AMC read is then used instead.
fn imessage_rowid(database: &Connection, messages: &[Message]) -> Result<Option<i64>> {
    let cursor = "SELECT CAST(cursor AS TEXT) FROM connector_state WHERE source = 'imessage'";
    let cursor: Option<String> = database.query_row(cursor, [], |row| row.get(0)).optional()?;
    let rowid_of = |message: &Message| serde_json::from_str::<Value>(message.raw.get()).ok()?.get("rowid")?.as_i64();
    let last_read =
        || messages.iter().filter(|message| message.platform == Platform::Imessage).filter_map(rowid_of).max();
    Ok(cursor.and_then(|cursor| cursor.trim().parse().ok()).or_else(last_read))
}
