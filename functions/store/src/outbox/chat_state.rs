//! What posting has taught us about a chat connector: its rate limit, and whether its token is refused.

use hookwake_core::ids::ConnectorId;
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use serde::Deserialize;

use crate::{Batch, HasStore, params};

#[derive(Default, Deserialize)]
pub struct ChatState {
    /// The platform's rate limit forbids posts until then.
    pub quiet_until: Option<Timestamp>,
    /// What the platform said when it refused the connector's token.
    pub refusal: Option<String>,
    /// The runner process that holds the connector's bridge.
    pub holder: Option<String>,
}

impl ChatState {
    pub async fn of(cx: &Context, id: &ConnectorId) -> Result<Self, StoreError> {
        let find = params!(id = id).bind("SELECT * FROM connector_states WHERE id = :id");
        Ok(cx.store().read(find).await?.first()?.unwrap_or_default())
    }
}

pub fn note_token_refusal(batch: &mut Batch<'_>, id: &ConnectorId, refusal: &str) {
    batch.push(params!(id = id, refusal = refusal).bind(
        "INSERT INTO connector_states (id, refusal) VALUES (:id, :refusal) ON CONFLICT DO UPDATE SET refusal = :refusal",
    ));
}

pub fn clear_token_refusal(batch: &mut Batch<'_>, id: &ConnectorId) {
    batch.push(
        params!(id = id).bind("UPDATE connector_states SET refusal = NULL WHERE id = :id AND refusal IS NOT NULL"),
    );
}

pub fn note_rate_limit(batch: &mut Batch<'_>, id: &ConnectorId, until: Timestamp) {
    batch.push(params!(id = id, until = until).bind(
        "INSERT INTO connector_states (id, quiet_until) VALUES (:id, :until)
         ON CONFLICT DO UPDATE SET quiet_until = max(coalesce(quiet_until, 0), :until)",
    ));
}
