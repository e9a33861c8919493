//! What becomes of a connector's queued runs when it is removed. Removal starts none that would not have started anyway.
//!
//! Those of a paused connector are cancelled, since nothing could resume them. Any others go on, at the pace that they had.
//! A run that is going carries on, and starts again if it is interrupted.

use crate::HasStore;
use crate::{Batch, params};
use hookwake_core::ids::ConnectorId;
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::sql::Statement;
use hookwake_core::{Context, Timestamp};
use serde::{Deserialize, Serialize};

use super::ending;

const IS_PAUSED: &str = "EXISTS (SELECT 1 FROM connector_states WHERE id = :id AND paused_at)";
/// SQL for the keys of the connector's open runs, but for those that were merged into another.
const OPEN: &str = "
    SELECT key FROM runs INDEXED BY runs_open CROSS JOIN messages ON seq = key / 64
    WHERE finished_at IS NULL AND leader IS NULL AND connector = :id";

/// A connector's queued runs, by what its removal does to them. A count of 0 is left out.
#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Removal {
    /// They were held by its pause.
    #[serde(skip_serializing_if = "is_zero")]
    pub cancelled_runs: u32,
    /// They will still run.
    #[serde(skip_serializing_if = "is_zero")]
    pub waiting_runs: u32,
}

impl Removal {
    /// What removing the connector would do now.
    pub async fn preview(cx: &Context, id: &ConnectorId) -> Result<Self, StoreError> {
        let count = format!(
            "SELECT count(*) * {IS_PAUSED} AS cancelledRuns, count(*) * (NOT {IS_PAUSED}) AS waitingRuns
             FROM ({OPEN} AND state != 'running')"
        );
        Ok(cx.store().read(params!(id = id).bind(&count)).await?.first()?.unwrap_or_default())
    }

    /// For the batch that removes the connector. It also wakes the outbox and rings [`Topic::Work`].
    pub fn apply(batch: &mut Batch<'_>, id: &ConnectorId) {
        batch.extend(Self::statements(id, batch.context().now()));
        batch.wake_outbox();
        batch.ring(Topic::Work);
    }

    /// For the batch that removes the connector. They also clear its state, and can make deliveries due.
    pub fn statements(id: &ConnectorId, now: Timestamp) -> Vec<Statement> {
        let params = params!(id = id, now = now, end_state = "cancelled", has_answer = ());
        let mut batch = Vec::new();
        // The head of a channel ends last, so that its turn passes to a run that stays.
        for state in ["waiting", "ready"] {
            let queued = format!("key IN ({OPEN} AND state = '{state}' AND {IS_PAUSED})");
            batch.push(params.bind(&format!("UPDATE runs SET cancelled_at = :now WHERE {queued}")));
            batch.extend(ending::statements(&params, &queued));
            batch.push(params.bind(&format!(
                "UPDATE runs SET state = 'cancelled', finished_at = :now, not_before = NULL WHERE {queued}"
            )));
        }
        batch.push(params.bind(&format!("DELETE FROM connector_states WHERE id = :id AND NOT EXISTS ({OPEN})")));
        batch.push(params.bind(
            "REPLACE INTO connector_states (id, debounce_ms, longest_debounce_ms, runs_per_hour)
             SELECT id, debounce_ms, longest_debounce_ms, runs_per_hour FROM connector_states WHERE id = :id",
        ));
        batch
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
