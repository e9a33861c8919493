//! Deliveries that wait for a runner's bridge, which makes their attempts.

use std::time::Duration;

use crate::HasStore;
use crate::params;
use hookwake_core::ids::{ConnectorId, DeliveryId};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::{BellKind, Context, Secret, Timestamp};

use super::{COLUMNS, Delivery, IS_OPEN, NEXT_DUE, Next, Outcome, wake_if_due};

/// For the largest files on a slow line.
const LEASE: Duration = Duration::from_secs(120);
/// Each takes several queries.
const MOST_AT_ONCE: u32 = 4;
/// Then a tick claims it again, to offer it anew or give it up.
pub const LASTS: Duration = Duration::from_secs(24 * 60 * 60);
const MOST_IN_A_ROW: u32 = 3;

/// An attempt that nobody reported on has no outcome. Giving up is one, so a retry waits as long again.
const OFFERED_SINCE: &str = "
    SELECT min(started_at) FROM delivery_attempts WHERE delivery = :key AND number > (
        SELECT coalesce(max(number), 0) FROM delivery_attempts WHERE delivery = :key AND coalesce(error, answer) IS NOT NULL
    )";

fn of_connector(state: &str) -> String {
    format!(
        "FROM deliveries INDEXED BY deliveries_open
         WHERE {IS_OPEN} AND state = '{state}' AND target ->> '$.to.connector' = :connector"
    )
}

/// The outcome of a tick's attempt at a delivery that only a bridge can post.
pub async fn make(cx: &Context, delivery: &Delivery) -> Result<Outcome, StoreError> {
    if delivery.attempt > 1 {
        let since = cx.store().read(params!(key = delivery.key).bind(OFFERED_SINCE)).await?.value::<Timestamp>()?;
        if since.is_some_and(|since| since + LASTS * MOST_IN_A_ROW <= cx.now()) {
            return Ok(Outcome::failed(Next::GiveUp, "no runner's bridge posted it in three days"));
        }
    }
    Ok(Outcome::of(Next::Offer))
}

/// Makes a connector's offers due, for the batch that removes it.
pub fn recall(connector: &ConnectorId, now: Timestamp) -> Statement {
    params!(connector = connector, now = now)
        .bind(&format!("UPDATE deliveries SET due_at = :now WHERE key IN (SELECT key {})", of_connector("offered")))
}

/// Makes a connector's offers due, for the batch that removes the connector.
pub fn recall_offers(batch: &mut crate::Batch<'_>, connector: &ConnectorId) {
    batch.push(recall(connector, batch.context().now()));
    batch.wake_outbox();
}

pub async fn is_waiting(cx: &Context, connector: &ConnectorId) -> Result<bool, StoreError> {
    // Where nothing has a timer, a waiting bridge is what notices that a pause is over.
    if cx.host().bell == BellKind::Absent {
        wake_if_due(cx, cx.store().read(NEXT_DUE).await?)?;
    }
    let any = params!(connector = connector).bind(&format!("SELECT key {} LIMIT 1", of_connector("offered")));
    Ok(!cx.store().read(any).await?.is_empty())
}

/// Each goes on with the attempt that offered it.
pub async fn collect(cx: &Context, connector: &ConnectorId) -> Result<Vec<Delivery>, StoreError> {
    if !is_waiting(cx, connector).await? {
        return Ok(Vec::new());
    }
    let lease_until = cx.now() + LEASE;
    let params = params!(connector = connector, claim = Secret::generate(""), lease_until = lease_until);
    let collected = format!("{} AND claim_id = :claim", of_connector("sending"));
    let take = params.bind(&format!(
        "UPDATE deliveries SET state = 'sending', claim_id = :claim, due_at = :lease_until
         WHERE key IN (SELECT key {} ORDER BY key LIMIT {MOST_AT_ONCE}) AND NOT EXISTS (SELECT 1 {collected})",
        of_connector("offered")
    ));
    let [taken] =
        cx.store().write(vec![take, params.bind(&format!("SELECT {COLUMNS} {collected} ORDER BY key"))]).await?;
    cx.bell().tick_at(lease_until);
    taken.all()
}

/// One that a bridge has collected, and not reported on.
pub async fn collected(
    cx: &Context,
    connector: &ConnectorId,
    id: &DeliveryId,
    attempt: u32,
) -> Result<Option<Delivery>, StoreError> {
    let find = format!("SELECT {COLUMNS} {} AND id = :id AND attempt = :attempt", of_connector("sending"));
    cx.store().read(params!(connector = connector, id = id, attempt = attempt).bind(&find)).await?.first()
}

/// SQL for the messages whose deliveries the bridge `:connector` has collected.
pub fn collected_messages() -> String {
    format!("SELECT message {}", of_connector("sending"))
}
