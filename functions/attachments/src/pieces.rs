//! An attachment's bytes, as a row of blobs, so that no request holds a whole one in memory.

use hookwake_core::ids::AttachmentId;
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, limits};

/// Stored attachments depend on it, so it cannot change.
pub const BYTES: usize = 4 * limits::MIB;

pub fn key(id: &AttachmentId, index: usize) -> String {
    format!("{id}_{index}")
}

pub fn keys(id: &AttachmentId, size: usize) -> Vec<String> {
    (0..size.div_ceil(BYTES)).map(|index| key(id, index)).collect()
}

pub(crate) async fn delete(cx: &Context, id: &AttachmentId, size: usize) -> Result<(), StoreError> {
    for key in keys(id, size) {
        cx.blobs().delete(&key).await?;
    }
    Ok(())
}
