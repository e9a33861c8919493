//! Saving and removing connectors.

use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::{ApiError, Context, PublicOrigin};
use hookwake_store::HasStore;
use hookwake_store::outbox::{NEXT_DUE, offer, wake_if_due};
use hookwake_store::params;
use hookwake_store::runs::{Pace, Removal, pause_connector};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::adapter::Adapter;
use crate::automation::Automation;
use crate::open::{Connector, not_found};
use crate::place::{Poster, check_place};
use crate::policy::Policy;
use crate::record::{self, Record, SELECT, automations_of};
use crate::record_version::RecordVersion;
use crate::secrets::{Scope, SealedSecrets};
use crate::view::{self, View};

/// SQL for all that was saved of the connector `:id`, as one text.
const SNAPSHOT: &str = "SELECT json_array(adapter, owner, title, secrets, config) FROM connectors WHERE id = :id";

/// A record as an operator sends it.
#[derive(Deserialize, utoipa::ToSchema)]
#[schema(as = ConnectorDraft)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    id: Option<ConnectorId>,
    adapter: Option<String>,
    owner: Option<Owner>,
    title: Option<String>,
    /// The manual lists its fields, under Connectors.
    #[schema(value_type = Object)]
    config: Map<String, Value>,
    // What a GET adds is ignored, so that its answer can be edited and sent back.
    #[serde(rename = "path")]
    #[schema(value_type = Option<String>, read_only)]
    _path: Option<IgnoredAny>,
    #[serde(rename = "url")]
    #[schema(value_type = Option<String>, read_only)]
    _url: Option<IgnoredAny>,
    #[serde(rename = "state")]
    #[schema(value_type = Option<String>, read_only)]
    _state: Option<IgnoredAny>,
    #[serde(rename = "paused")]
    #[schema(value_type = Option<bool>, read_only)]
    _paused: Option<IgnoredAny>,
    #[serde(rename = "problem", alias = "warning")]
    #[schema(value_type = Option<String>, read_only)]
    _remark: Option<IgnoredAny>,
    #[serde(rename = "registration")]
    #[schema(value_type = Option<Object>, read_only)]
    _registration: Option<IgnoredAny>,
}

/// What a draft was checked against, which must still be stored when it is written.
struct Basis<'a> {
    secrets: &'a SealedSecrets,
    automation: Option<&'a Automation>,
    /// With `Some`, the whole record must be unchanged: this [`SNAPSHOT`], or still absent.
    snapshot: Option<Option<&'a str>>,
}

pub async fn version(cx: &Context, id: &ConnectorId) -> Result<RecordVersion, StoreError> {
    let snapshot = cx.store().read(params!(id = id).bind(SNAPSHOT)).await?.value::<String>()?;
    Ok(RecordVersion::of(snapshot.as_deref()))
}

/// With `based_on`, it replaces no other version. Repeating a save that has gone through is no conflict.
///
/// A platform that takes registrations is then told the connector's URL: at the host's public origin if it has one, and
/// otherwise at `origin`. If it refuses, the connector stays saved, and its view says so.
pub async fn put(
    cx: &Context,
    id: ConnectorId,
    draft: Draft,
    origin: &str,
    based_on: Option<&RecordVersion>,
) -> Result<View, ApiError> {
    if draft.id.is_some_and(|named| named != id) {
        return Err(ApiError::invalid_field("id", format!("it differs from {id}, the id in the address")));
    }
    let owner = draft.owner.unwrap_or_else(Owner::host);
    let mut config = draft.config;
    let automation = config.get("automation").and_then(Value::as_str).map(str::to_owned);
    let lookup = params!(id = id, automation = automation);
    let reads = [&format!("{SELECT} WHERE id = :id"), SNAPSHOT, &automations_of(":automation")];
    let [stored, snapshot, automations] = cx.store().read_together(reads.map(|sql| lookup.bind(sql))).await?;
    let (snapshot, automations): (Option<String>, Vec<Automation>) = (snapshot.value()?, automations.all()?);

    // A secret is kept only under the same owner, and a change of owner must not open a connector.
    let mut stored = stored.first::<Record>()?;
    let registration = stored.as_mut().map(|stored| std::mem::take(&mut stored.registration)).unwrap_or_default();
    let paused_at = stored.as_ref().and_then(|stored| stored.paused_at);
    if stored.as_ref().is_some_and(|stored| stored.owner != owner && stored.secrets.is_kept_by(&config)) {
        return Err(ApiError::invalid_field("config.secret", "give it again: none is kept when the owner changes"));
    }
    let stored = stored.filter(|stored| stored.owner == owner).map(|stored| stored.secrets).unwrap_or_default();
    let secrets = SealedSecrets::take_from(&mut config, &stored, cx.vault(), Scope { id: &id, owner: &owner })?;
    let adapter = draft.adapter.unwrap_or_else(|| Adapter::Webhook.name().to_owned());
    let record =
        Record { id, adapter, owner, title: draft.title, automation, paused_at, registration, secrets, config };
    let connector = Connector::open(cx, &record, automations.clone()).map_err(|problem| problem.error)?;
    if let Connector::Chat(chat) = &connector {
        chat.check_credential()?;
    }
    let (policy, _) = Policy::split(&record.config)?;
    check_deliver_to(cx, &record, &policy).await?;

    let is_named = |automation: &&Automation| Some(automation.id.as_str()) == record.automation.as_deref();
    for automation in &automations {
        let field = if is_named(&automation) { "config.automation" } else { "owner" };
        automation.check_owner(&record.id, &record.owner).map_err(|problem| ApiError::invalid_field(field, problem))?;
    }
    let basis = Basis {
        secrets: &stored,
        automation: automations.iter().find(is_named),
        snapshot: based_on.map(|_| snapshot.as_deref()),
    };
    let is_stale = based_on.is_some_and(|version| *version != RecordVersion::of(snapshot.as_deref()));
    let is_saved = !is_stale && save(cx, &record, basis, policy.pace(matches!(connector, Connector::Chat(_)))).await?;
    if !is_saved && !is_stored(cx, &record).await? {
        let changed = || {
            ApiError::conflict("CHANGED_MEANWHILE", "the connector or its automation changed meanwhile: save it again")
        };
        return Err(based_on.map_or_else(changed, |version| version.conflict(format!("the connector {}", record.id))));
    }
    let origin = cx.public_origin().map_or(origin, |PublicOrigin(public)| &**public);
    let view = match &connector {
        Connector::Chat(chat) if chat.register(cx, origin, &record.registration).await? => {
            view::get(cx, &record.id).await?
        }
        _ => View::of(cx, record, automations),
    };
    if let Some(warning) = view.warning {
        tracing::warn!("a connector was saved with a risk: {warning}");
    }
    Ok(view)
}

