//! Adding the messages of an AMC install under their own past times, beside the messages that the store has.

use hookwake_core::ids::{AttachmentId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{Context, Timestamp, random_bytes};
use serde_json::Value;

use crate::attachments::{File, pieces};
use crate::messages::{NewMessage, ranges};
use crate::{Batch, HasStore, params, staging};

/// SQL for `:time`, or else the first millisecond after it that no message has.
const FREE_SEQ: &str = "CASE WHEN NOT EXISTS (SELECT 1 FROM messages WHERE seq = :time) THEN :time ELSE (
    SELECT seq + 1 FROM messages AS taken
    WHERE seq >= :time AND NOT EXISTS (SELECT 1 FROM messages WHERE seq = taken.seq + 1) ORDER BY seq LIMIT 1
) END";

/// Creates a connector for each platform that has none, and sets iMessage's cursor unless it has one.
///
/// If a connector has a platform's name and another adapter, this changes nothing and returns that connector's id.
pub async fn create_connectors(
    cx: &Context,
    platforms: &[&str],
    imessage_position: Option<Value>,
) -> Result<Option<String>, StoreError> {
    let params = params!(platforms = platforms, position = imessage_position, now = cx.now());
    let conflicting =
        "SELECT id FROM connectors WHERE id IN (SELECT value FROM json_each(:platforms)) AND adapter != id";
    // Both are in one batch, since a bridge that finds a connector without a cursor starts at the end of chat.db.
    let statements = [
        format!(
            "INSERT OR IGNORE INTO connectors (id, adapter, owner, updated_at, secrets, config)
             SELECT value, value, 'host', :now, '{{}}', '{{}}' FROM json_each(:platforms) WHERE NOT EXISTS ({conflicting})"
        ),
        format!(
            "INSERT OR IGNORE INTO bridge_cursors (connector, name, position)
             SELECT 'imessage', 'chat.db', :position WHERE :position IS NOT NULL AND NOT EXISTS ({conflicting})"
        ),
    ];
    let mut batch = cx.store().batch();
    batch.extend(statements.map(|sql| params.bind(&sql)));
    let conflicting = batch.query(params.bind(conflicting), Rows::value);
    batch.commit().await?.take(conflicting)
}

/// Messages that are stored in one batch.
pub struct MessageBatch<'a> {
    batch: Batch<'a>,
    ids: Vec<MessageId>,
    /// The `amc_batch` of the rows that this batch adds, which tells them from rows that were there.
    mark: String,
}

pub struct Imported {
    /// How many of the messages were new.
    pub added: usize,
    /// The attachments that the messages list, and whose bytes the store lacks.
    pub missing: Vec<AttachmentId>,
}

impl<'a> MessageBatch<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { batch: cx.store().batch(), ids: Vec::new(), mark: hex::encode(random_bytes::<8>()) }
    }

    /// Places `message` at `time` in the inbox. It is skipped if a stored message has its id or its dedupe key.
    pub fn add(&mut self, message: NewMessage<'_>, time: Timestamp) {
        let message = NewMessage { amc_batch: Some(&self.mark), ..message };
        let insert = message.insert(&[("seq", FREE_SEQ), ("dated_at", "NULL")], "1", params!(time = time));
        staging::adopt(&mut self.batch, &message.body_storage.blob_keys(message.id), vec![insert]);
        self.ids.push(message.id.clone());
    }

    pub async fn commit(self) -> Result<Imported, StoreError> {
        let Self { mut batch, ids, mark } = self;
        let params = params!(ids = ids, mark = mark);
        let given = "json_each(:ids) AS given CROSS JOIN messages ON messages.id = given.value";
        let added = format!("SELECT seq FROM {given} WHERE amc_batch = :mark");
        let listed = format!("{given} CROSS JOIN json_each(messages.attachments) AS file WHERE amc_batch IS NOT NULL");
        ranges::leave_unread(&mut batch, &params, &added);
        batch.push(params.bind(&format!(
            "INSERT OR IGNORE INTO attachment_channels SELECT file.value ->> 'id', channel FROM {listed}"
        )));
        let added = batch.query(params.bind(&format!("SELECT count(*) FROM ({added})")), Rows::value);
        let missing = params.bind(&format!(
            "SELECT DISTINCT file.value ->> 'id' AS id FROM {listed}
             AND NOT EXISTS (SELECT 1 FROM attachments AS kept WHERE kept.id = file.value ->> 'id')"
        ));
        let missing = batch.query(missing, Rows::column);
        let mut results = batch.commit().await?;
        Ok(Imported { added: results.take(added)?.unwrap_or(0), missing: results.take(missing)? })
    }
}

/// Records a file whose pieces have been staged. It never expires.
pub async fn insert_attachment(cx: &Context, file: &File) -> Result<(), StoreError> {
    let insert = params!(file = file, now = cx.now()).bind(
        "INSERT OR IGNORE INTO attachments (id, mime, size_bytes, created_at, is_from_amc)
         VALUES (:file ->> 'id', :file ->> 'mime', :file ->> 'size_bytes', :now, 1)",
    );
    let mut batch = cx.store().batch();
    staging::adopt(&mut batch, &pieces::keys(&file.id, file.size_bytes), vec![insert]);
    batch.commit().await.map(drop)
}
