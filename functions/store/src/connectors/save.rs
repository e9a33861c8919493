//! Saving and removing connectors.
//!
//! A caller reads what is [`current`], checks a draft against that, and then calls [`save`], which writes nothing if what
//! was checked has changed in between.

use hookwake_core::Context;
use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;

use super::record::{Record, SELECT, SealedSecrets, automations_of};
use crate::automations::Automation;
use crate::outbox::{clear_token_refusal, offer};
use crate::runs::{Pace, Removal};
use crate::{HasStore, params};

const SNAPSHOT: &str = "SELECT json_array(adapter, owner, title, secrets, config) FROM connectors WHERE id = :id";

/// What is stored under a connector's id before it is saved.
pub struct Current {
    pub record: Option<Record>,
    /// See [`snapshot`].
    pub snapshot: Option<String>,
    /// The automations that the connector could start after the save.
    pub automations: Vec<Automation>,
}

/// What goes with a record when it is saved, and what must still be stored for it to be written.
pub struct Change<'a> {
    pub pace: Pace,
    /// New secrets clear the note that the platform refused the connector's token.
    pub has_new_secrets: bool,
    /// The secrets that the record may have kept. Keeping one must not undo a rotation that happened since.
    pub previous_secrets: &'a SealedSecrets,
    /// The owner of the automation that the record names, which must not have been removed or changed hands.
    pub automation_owner: Option<&'a Owner>,
    /// With `Some`, the connector must still have this [`snapshot`], or still be absent.
    pub expected_snapshot: Option<Option<&'a str>>,
}

/// Everything that an operator has saved of a connector, as one text.
pub async fn snapshot(cx: &Context, id: &ConnectorId) -> Result<Option<String>, StoreError> {
    cx.store().read(params!(id = id).bind(SNAPSHOT)).await?.value()
}

/// `automation` is the one that the draft names.
pub async fn current(cx: &Context, id: &ConnectorId, automation: Option<&str>) -> Result<Current, StoreError> {
    let params = params!(id = id, automation = automation);
    let mut batch = cx.store().batch();
    let record = batch.query(params.bind(&format!("{SELECT} WHERE id = :id")), Rows::first);
    let snapshot = batch.query(params.bind(SNAPSHOT), Rows::value);
    let automations = batch.query(params.bind(&automations_of(":automation")), Rows::all);
    let mut results = batch.read().await?;
    Ok(Current {
        snapshot: results.take(snapshot)?,
        automations: results.take(automations)?,
        record: results.take(record)?,
    })
}

/// Returns whether the record is now stored.
pub async fn save(cx: &Context, record: &Record, change: Change<'_>) -> Result<bool, StoreError> {
    let params = params!(
        id = record.id,
        adapter = record.adapter,
        owner = record.owner,
        title = record.title,
        automation = record.automation,
        automation_owner = change.automation_owner,
        secrets = record.secrets,
        stored = change.previous_secrets,
        replaces_any = change.expected_snapshot.is_none(),
        snapshot = change.expected_snapshot,
        config = record.config,
        now = cx.now(),
    );
    let mut batch = cx.store().batch();
    batch.push(params.bind(&format!(
        "INSERT OR REPLACE INTO connectors (id, adapter, owner, title, automation, updated_at, secrets, config)
         SELECT :id, :adapter, :owner, :title, :automation, :now, :secrets, :config
         WHERE (SELECT owner FROM automations WHERE id = :automation) IS :automation_owner
           AND NOT EXISTS (SELECT 1 FROM connectors
             WHERE id = :id AND owner = :owner AND secrets NOT IN (:stored, :secrets))
           AND (:replaces_any OR ({SNAPSHOT}) IS :snapshot)"
    )));
    let is_saved = "EXISTS (SELECT 1 FROM connectors WHERE id = :id
                            AND (adapter, owner, title, secrets, config) IS (:adapter, :owner, :title, :secrets, :config))";
    if change.has_new_secrets {
        clear_token_refusal(&mut batch, &record.id);
    }
    change.pace.save(&mut batch, &params, is_saved);
    let saved = batch.query(params.bind(&format!("SELECT 1 AS saved WHERE {is_saved}")), Rows::any);
    batch.forget_cached_connectors();
    batch.commit().await?.take(saved)
}

/// Removes a connector and its bridge's cursors. [`Removal`] says what becomes of its runs.
pub async fn remove(cx: &Context, id: &ConnectorId) -> Result<(), StoreError> {
    let params = params!(id = id);
    let mut batch = cx.store().batch();
    Removal::apply(&mut batch, id);
    batch.push(params.bind("DELETE FROM connectors WHERE id = :id"));
    batch.push(params.bind("DELETE FROM bridge_cursors WHERE connector = :id"));
    offer::recall_offers(&mut batch, id);
    batch.forget_cached_connectors();
    batch.commit().await.map(drop)
}
