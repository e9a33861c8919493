//! A connector as it is stored, and opening it.

use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::params;
use hookwake_store::sql::json_column;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::secrets::{Scope, SealedSecrets};
use super::{Adapter, Door, Opening, Policy};
use crate::automation::{self, Automation};
use crate::chat::RegistrationState;

pub(super) const SELECT: &str = "
    SELECT id, adapter, owner, title, automation, secrets, config, paused_at,
           registered_url, registered_digest, registration_error
    FROM connectors LEFT JOIN connector_states USING (id)";

#[derive(Deserialize)]
pub(super) struct Record {
    pub(super) id: ConnectorId,
    pub(super) adapter: String,
    pub(super) owner: Owner,
    pub(super) title: Option<String>,
    pub(super) automation: Option<String>,
    pub(super) paused_at: Option<Timestamp>,
    #[serde(flatten)]
    pub(super) registration: RegistrationState,
    #[serde(deserialize_with = "json_column")]
    pub(super) secrets: SealedSecrets,
    #[serde(deserialize_with = "json_column")]
    pub(super) config: Map<String, Value>,
}

#[derive(Clone, Copy, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Ready,
    /// This version has no such adapter.
    Unavailable,
    /// The config does not fit the adapter.
    Invalid,
    /// Its secrets do not open.
    Failed,
}

pub(super) struct Problem {
    pub(super) state: State,
    pub(super) error: ApiError,
}

impl Record {
    pub(super) fn open(&self, cx: &Context, automations: Vec<Automation>) -> Result<Door, Problem> {
        let problem = |state| move |error| Problem { state, error };
        let adapter = Adapter::named(&self.adapter).map_err(problem(State::Unavailable))?;
        let secrets =
            self.secrets.open(cx.vault(), self.scope()).map_err(ApiError::from).map_err(problem(State::Failed))?;
        let (policy, config) = Policy::split(&self.config).map_err(problem(State::Invalid))?;
        let opening = Opening { id: &self.id, owner: &self.owner, config, policy, secrets, automations };
        adapter.open(cx, opening).map_err(problem(State::Invalid))
    }

    pub(super) fn scope(&self) -> Scope<'_> {
        Scope { id: &self.id, owner: &self.owner }
    }
}

/// SQL for the automations that the connector `:id` can start, given SQL for the one that it names.
pub(super) fn automations_of(named: &str) -> String {
    format!(
        "{} WHERE id IN (SELECT {named} UNION ALL SELECT automation FROM triggers WHERE connector = :id) ORDER BY id",
        automation::SELECT
    )
}

pub(super) async fn find(cx: &Context, id: &ConnectorId) -> Result<Option<(Record, Vec<Automation>)>, StoreError> {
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
