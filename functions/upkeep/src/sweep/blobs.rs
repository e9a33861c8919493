//! Deleting the bodies of swept messages. They are listed in the batch that deletes their rows, so no
//! row names a missing blob, and a failure here leaves none behind for good.

use hookwake_core::ports::StoreError;
use hookwake_core::{Context, params};

/// Each is a call to the blob store, and a Worker may make only so many.
const MOST_AT_ONCE: usize = 20;

/// Returns whether more may be waiting.
pub(super) async fn delete_discarded(cx: &Context) -> Result<bool, StoreError> {
    let some = format!("SELECT key FROM discarded_blobs LIMIT {MOST_AT_ONCE}");
    let keys: Vec<String> = cx.store().read(some.as_str()).await?.column()?;
    if keys.is_empty() {
        return Ok(false);
    }
    for key in &keys {
        if let Err(error) = cx.blobs().delete(key).await {
            // A quota of the blob store's must not slow the sweep of rows.
            tracing::warn!(%error, "a swept body is left for a later tick");
            return Ok(false);
        }
    }
    let done =
        params!(keys = keys).bind("DELETE FROM discarded_blobs WHERE key IN (SELECT value FROM json_each(:keys))");
    let [] = cx.store().write(vec![done]).await?;
    Ok(keys.len() == MOST_AT_ONCE)
}
