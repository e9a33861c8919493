//! A file that its message lists before its bytes have been copied from a chat platform.

use bytes::Bytes;
use hookwake_core::ids::{AttachmentId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::text::head;
use hookwake_core::{Context, Timestamp};
use hookwake_store::messages::NEXT_SEQ;
use hookwake_store::{params, staging};

use crate::upload::{LONGEST_LABEL, UNKNOWN_TYPE};
use crate::{File, pieces};

/// SQL for the JSON path of the file `:id` in its message's list.
const PATH: &str = "(SELECT fullkey FROM json_each(attachments) WHERE value ->> 'id' = :id)";

impl File {
    /// As the platform describes it.
    pub fn expected(now: Timestamp, mime: Option<String>, size_bytes: usize) -> Self {
        Self::described(AttachmentId::generate(now), mime, size_bytes)
    }

    /// The type goes into a header, so an odd one is not taken.
    pub fn described(id: AttachmentId, mime: Option<String>, size_bytes: usize) -> Self {
        let is_plain = |mime: &String| {
            mime.contains('/') && mime.len() <= LONGEST_LABEL && mime.chars().all(|c| c.is_ascii_graphic() || c == ' ')
        };
        let mime = mime.filter(is_plain).unwrap_or_else(|| UNKNOWN_TYPE.to_owned());
        Self { id, mime, size_bytes }
    }
}

/// Puts the bytes away, and returns the statements that make them an attachment.
pub async fn keep(
    cx: &Context,
    message: &MessageId,
    id: &AttachmentId,
    name: Option<&str>,
    bytes: Bytes,
) -> Result<Vec<Statement>, StoreError> {
    let keys = pieces::keys(id, bytes.len());
    let blobs = keys.iter().cloned().zip(bytes.chunks(pieces::BYTES).map(|piece| bytes.slice_ref(piece)));
    staging::put(cx, Vec::from_iter(blobs)).await?;
    let name = name.map(|name| head(name, LONGEST_LABEL));
    let params = params!(message = message, id = id, name = name, size = bytes.len(), now = cx.now());
    let is_listed = format!("messages.id = :message AND {PATH} IS NOT NULL");
    let storing = vec![
        params.bind(&format!(
            "INSERT OR IGNORE INTO attachments (id, mime, size_bytes, name, created_at)
             SELECT :id, attachments ->> ({PATH} || '.mime'), :size, :name, {NEXT_SEQ} FROM messages WHERE {is_listed}"
        )),
        params.bind(&format!(
            "UPDATE messages SET attachments = json_set(attachments, {PATH} || '.size_bytes', CAST(:size AS INTEGER))
             WHERE {is_listed}"
        )),
    ];
    Ok(staging::adopt(&keys, storing))
}

/// Takes a file that did not come off its message's list.
pub fn drop_from(message: &MessageId, id: &AttachmentId) -> Statement {
    params!(message = message, id = id).bind(&format!(
        "UPDATE messages SET attachments = json_remove(attachments, {PATH})
         WHERE messages.id = :message AND {PATH} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM attachments WHERE id = :id)"
    ))
}
