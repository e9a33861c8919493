//! Deleting attachments that have expired.

use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use hookwake_store::{HasStore, Settings, attachments};

/// Each piece of a file is a call to the blob store, and a Worker may make only so many calls.
const MAX_FILES_PER_TICK: usize = 20;

/// The attachments' part of the tick. It asks for another tick only while it is behind, because every host ticks
/// by itself often enough for a period of days.
pub async fn tick(cx: &Context) -> Result<Option<Timestamp>, StoreError> {
    let Some(cutoff) = cx.store().older_than(Settings::get(cx).await?.attachment_retention()).await? else {
        return Ok(None);
    };
    let expired = attachments::expired(cx, cutoff, MAX_FILES_PER_TICK).await?;
    if expired.is_empty() {
        return Ok(None);
    }
    attachments::delete(cx, &expired).await?;
    tracing::info!(count = expired.len(), "expired attachments deleted");
    Ok((expired.len() == MAX_FILES_PER_TICK).then(|| cx.now()))
}
