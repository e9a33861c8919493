//! Taking deliveries that are due, so that no other tick takes them.
//!
//! An endpoint gets only a few attempts at a time. What is due beyond those is parked, out of
//! everyone else's way, and each attempt that ends there lets the oldest go. A chat's channel takes
//! only its oldest, also while that waits for a retry.

use std::collections::BTreeMap;
use std::time::Duration;

use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{Context, Secret, Timestamp, params};
use serde_json::json;

use crate::{COLUMNS, Delivery, IS_OPEN, Kind};

/// Longer than any attempt. After it, an attempt that has no outcome is made again.
const LEASE: Duration = Duration::from_secs(45);
/// Each holds a connection.
const MOST_UNDER_WAY: u32 = 200;
/// How many of those that are due one claim looks at.
const WINDOW: u32 = 200;
const PAUSE_WHEN_FULL: Duration = Duration::from_secs(1);

pub const NEXT_DUE: &str = "SELECT min(due_at) FROM deliveries INDEXED BY deliveries_due WHERE due_at IS NOT NULL";

/// Asks for a tick at once if the rows of [`NEXT_DUE`] call for one.
pub fn wake_if_due(cx: &Context, next_due: Rows) -> Result<(), StoreError> {
    if next_due.value::<Timestamp>()?.is_some_and(|due| due <= cx.now()) {
        cx.bell().tick_at(cx.now());
    }
    Ok(())
}

pub async fn next_due(cx: &Context) -> Result<Option<Timestamp>, StoreError> {
    cx.store().read(NEXT_DUE).await?.value()
}

/// The outbox's part of the tick: what to [`crate::attempt`] now, and when to come again.
pub async fn claim_due(cx: &Context) -> Result<(Vec<Delivery>, Option<Timestamp>), StoreError> {
    let (due, now) = (next_due(cx).await?, cx.now());
    if due.is_none_or(|due| due > now) {
        return Ok((Vec::new(), due));
    }
    let at_once: BTreeMap<String, u32> = Kind::ALL
        .map(|kind| {
            (
                json!(kind).as_str().unwrap_or_default().to_owned(),
                kind.contract().at_once.min(cx.host().attempts_an_endpoint),
            )
        })
        .into();
    let params = params!(claim = Secret::generate(""), at_once = at_once, now = now, lease_until = now + LEASE);
    let under_way = format!(
        "SELECT count(*) FROM deliveries AS other INDEXED BY deliveries_open
         WHERE other.{IS_OPEN} AND other.state = 'sending' AND other.due_at > :now"
    );
    let ranked = format!(
        "SELECT key, due_at, CASE kind
             WHEN 'chat' THEN NOT EXISTS (
                 SELECT 1 FROM deliveries AS other INDEXED BY deliveries_open
                 WHERE other.{IS_OPEN} AND other.state IN ('pending', 'parked', 'offered', 'sending')
                   AND other.endpoint = due.endpoint AND other.key < due.key
             )
             ELSE row_number() OVER (PARTITION BY endpoint ORDER BY due_at, key)
                + ({under_way} AND other.endpoint = due.endpoint) <= :at_once ->> kind
         END AS has_room
         FROM (
             SELECT key, kind, endpoint, due_at FROM deliveries INDEXED BY deliveries_due
             WHERE due_at <= :now ORDER BY due_at, key LIMIT {WINDOW}
         ) AS due"
    );
    let claimed = format!(
        "FROM deliveries INDEXED BY deliveries_open WHERE {IS_OPEN} AND state = 'sending' AND claim_id = :claim"
    );
    let limit = cx.host().deliveries_a_tick;
    let batch = [
        format!(
            "UPDATE deliveries SET state = 'parked', due_at = NULL
             WHERE key IN (SELECT key FROM ({ranked}) WHERE NOT has_room) RETURNING key"
        ),
        format!(
            "UPDATE deliveries SET state = 'sending', attempt = attempt + 1, claim_id = :claim, due_at = :lease_until
             WHERE key IN (
                 SELECT key FROM ({ranked})
                 WHERE has_room AND NOT EXISTS (SELECT 1 {claimed})
                 ORDER BY due_at, key LIMIT max(0, min({limit}, {MOST_UNDER_WAY} - ({under_way})))
             )"
        ),
        format!(
            "INSERT OR IGNORE INTO delivery_attempts (delivery, number, started_at) SELECT key, attempt, :now {claimed}"
        ),
        format!("SELECT {COLUMNS} {claimed} ORDER BY key"),
        NEXT_DUE.to_owned(),
    ];
    let [parked, _, _, claimed, next] = cx.store().write(batch.map(|sql| params.bind(&sql)).into()).await?;
    let earliest = if parked.is_empty() && claimed.is_empty() { now + PAUSE_WHEN_FULL } else { now };
    Ok((claimed.all()?, next.value::<Timestamp>()?.map(|next| next.max(earliest))))
}
