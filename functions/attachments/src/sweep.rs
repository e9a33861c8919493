//! Deleting attachments that have expired.

use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Settings, Timestamp, params};

use crate::{Record, pieces};

/// Each piece is a call to the blob store, and a Worker may make only so many.
const MOST_AT_ONCE: usize = 20;

/// The attachments' part of the tick. Returns a time only while it is behind: every host ticks
/// unasked often enough for a schedule of days.
pub async fn tick(cx: &Context) -> Result<Option<Timestamp>, StoreError> {
    let oldest = params!(most = MOST_AT_ONCE).bind(
        "SELECT * FROM attachments INDEXED BY attachments_expiring WHERE NOT is_from_amc ORDER BY id LIMIT :most",
    );
    let [oldest, settings] = cx.store().read_together([oldest, Settings::query()]).await?;
    let expired = cx.now() - Settings::of(settings)?.attachment_retention();
    let mut ids = Vec::new();
    for Record { file, .. } in oldest.all::<Record>()?.into_iter().filter(|record| record.created_at <= expired) {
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
