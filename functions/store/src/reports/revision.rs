//! The few rows that tell a watcher whether anything has changed. `hookwake_story::revision` explains their use.

use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{Context, Timestamp};
use serde::Deserialize;

use crate::sql::flag_column;
use crate::{HasStore, params};

const STATE: &str = "
    SELECT number, is_current, (SELECT max(seq) FROM messages) AS newest, (
        SELECT group_concat(connectors.id) FROM json_each(:bridged) AS bridged
        CROSS JOIN connectors INDEXED BY connectors_by_adapter ON adapter = bridged.value
        CROSS JOIN connector_states ON connector_states.id = connectors.id WHERE held_until > :now
    ) AS held_bridges
    FROM revision";

const BEGIN: &str = "UPDATE revision SET number = number + 1, is_current = 1 WHERE NOT is_current";

const NEXT_DEADLINE: &str = "
    SELECT min(deadline) FROM runs INDEXED BY runs_running CROSS JOIN approvals ON approvals.run = key
    WHERE state = 'running' AND decision IS NULL AND deadline > :now";

#[derive(Deserialize)]
pub struct RevisionState {
    pub number: i64,
    /// Triggers clear this flag at the first change after [`begin`].
    #[serde(deserialize_with = "flag_column")]
    pub is_current: bool,
    /// The `seq` of the newest message.
    pub newest: Option<i64>,
    /// The ids of the connectors whose bridge a runner holds, joined by commas.
    pub held_bridges: Option<String>,
}

/// `bridged` names the adapters that need a bridge.
pub async fn read(cx: &Context, bridged: &[&str], now: Timestamp) -> Result<RevisionState, StoreError> {
    decode(cx.store().read(params!(bridged = bridged, now = now).bind(STATE)).await?)
}

/// Begins a new revision unless the stored one is current, and then reads as [`read`] does.
pub async fn begin(cx: &Context, bridged: &[&str], now: Timestamp) -> Result<RevisionState, StoreError> {
    let mut batch = cx.store().batch();
    batch.push(BEGIN);
    let state = batch.query(params!(bridged = bridged, now = now).bind(STATE), decode);
    batch.commit().await?.take(state)
}

/// When the next request for approval expires. No write marks that change.
pub async fn next_approval_deadline(cx: &Context, now: Timestamp) -> Result<Option<Timestamp>, StoreError> {
    cx.store().read(params!(now = now).bind(NEXT_DEADLINE)).await?.value()
}

fn decode(rows: Rows) -> Result<RevisionState, StoreError> {
    rows.first()?.ok_or_else(|| StoreError::failed("the table revision is empty"))
}
