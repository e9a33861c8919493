//! What is known of a chat connector besides its record: its rate limit, its faults, and who holds its bridge.

use hookwake_core::ids::ConnectorId;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::{Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::Deserialize;

#[derive(Default, Deserialize)]
pub(super) struct State {
    pub(super) quiet_until: Option<Timestamp>,
    pub(super) refusal: Option<String>,
    pub(super) holder: Option<String>,
}

impl State {
    pub(super) async fn of(cx: &Context, id: &ConnectorId) -> Result<Self, StoreError> {
        let find = params!(id = id).bind("SELECT * FROM connector_states WHERE id = :id");
        Ok(cx.store().read(find).await?.first()?.unwrap_or_default())
    }
}

/// With `None`, the token is taken as good again.
pub(crate) fn note_refusal(id: &ConnectorId, refusal: Option<&str>) -> Statement {
    params!(id = id, refusal = refusal).bind(match refusal {
        Some(_) => "INSERT INTO connector_states (id, refusal) VALUES (:id, :refusal) ON CONFLICT DO UPDATE SET refusal = :refusal",
        None => "UPDATE connector_states SET refusal = NULL WHERE id = :id AND refusal IS NOT NULL",
    })
}

pub(super) fn note_limit(id: &ConnectorId, until: Timestamp) -> Statement {
    params!(id = id, until = until).bind(
        "INSERT INTO connector_states (id, quiet_until) VALUES (:id, :until)
         ON CONFLICT DO UPDATE SET quiet_until = max(coalesce(quiet_until, 0), :until)",
    )
}
