//! Connectors as they are saved, stored and shown.

use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::json_column;
use hookwake_core::text::quoted;
use hookwake_core::{ApiError, Context, params};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::secrets::{Scope, SealedSecrets};
use super::{Connector, Target, config, not_found};
use crate::automation::{self, Automation};

const WEBHOOK: &str = "webhook";
const COLUMNS: &str = "id, adapter, owner, title, automation, secrets, config";

/// A record as an operator sends it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    id: Option<ConnectorId>,
    adapter: Option<String>,
    owner: Option<Owner>,
    title: Option<String>,
    config: Map<String, Value>,
    // What a GET adds is ignored, so that its answer can be edited and sent back.
    #[serde(rename = "path")]
    _path: Option<IgnoredAny>,
    #[serde(rename = "state")]
    _state: Option<IgnoredAny>,
    #[serde(rename = "problem")]
    _problem: Option<IgnoredAny>,
}

/// A record as an operator sees it.
#[derive(Serialize)]
pub struct View {
    id: ConnectorId,
    adapter: String,
    owner: Owner,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    config: Map<String, Value>,
    path: String,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ready,
    /// This version has no such adapter.
    Unavailable,
    /// The config does not fit the adapter.
    Invalid,
    /// Its secrets do not open.
    Failed,
}

pub(super) struct Problem {
    state: State,
    pub(super) error: ApiError,
}

#[derive(Deserialize)]
pub(super) struct Record {
    pub(super) id: ConnectorId,
    adapter: String,
    pub(super) owner: Owner,
    title: Option<String>,
    automation: Option<String>,
    #[serde(deserialize_with = "json_column")]
    secrets: SealedSecrets,
    #[serde(deserialize_with = "json_column")]
    pub(super) config: Map<String, Value>,
}

impl Record {
    pub(super) fn open(&self, cx: &Context, automation: Option<Automation>) -> Result<Connector, Problem> {
        if self.adapter != WEBHOOK {
            let error =
                ApiError::invalid_field("adapter", format!("{} is not one of: {WEBHOOK}", quoted(&self.adapter)));
            return Err(Problem { state: State::Unavailable, error });
        }
        let secrets = self.secrets.open(cx.vault(), self.scope());
        let secrets = secrets.map_err(|error| Problem { state: State::Failed, error: error.into() })?;
        config::open(cx, self, &secrets, automation).map_err(|error| Problem { state: State::Invalid, error })
    }

    fn scope(&self) -> Scope<'_> {
        Scope { id: &self.id, owner: &self.owner }
    }

    fn view(self, cx: &Context, automation: Option<Automation>) -> View {
        let problem = self.open(cx, automation).err();
        let stand_ins: Vec<_> = self.secrets.stand_ins(self.scope()).collect();
        let Self { id, adapter, owner, title, mut config, .. } = self;
        config.extend(stand_ins);
        let state = problem.as_ref().map_or(State::Ready, |problem| problem.state);
        let problem = problem.map(|problem| problem.error.to_string());
        View { path: format!("/hooks/{id}"), id, adapter, owner, title, config, state, problem }
    }
}

/// A record with the automation that it names.
pub(super) async fn find(cx: &Context, id: &ConnectorId) -> Result<Option<(Record, Option<Automation>)>, StoreError> {
    let params = params!(id = id);
    let [record, automation] = cx
        .store()
        .read_together([
            params.bind(&format!("SELECT {COLUMNS} FROM connectors WHERE id = :id")),
            params
                .bind(&format!("{} WHERE id = (SELECT automation FROM connectors WHERE id = :id)", automation::SELECT)),
        ])
        .await?;
    let automation = automation.first()?;
    Ok(record.first()?.map(|record| (record, automation)))
}

pub async fn get(cx: &Context, id: &ConnectorId) -> Result<View, ApiError> {
    let (record, automation) = find(cx, id).await?.ok_or_else(not_found)?;
    Ok(record.view(cx, automation))
}

