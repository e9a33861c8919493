//! Messages' `chat.db`, read-only.

use std::path::PathBuf;

use anyhow::Result;
use hookwake_core::Timestamp;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::{normal_handle, typedstream, unix_time};

pub(super) const PAGE: usize = 100;
/// Stands in a text for each of its files.
const OBJECT_MARK: char = '\u{fffc}';

/// `message.*`, since older systems lack some of its columns.
const ROWS: &str = "
    SELECT message.ROWID AS row_id, message.*, handle.id AS handle,
           (SELECT style FROM chat_message_join JOIN chat ON chat.ROWID = chat_id WHERE message_id = message.ROWID) AS chat_style
    FROM message LEFT JOIN handle ON handle.ROWID = handle_id WHERE message.ROWID > ?1 ORDER BY message.ROWID LIMIT ?2";
const ATTACHMENTS: &str = "
    SELECT attachment.* FROM message_attachment_join JOIN attachment ON attachment.ROWID = attachment_id
    WHERE message_id = ?1 ORDER BY attachment.ROWID";

#[derive(Clone)]
pub(super) struct Database(pub(super) PathBuf);

/// Also the cursor's format, which later versions must read. Another Mac numbers the same rows otherwise.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) rowid: i64,
    pub(super) guid: Option<String>,
    date: Option<i64>,
}

pub(super) struct Row {
    pub(super) position: Position,
    pub(super) sent_at: Timestamp,
    /// It is somebody's message, and not ours, a reaction or a notice.
    pub(super) is_said_to_us: bool,
    pub(super) handle: Option<String>,
    pub(super) service: Option<String>,
    pub(super) chat_style: Option<i64>,
    pub(super) text: String,
    pub(super) parent: Option<String>,
    pub(super) has_attachments: bool,
    pub(super) attachments: Vec<Attachment>,
}

pub(super) struct Attachment {
    pub(super) path: Option<PathBuf>,
    pub(super) name: Option<String>,
    pub(super) mime: Option<String>,
}

impl Database {
    /// Where reading starts, and the rows from there: after `rowid`, else after `stored`, else after all that is there.
    pub(super) async fn read(&self, rowid: Option<i64>, stored: Option<Position>) -> Result<(Position, Vec<Row>)> {
        self.with(move |database| {
            let start = match (rowid, stored) {
                (Some(rowid), _) => Position { rowid, ..Position::default() },
                (None, Some(stored)) => find(database, stored)?,
                (None, None) => {
                    let last = "SELECT ROWID AS row_id, guid, date FROM message ORDER BY ROWID DESC LIMIT 1";
                    database.query_row(last, [], position).optional()?.unwrap_or_default()
                }
            };
            let mut rows = database.prepare(ROWS)?;
            let rows = rows.query_map((start.rowid, PAGE as i64), |row| read_row(database, row))?;
            Ok((start, rows.collect::<Result<_, _>>()?))
        })
        .await
    }

    /// The GUID of the direct chat with a handle, iMessage before SMS.
    pub(super) async fn chat_with(&self, handle: String) -> Result<Option<String>> {
        self.with(move |database| {
            let mut chats =
                database.prepare("SELECT guid FROM chat WHERE style = 45 ORDER BY guid LIKE 'SMS;%', ROWID DESC")?;
            let mut guids = chats.query_map([], |row| row.get::<_, String>(0))?.flatten();
            Ok(guids.find(|guid| guid.rsplit(';').next().is_some_and(|other| normal_handle(other) == handle)))
        })
        .await
    }

    /// It is opened anew each time, so that access which was granted meanwhile counts.
    async fn with<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.0.clone();
        let open_and_read =
            move || read(&*Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?.transaction()?);
        Ok(tokio::task::spawn_blocking(open_and_read).await??)
    }
}

/// By its GUID; if that message was deleted, by its date.
fn find(database: &Connection, stored: Position) -> rusqlite::Result<Position> {
    let find = "SELECT coalesce(
        (SELECT ROWID FROM message WHERE guid = ?1),
        CASE WHEN ?2 IS NOT NULL THEN (SELECT coalesce(max(ROWID), 0) FROM message WHERE date <= ?2) END, ?3)";
    let rowid = database.query_row(find, (&stored.guid, stored.date, stored.rowid), |row| row.get(0))?;
    Ok(Position { rowid, ..stored })
}

fn position(row: &rusqlite::Row<'_>) -> rusqlite::Result<Position> {
    Ok(Position { rowid: row.get("row_id")?, guid: row.get("guid").ok(), date: row.get("date").ok() })
}

/// A value of an odd type counts as missing, so that no row can stop the reading.
fn read_row(database: &Connection, row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    let position = position(row)?;
    let is_set = |column| row.get::<_, i64>(column).is_ok_and(|value| value != 0);
    let text = row.get::<_, String>("text").ok().filter(|text| !text.is_empty());
    let text = text.or_else(|| typedstream::text(&row.get::<_, Vec<u8>>("attributedBody").ok()?));
    let mut files = database.prepare_cached(ATTACHMENTS)?;
    let files = files.query_map([position.rowid], |file| {
        let path = file.get::<_, String>("filename").ok().map(Into::into);
        Ok(Attachment { path, name: file.get("transfer_name").ok(), mime: file.get("mime_type").ok() })
    })?;
    Ok(Row {
        sent_at: unix_time(position.date.unwrap_or(0)),
        is_said_to_us: !["is_from_me", "associated_message_type", "item_type"].into_iter().any(is_set),
        handle: row.get::<_, String>("handle").ok().map(|handle| normal_handle(&handle)),
        service: row.get("service").ok(),
        chat_style: row.get("chat_style").ok(),
        text: text.unwrap_or_default().replace(OBJECT_MARK, ""),
        parent: row.get("thread_originator_guid").ok(),
        has_attachments: is_set("cache_has_attachments"),
        attachments: files.collect::<Result<_, _>>()?,
        position,
    })
}