async fn check_deliver_to(cx: &Context, record: &Record, policy: &Policy) -> Result<(), ApiError> {
    const FIELD: &str = "config.deliverTo";
    match &policy.deliver_to {
        None => Ok(()),
        Some(place) if place.connector == record.id => {
            Poster { adapter: record.adapter.clone(), owner: record.owner.clone() }.check(place, &record.owner, FIELD)
        }
        Some(place) => check_place(cx, place, &record.owner, FIELD).await,
    }
}

/// Writes the record only if what it was checked against is still there: a kept secret must not
/// undo a rotation, nor may the automation have gone or changed hands. Returns whether it was written.
async fn save(cx: &Context, record: &Record, basis: Basis<'_>, pace: Pace) -> Result<bool, StoreError> {
    let params = params!(
        id = record.id,
        adapter = record.adapter,
        owner = record.owner,
        title = record.title,
        automation = record.automation,
        automation_owner = basis.automation.map(|automation| &automation.owner),
        secrets = record.secrets,
        stored = basis.secrets,
        replaces_any = basis.snapshot.is_none(),
        snapshot = basis.snapshot,
        config = record.config,
        now = cx.now(),
    );
    let save = params.bind(&format!(
        "INSERT OR REPLACE INTO connectors (id, adapter, owner, title, automation, updated_at, secrets, config)
         SELECT :id, :adapter, :owner, :title, :automation, :now, :secrets, :config
         WHERE (SELECT owner FROM automations WHERE id = :automation) IS :automation_owner
           AND NOT EXISTS (SELECT 1 FROM connectors
             WHERE id = :id AND owner = :owner AND secrets NOT IN (:stored, :secrets))
           AND (:replaces_any OR ({SNAPSHOT}) IS :snapshot)"
    ));
    let is_saved = "EXISTS (SELECT 1 FROM connectors WHERE id = :id
                            AND (adapter, owner, title, secrets, config) IS (:adapter, :owner, :title, :secrets, :config))";
    let mut batch = vec![save];
    let has_new_secrets = !basis.secrets.has_same_values(&record.secrets, cx.vault(), record.scope());
    batch.extend(
        has_new_secrets
            .then(|| params.bind("UPDATE connector_states SET refusal = NULL WHERE id = :id AND refusal IS NOT NULL")),
    );
    batch.extend(pace.set(&params, is_saved));
    batch.push(params.bind(&format!("SELECT 1 AS saved WHERE {is_saved}")));
    let [saved] = cx.store().reconfigure(batch).await?;
    cx.bell().ring(&Topic::Work);
    Ok(!saved.is_empty())
}

/// Whether saving `record` would change nothing.
async fn is_stored(cx: &Context, record: &Record) -> Result<bool, StoreError> {
    Ok(record::find(cx, &record.id).await?.is_some_and(|(stored, _)| {
        (&stored.adapter, &stored.owner, &stored.title, &stored.config)
            == (&record.adapter, &record.owner, &record.title, &record.config)
            && stored.secrets.has_same_values(&record.secrets, cx.vault(), record.scope())
    }))
}

/// Returns what became of its queued runs.
pub async fn remove(cx: &Context, id: &ConnectorId) -> Result<Removal, ApiError> {
    let params = params!(id = id);
    if cx.store().read(params.bind("SELECT id FROM connectors WHERE id = :id")).await?.is_empty() {
        return Err(not_found());
    }
    let removal = Removal::preview(cx, id).await?;
    let mut batch = Removal::statements(id, cx.now());
    batch.extend([
        params.bind("DELETE FROM connectors WHERE id = :id"),
        params.bind("DELETE FROM bridge_cursors WHERE connector = :id"),
        offer::recall(id, cx.now()),
        NEXT_DUE.into(),
    ]);
    let [next_delivery] = cx.store().reconfigure(batch).await?;
    wake_if_due(cx, next_delivery)?;
    cx.bell().ring(&Topic::Work);
    Ok(removal)
}

pub async fn pause(cx: &Context, id: &ConnectorId, is_paused: bool) -> Result<View, ApiError> {
    view::get(cx, id).await?;
    pause_connector(cx, id, is_paused).await?;
    view::get(cx, id).await
}