pub async fn list(cx: &Context) -> Result<Vec<View>, StoreError> {
    let records = format!("SELECT {COLUMNS} FROM connectors ORDER BY id");
    let automations = format!("{} WHERE id IN (SELECT automation FROM connectors) ORDER BY id", automation::SELECT);
    let [records, automations] =
        cx.store().read_together([records.as_str().into(), automations.as_str().into()]).await?;
    let automations: Vec<Automation> = automations.all()?;
    let view = |record: Record| {
        let index = automations.binary_search_by_key(&record.automation.as_deref(), |known| Some(known.id.as_str()));
        record.view(cx, index.ok().and_then(|index| automations.get(index)).cloned())
    };
    Ok(records.all()?.into_iter().map(view).collect())
}

pub async fn put(cx: &Context, id: ConnectorId, draft: Draft) -> Result<View, ApiError> {
    if draft.id.is_some_and(|named| named != id) {
        return Err(ApiError::invalid_field("id", format!("it differs from {id}, the id in the address")));
    }
    let owner = draft.owner.unwrap_or_else(Owner::host);
    let mut config = draft.config;
    let automation_id = config.get("automation").and_then(Value::as_str).map(str::to_owned);
    let lookup = params!(id = id, owner = owner, automation = automation_id);
    let [stored, automation] = cx
        .store()
        .read_together([
            lookup.bind(&format!("SELECT {COLUMNS} FROM connectors WHERE id = :id AND owner = :owner")),
            lookup.bind(&format!("{} WHERE id = :automation", automation::SELECT)),
        ])
        .await?;
    let stored = stored.first::<Record>()?.map(|record| record.secrets).unwrap_or_default();
    let automation: Option<Automation> = automation.first()?;

    let secrets = SealedSecrets::take_from(&mut config, &stored, cx.vault(), Scope { id: &id, owner: &owner })?;
    let adapter = draft.adapter.unwrap_or_else(|| WEBHOOK.to_owned());
    let record = Record { id, adapter, owner, title: draft.title, automation: automation_id, secrets, config };
    let connector = record.open(cx, automation.clone()).map_err(|problem| problem.error)?;
    if let Target::Automation(automation) = &connector.target {
        automation
            .check_owner(&record.id, &record.owner)
            .map_err(|problem| ApiError::invalid_field("config.automation", problem))?;
    }
    save(cx, &record, &stored, automation.as_ref()).await?;
    Ok(record.view(cx, automation))
}

/// Writes the record only if what it was checked against is still there: a kept secret must not
/// undo a rotation, nor may the automation have gone or changed hands.
async fn save(
    cx: &Context,
    record: &Record,
    stored: &SealedSecrets,
    automation: Option<&Automation>,
) -> Result<(), ApiError> {
    let save = params!(
        id = record.id,
        adapter = record.adapter,
        owner = record.owner,
        title = record.title,
        automation = record.automation,
        automation_owner = automation.map(|automation| &automation.owner),
        secrets = record.secrets,
        stored = stored,
        config = record.config,
        now = cx.now(),
    )
    .bind(
        "INSERT OR REPLACE INTO connectors (id, adapter, owner, title, automation, updated_at, secrets, config)
         SELECT :id, :adapter, :owner, :title, :automation, :now, :secrets, :config
         WHERE (SELECT owner FROM automations WHERE id = :automation) IS :automation_owner
           AND NOT EXISTS (SELECT 1 FROM connectors WHERE id = :id AND owner = :owner AND secrets NOT IN (:stored, :secrets))
         RETURNING id",
    );
    let [saved] = cx.store().write(vec![save]).await?;
    if saved.is_empty() {
        return Err(ApiError::conflict(
            "CHANGED_MEANWHILE",
            "the connector or its automation changed meanwhile: save it again",
        ));
    }
    Ok(())
}

/// Calls that it has accepted still run.
pub async fn remove(cx: &Context, id: &ConnectorId) -> Result<(), ApiError> {
    let params = params!(id = id);
    if cx.store().read(params.bind("SELECT id FROM connectors WHERE id = :id")).await?.is_empty() {
        return Err(not_found());
    }
    let [] = cx.store().write(vec![params.bind("DELETE FROM connectors WHERE id = :id")]).await?;
    Ok(())
}
