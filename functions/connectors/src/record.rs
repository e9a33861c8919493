//! A connector as it is stored, and opening it.

use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::params;
use hookwake_store::sql::json_column;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::automation::{self, Automation};
use crate::registration::RegistrationState;
use crate::secrets::{Scope, SealedSecrets};

pub(crate) const SELECT: &str = "
    SELECT id, adapter, owner, title, automation, secrets, config, paused_at,
           registered_url, registered_digest, registration_error
    FROM connectors LEFT JOIN connector_states USING (id)";

#[derive(Deserialize)]
pub(crate) struct Record {
    pub(crate) id: ConnectorId,
    pub(crate) adapter: String,
    pub(crate) owner: Owner,
    pub(crate) title: Option<String>,
    pub(crate) automation: Option<String>,
    pub(crate) paused_at: Option<Timestamp>,
    #[serde(flatten)]
    pub(crate) registration: RegistrationState,
    #[serde(deserialize_with = "json_column")]
    pub(crate) secrets: SealedSecrets,
    #[serde(deserialize_with = "json_column")]
    pub(crate) config: Map<String, Value>,
}

impl Record {
    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope { id: &self.id, owner: &self.owner }
    }
}

/// SQL for the automations that the connector `:id` can start, given SQL for the one that it names.
pub(crate) fn automations_of(named: &str) -> String {
    format!(
        "{} WHERE id IN (SELECT {named} UNION ALL SELECT automation FROM triggers WHERE connector = :id) ORDER BY id",
        automation::SELECT
    )
}

pub(crate) async fn find(cx: &Context, id: &ConnectorId) -> Result<Option<(Record, Vec<Automation>)>, StoreError> {
    let params = params!(id = id);
    let [record, automations] = cx
        .store()
        .read_together([
            params.bind(&format!("{SELECT} WHERE id = :id")),
            params.bind(&automations_of("automation FROM connectors WHERE id = :id")),
        ])
        .await?;
    let automations = automations.all()?;
    Ok(record.first()?.map(|record| (record, automations)))
}
