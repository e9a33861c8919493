//! Taking the deliveries whose turn it is, under a lease, so that no other tick takes them.

use std::time::Duration;

use hookwake_core::ports::StoreError;
use hookwake_core::sql::{Rows, Statement};
use hookwake_core::{Context, Secret, Timestamp};

use super::turns::{self, IS_QUEUED};
use super::{COLUMNS, Delivery, IS_OPEN, schedule};
use crate::HasStore;
use crate::params;

/// The lease is longer than any attempt. When it runs out, an attempt that has no outcome counts as lost.
const LEASE: Duration = Duration::from_secs(45);

pub(crate) const NEXT_DUE: &str =
    "SELECT min(due_at) FROM deliveries INDEXED BY deliveries_due WHERE due_at IS NOT NULL";

/// As [`NEXT_DUE`], but a delivery that waits for a slot counts as due, since a slot may have come free.
pub(super) fn next_claim() -> Statement {
    let any_queued = format!("EXISTS (SELECT 1 FROM deliveries INDEXED BY deliveries_queued WHERE {IS_QUEUED})");
    format!("SELECT CASE WHEN {any_queued} THEN 0 ELSE ({NEXT_DUE}) END AS due_at").into()
}

/// Asks for a tick at once if `due` has passed.
pub(crate) fn tick_if_due(cx: &Context, due: Option<Timestamp>) {
    if due.is_some_and(|due| due <= cx.now()) {
        cx.bell().tick_at(cx.now());
    }
}

/// When a claim may next find something.
pub async fn next_due(cx: &Context) -> Result<Option<Timestamp>, StoreError> {
    cx.store().read(next_claim()).await?.value()
}

/// Claims up to `limit` deliveries to attempt now, and tells when to claim again.
///
/// A delivery whose lease has run out is claimed under the same attempt, only to record that it was lost.
pub async fn claim_due(cx: &Context, limit: u32) -> Result<(Vec<Delivery>, Option<Timestamp>), StoreError> {
    let (due, now) = (next_due(cx).await?, cx.now());
    if due.is_none_or(|due| due > now) {
        return Ok((Vec::new(), due));
    }
    let params =
        turns::limits(cx.host()).and(params!(claim = Secret::generate(""), now = now, lease_until = now + LEASE));
    let ranked = turns::ranked(cx.host());
    let claimed = format!(
        "FROM deliveries INDEXED BY deliveries_open WHERE {IS_OPEN} AND state = 'sending' AND claim_id = :claim"
    );
    let mut batch = cx.store().batch();
    batch.push(params.bind(&schedule::retry_posts_ahead_of(&turns::due())));
    let park = params.bind(&format!(
        "UPDATE deliveries SET state = 'parked', due_at = NULL, share = held.share, needs_slot = held.is_next
         FROM (
             SELECT key, share, is_next FROM ({ranked})
             WHERE NOT is_active AND NOT has_slot AND NOT (state = 'parked' AND is_next)
         ) AS held
         WHERE deliveries.key = held.key RETURNING id"
    ));
    let has_parked = batch.query(park, Rows::any);
    // A batch that is repeated finds its own claim, and takes nothing more.
    batch.push(params.bind(&format!(
        "UPDATE deliveries SET state = 'sending', attempt = attempt + (NOT taken.is_active), share = taken.share,
                               claim_id = :claim, due_at = :lease_until
         FROM (
             SELECT key, share, is_active FROM ({ranked})
             WHERE (has_slot OR is_active AND due_at <= :now) AND NOT EXISTS (SELECT 1 {claimed})
             ORDER BY turn, due_at, key LIMIT {limit}
         ) AS taken
         WHERE deliveries.key = taken.key"
    )));
    batch.push(params.bind(&format!(
        "INSERT OR IGNORE INTO delivery_attempts (delivery, number, started_at) SELECT key, attempt, :now {claimed}"
    )));
    // An attempt that this claim did not start is a lost one.
    let read_claimed = params.bind(&format!(
        "SELECT {COLUMNS}, (
             SELECT started_at FROM delivery_attempts WHERE delivery = key AND number = attempt AND started_at != :now
         ) AS lost_attempt_at
         {claimed} ORDER BY key"
    ));
    let claimed = batch.query(read_claimed, Rows::all::<Delivery>);
    let next = batch.query(NEXT_DUE, Rows::value::<Timestamp>);

    let mut results = batch.commit().await?;
    let claimed = results.take(claimed)?;
    // Deliveries that are parked for a slot have no due time, and this claim may not have seen them all.
    let may_have_more = results.take(has_parked)? || claimed.len() >= limit as usize;
    let next = if may_have_more { Some(now) } else { results.take(next)?.map(|next| next.max(now)) };
    Ok((claimed, next))
}
