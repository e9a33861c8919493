//! Deleting blobs that no row names: the bodies of swept messages, and staged blobs whose row never came.
//!
//! A body is listed in the batch that deletes its row, so no row names a missing blob, and a failure
//! here leaves none behind for good.

use std::time::Duration;

use hookwake_core::Context;
use hookwake_core::ports::StoreError;
use hookwake_store::HasStore;
use hookwake_store::params;
use hookwake_store::staging::HAS_ROW;

use crate::IS_IMPORTING;

/// Each is a call to the blob store, and a Worker may make only so many.
const MOST_AT_ONCE: usize = 20;
/// How long a staged blob waits for its row. An import's blobs wait until it ends.
const STAGING_TIMEOUT: Duration = Duration::from_hours(1);

/// Returns whether more may be waiting.
pub(super) async fn delete_discarded(cx: &Context) -> Result<bool, StoreError> {
    let params = params!(earliest = cx.now() - STAGING_TIMEOUT, latest = cx.now() + STAGING_TIMEOUT);
    // A time in the future comes from a clock that was wrong.
    let is_due = format!("NOT {IS_IMPORTING} AND (staged_at IS NULL OR staged_at NOT BETWEEN :earliest AND :latest)");
    let some = params.bind(&format!("SELECT key FROM discarded_blobs WHERE {is_due} LIMIT {MOST_AT_ONCE}"));
    let due: Vec<String> = cx.store().read(some).await?.column()?;
    if due.is_empty() {
        return Ok(false);
    }
    let params = params.and(params!(keys = due));
    let is_chosen = format!("key IN (SELECT value FROM json_each(:keys)) AND {is_due}");
    // From here on, a row that comes late for one of these blobs is refused.
    let give_up =
        format!("UPDATE discarded_blobs SET staged_at = NULL WHERE {is_chosen} AND NOT {HAS_ROW} RETURNING key");
    let [unnamed] = cx.store().write(vec![params.bind(&give_up)]).await?;
    for key in unnamed.column::<String>()? {
        if let Err(error) = cx.blobs().delete(&key).await {
            // A quota of the blob store's must not slow the sweep of rows.
            tracing::warn!(%error, "a swept body is left for a later tick");
            return Ok(false);
        }
    }
    let [] = cx.store().write(vec![params.bind(&format!("DELETE FROM discarded_blobs WHERE {is_chosen}"))]).await?;
    Ok(due.len() == MOST_AT_ONCE)
}
