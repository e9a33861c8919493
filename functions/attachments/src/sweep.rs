//! Deleting attachments that have expired.

use std::time::Duration;

use hookwake_core::ids::AttachmentId;
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::{Settings, params};

use crate::{Record, pieces};

/// Each piece is a call to the blob store, and a Worker may make only so many.
const MOST_AT_ONCE: usize = 20;

/// The attachments' part of the tick. Returns a time only while it is behind: every host ticks
/// unasked often enough for a schedule of days.
pub async fn tick(cx: &Context) -> Result<Option<Timestamp>, StoreError> {
    let Some(old) = cx.store().older_than(Settings::get(cx).await?.attachment_retention()).await? else {
        return Ok(None);
    };
    // An id has the clock's time, which may have been behind. `created_at` is never before the newest message.
    let expired = params!(
        last_id = AttachmentId::generate(old.at + Duration::from_millis(1)),
        created = old.at.millis().max(old.seq),
        most = MOST_AT_ONCE
    )
    .bind(
        "SELECT * FROM attachments INDEXED BY attachments_expiring
         WHERE NOT is_from_amc AND id < :last_id AND created_at <= :created ORDER BY id LIMIT :most",
    );
    let mut ids = Vec::new();
    for Record { file, .. } in cx.store().read(expired).await?.all()? {
        pieces::delete(cx, &file.id, file.size_bytes).await?;
        ids.push(file.id);
    }
    if ids.is_empty() {
        return Ok(None);
    }
    let params = params!(ids = ids);
    let [] = cx
        .store()
        .write(vec![
            params.bind("DELETE FROM attachment_channels WHERE attachment IN (SELECT value FROM json_each(:ids))"),
            params.bind("DELETE FROM attachments WHERE id IN (SELECT value FROM json_each(:ids))"),
        ])
        .await?;
    tracing::info!(count = ids.len(), "expired attachments deleted");
    Ok((ids.len() == MOST_AT_ONCE).then(|| cx.now()))
}
