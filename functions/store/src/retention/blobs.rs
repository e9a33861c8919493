//! Deleting blobs that no row names: the bodies of swept messages, and staged blobs whose row never came.
//!
//! The batch that deletes a message lists its body in `discarded_blobs`. So no row ever names a missing blob, and a
//! blob that cannot be deleted now is tried again later.

use std::time::Duration;

use hookwake_core::Context;
use hookwake_core::ports::StoreError;

use crate::staging::HAS_ROW;
use crate::transfer::IS_IMPORTING;
use crate::{HasStore, params};

/// How long a staged blob waits for its row. An import's blobs wait until the import ends.
const STAGING_TIMEOUT: Duration = Duration::from_hours(1);

/// Deletes up to `limit` blobs, and returns whether more may be waiting.
pub async fn delete_discarded(cx: &Context, limit: usize) -> Result<bool, StoreError> {
    let params = params!(earliest = cx.now() - STAGING_TIMEOUT, latest = cx.now() + STAGING_TIMEOUT);
    // A time in the future comes from a clock that was wrong.
    let is_due = format!("NOT {IS_IMPORTING} AND (staged_at IS NULL OR staged_at NOT BETWEEN :earliest AND :latest)");
    let select = params.bind(&format!("SELECT key FROM discarded_blobs WHERE {is_due} LIMIT {limit}"));
    let due: Vec<String> = cx.store().read(select).await?.column()?;
    if due.is_empty() {
        return Ok(false);
    }
    let params = params.and(params!(keys = due));
    let is_chosen = format!("key IN (SELECT value FROM json_each(:keys)) AND {is_due}");
    // After this statement, a row that comes late for one of these blobs is refused.
    let give_up =
        format!("UPDATE discarded_blobs SET staged_at = NULL WHERE {is_chosen} AND NOT {HAS_ROW} RETURNING key");
    for key in cx.store().execute(params.bind(&give_up)).await?.column::<String>()? {
        if let Err(error) = cx.blobs().delete(&key).await {
            // An error would slow the sweep of rows too, although only the blob store may be over its quota.
            tracing::warn!(%error, "a swept body is left for a later tick");
            return Ok(false);
        }
    }
    cx.store().execute(params.bind(&format!("DELETE FROM discarded_blobs WHERE {is_chosen}"))).await?;
    Ok(due.len() == limit)
}
