//! Reading connectors, together with the automations that they can start.

use std::collections::BTreeMap;

use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{Context, Sealed, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::registration::RegistrationState;
use crate::automations::{self, Automation};
use crate::sql::json_column;
use crate::{HasStore, params};

pub(super) const SELECT: &str = "
    SELECT id, adapter, owner, title, automation, secrets, config, paused_at,
           registered_url, registered_digest, registration_error
    FROM connectors LEFT JOIN connector_states USING (id)";

/// A connector's secrets, by the name of their field in its config.
pub type SealedSecrets = BTreeMap<String, Sealed>;

/// A connector as it is stored.
#[derive(Deserialize)]
pub struct Record {
    pub id: ConnectorId,
    /// This is text because a record can name an adapter that this version does not have.
    pub adapter: String,
    pub owner: Owner,
    pub title: Option<String>,
    /// The automation that the config names.
    pub automation: Option<String>,
    pub paused_at: Option<Timestamp>,
    #[serde(flatten)]
    pub registration: RegistrationState,
    #[serde(deserialize_with = "json_column")]
    pub secrets: SealedSecrets,
    /// The config without its secrets.
    #[serde(deserialize_with = "json_column")]
    pub config: Map<String, Value>,
}

/// What kind of connector a record is, and whose.
#[derive(Deserialize)]
pub struct Identity {
    pub adapter: String,
    pub owner: Owner,
}

/// SQL for the automations that the connector `:id` can start, given SQL for the one that it names.
pub(super) fn automations_of(named: &str) -> String {
    format!(
        "{} WHERE id IN (SELECT {named} UNION ALL SELECT automation FROM triggers WHERE connector = :id) ORDER BY id",
        automations::SELECT
    )
}

/// A connector, with the automation that it names and those that have a trigger on it.
pub async fn find(cx: &Context, id: &ConnectorId) -> Result<Option<(Record, Vec<Automation>)>, StoreError> {
    let params = params!(id = id);
    let mut batch = cx.store().batch();
    let record = batch.query(params.bind(&format!("{SELECT} WHERE id = :id")), Rows::first);
    let automations = batch.query(params.bind(&automations_of("automation FROM connectors WHERE id = :id")), Rows::all);
    let mut results = batch.read().await?;
    let automations = results.take(automations)?;
    Ok(results.take(record)?.map(|record| (record, automations)))
}

/// Every connector in the order of their ids, each with the automation that it names.
pub async fn list(cx: &Context) -> Result<Vec<(Record, Option<Automation>)>, StoreError> {
    let mut batch = cx.store().batch();
    let records = batch.query(format!("{SELECT} ORDER BY id"), Rows::all::<Record>);
    let automations = batch.query(
        format!("{} WHERE id IN (SELECT automation FROM connectors) ORDER BY id", automations::SELECT),
        Rows::all::<Automation>,
    );
    let mut results = batch.read().await?;
    let automations = results.take(automations)?;
    let with_automation = |record: Record| {
        let index = automations.binary_search_by_key(&record.automation.as_deref(), |known| Some(known.id.as_str()));
        (record, index.ok().and_then(|index| automations.get(index)).cloned())
    };
    Ok(results.take(records)?.into_iter().map(with_automation).collect())
}

pub async fn exists(cx: &Context, id: &ConnectorId) -> Result<bool, StoreError> {
    cx.store().read(params!(id = id).bind("SELECT id FROM connectors WHERE id = :id")).await?.any()
}

pub async fn identity(cx: &Context, id: &ConnectorId) -> Result<Option<Identity>, StoreError> {
    cx.store().read(params!(id = id).bind("SELECT adapter, owner FROM connectors WHERE id = :id")).await?.first()
}
