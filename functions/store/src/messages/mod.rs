//! How a call is kept in a message's row, and read back byte for byte.

mod insert;

use base64::prelude::*;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::HasStore;
use crate::params;
use crate::sql::json_column;
use hookwake_core::event::{CallHead, Fields};
use hookwake_core::ids::{ConnectorId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context, Timestamp, limits};

pub use insert::NewMessage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Inbound,
    Outbound,
}

/// What became of a message. Only an accepted one is in the inbox and starts runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disposition {
    Accepted,
    /// It starts nothing, and its `reason` says why.
    Skipped,
    /// Its sender is a person who is not on the allowlist.
    Quarantined,
    /// It is mail to a wallet.
    Mailed,
    /// It is a reply that its platform did not take.
    Unsent,
    /// The sweep has deleted its content, and keeps the row for its dedupe key.
    Hollowed,
}

/// SQL for a new message's `seq`, which is also its time in the inbox: `:now`, or one millisecond
/// after the last. So no two tie and none lands behind a reader, whatever the hosts' clocks say.
pub const NEXT_SEQ: &str = "max(CAST(:now AS INTEGER), coalesce((SELECT max(seq) FROM messages), 0) + 1)";

/// SQL for a new message's `dated_at`. It is NULL unless the sequence is over an hour ahead of `:now`, which only a
/// clock that was wrong can cause. The sequence cannot go back, so the message then needs a date of its own.
pub const NEXT_DATE: &str = "(
    SELECT CASE WHEN newest.dated_at BETWEEN :now AND :now + 3600000 THEN newest.dated_at + 1 ELSE :now END
    FROM messages AS newest WHERE newest.seq = (SELECT max(seq) FROM messages) AND newest.seq > :now + 3600000
)";

/// SQL for the time at which a message entered the inbox.
pub const DATE: &str = "coalesce(dated_at, seq)";

/// SQL for a condition on a message whose `seq` is after `:since`: that it did come after it. Where the sequence is
/// ahead, that depends on what `:since` is: a place in the sequence, as an earlier page gave it, or a caller's own time.
pub const IS_DATED_SINCE: &str = "(
    dated_at IS NULL OR dated_at > :since OR :since > :now
    OR EXISTS (SELECT 1 FROM messages AS cursor WHERE cursor.seq = :since)
)";

/// Where a message's body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BodyStorage {
    Text,
    Base64,
    Blob,
}

impl BodyStorage {
    /// The blobs that [`stow_body`] has staged for the message `id`.
    pub fn blob_keys(self, id: &MessageId) -> Vec<String> {
        Vec::from_iter((self == Self::Blob).then(|| id.to_string()))
    }
}

/// Puts a large body in its blob, which must precede the row; returns the row's two columns.
pub async fn stow_body(
    cx: &Context,
    id: &MessageId,
    body: &Bytes,
) -> Result<(BodyStorage, Option<String>), StoreError> {
    if body.len() > limits::INLINE_BODY_BYTES {
        crate::staging::put(cx, vec![(id.to_string(), body.clone())]).await?;
        let start = String::from_utf8_lossy(body.get(..limits::LISTED_TEXT_BYTES).unwrap_or_default());
        return Ok((BodyStorage::Blob, Some(start.trim_matches(['\u{feff}', '\u{fffd}']).replace('\0', ""))));
    }
    Ok(match str::from_utf8(body) {
        // SQLite's tools and text functions stop at a NUL.
        Ok(text) if !text.contains('\0') => (BodyStorage::Text, Some(text.to_owned())),
        _ => (BodyStorage::Base64, Some(BASE64_STANDARD.encode(body))),
    })
}

/// A call as its row has it.
#[derive(Debug, Deserialize)]
pub struct StoredCall {
    pub message: MessageId,
    pub received_at: Timestamp,
    pub body_storage: BodyStorage,
    pub body_size: usize,
    pub connector: ConnectorId,
    method: String,
    #[serde(deserialize_with = "json_column")]
    headers: Fields,
    #[serde(deserialize_with = "json_column")]
    query: Fields,
    body: Option<String>,
}

impl StoredCall {
    /// What a query selects from `messages` to decode one.
    pub const COLUMNS: &str =
        "messages.id AS message, received_at, body_storage, body_size, connector, method, headers, query, body";

    pub async fn find(cx: &Context, id: &MessageId) -> Result<Option<Self>, StoreError> {
        let find = params!(id = id).bind(&format!("SELECT {} FROM messages WHERE id = :id", Self::COLUMNS));
        cx.store().read(find).await?.first()
    }

    pub fn body_unavailable() -> ApiError {
        ApiError::unavailable(
            "BODY_UNAVAILABLE",
            "the body is not in the blob store, or has not reached this location yet",
            10,
        )
    }

    /// The call with the bytes that were sent, or `None` while its blob cannot be seen from here.
    pub async fn open(self, cx: &Context) -> Result<Option<(CallHead, Bytes)>, StoreError> {
        cx.offload_if_large(self.body_size).await;
        let inline = self.body.unwrap_or_default();
        let body = match self.body_storage {
            BodyStorage::Text => Some(inline.into()),
            BodyStorage::Base64 => Some(BASE64_STANDARD.decode(inline).map_err(StoreError::failed)?.into()),
            BodyStorage::Blob => cx.blobs().get(self.message.as_str()).await?,
        };
        let head =
            CallHead { connector: self.connector, method: self.method, headers: self.headers, query: self.query };
        Ok(body.map(|body| (head, body)))
    }
}
