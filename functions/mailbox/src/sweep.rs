//! Deleting the mail and the sessions that have expired.

use hookwake_core::Context;
use hookwake_core::ports::StoreError;
use hookwake_store::HasStore;
use hookwake_store::params;

use crate::mail::KEPT;
use crate::session::key_prefix;

/// Every host ticks many times a day.
const MOST_AT_ONCE: u32 = 500;

/// The mailbox's part of the tick. It writes only when there is something to delete.
pub async fn tick(cx: &Context) -> Result<(), StoreError> {
    let Some(old) = cx.store().older_than(KEPT).await? else { return Ok(()) };
    let params = params!(expired = old.seq, ended = key_prefix(old.at + KEPT));
    let mail = format!(
        "SELECT seq FROM messages INDEXED BY messages_mailed
         WHERE recipient IS NOT NULL AND seq <= :expired AND seq < (SELECT max(seq) FROM messages) LIMIT {MOST_AT_ONCE}"
    );
    let sessions = format!("SELECT id FROM wallet_sessions WHERE id < :ended LIMIT {MOST_AT_ONCE}");
    let any = params.bind(&format!("SELECT 1 AS any WHERE EXISTS ({mail}) OR EXISTS ({sessions})"));
    if cx.store().read(any).await?.is_empty() {
        return Ok(());
    }
    let batch = [
        format!("DELETE FROM messages WHERE seq IN ({mail})"),
        format!("DELETE FROM wallet_sessions WHERE id IN ({sessions})"),
    ];
    let batch = hookwake_delivery::forget(&params, &mail).into_iter().chain(batch.map(|sql| params.bind(&sql)));
    cx.store().write(batch.collect()).await.map(|[]| ())
}
