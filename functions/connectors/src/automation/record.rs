//! Saving, reading and removing automations.

use hookwake_core::ids::{AutomationId, ConnectorId, Owner};
use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::Deserialize;

use super::{Automation, SELECT, file};
use crate::place::check_place;
use crate::record_version::RecordVersion;

const SOURCE: &str = "SELECT source FROM automations WHERE id = :id";
const STARTERS: &str = "SELECT id FROM connectors WHERE automation = :id";
/// Each run is a statement in the batch that stores its call, and D1 allows 50 in all.
const MOST_AUTOMATIONS_A_CONNECTOR: usize = 16;

/// The connectors that stand in the way of saving, and how. It holds in the batch that saves, so
/// it has [`Owner::may_start`] in SQL.
const OBSTACLES: &str = "
    SELECT * FROM (
        SELECT linked.id, connectors.owner, CASE
            WHEN connectors.id IS NULL THEN 'missing'
            WHEN connectors.owner NOT IN ('host', :owner) AND connectors.owner NOT LIKE 'root:%' THEN 'owner'
            WHEN NOT is_trigger THEN NULL
            WHEN adapter != 'webhook' OR connectors.automation IS NOT NULL OR config ->> 'bot' IS NOT NULL THEN 'taken'
            WHEN (SELECT count(*) FROM triggers WHERE connector = linked.id AND automation != :id) >= :most THEN 'full'
        END AS obstacle
        FROM (
            SELECT value ->> 'connector' AS id, 1 AS is_trigger FROM json_each(:triggers)
            UNION ALL
            SELECT id, 0 FROM connectors WHERE automation = :id
        ) AS linked LEFT JOIN connectors ON connectors.id = linked.id
    ) WHERE obstacle IS NOT NULL";

#[derive(Deserialize)]
#[serde(tag = "obstacle", rename_all = "lowercase")]
enum Obstacle {
    Missing { id: ConnectorId },
    Owner { id: ConnectorId, owner: Owner },
    Taken { id: ConnectorId },
    Full { id: ConnectorId },
}

/// A file that is refused leaves the previous one in place. With `based_on`, it replaces no other version.
/// Repeating a save that has gone through is no conflict.
pub async fn put(
    cx: &Context,
    id: AutomationId,
    source: &str,
    based_on: Option<&RecordVersion>,
) -> Result<Automation, ApiError> {
    let automation = file::parse(id, source)?;
    let replaced = match based_on {
        Some(version) => {
            let stored = find_source(cx, &automation.id).await?;
            stored.filter(|stored| RecordVersion::of(Some(stored)) == *version)
        }
        None => None,
    };
    if let Some(place) = &automation.deliver_to {
        check_place(cx, place, &automation.owner, "front matter.deliverTo").await?;
    }
    let params = params!(
        deliver_to = automation.deliver_to,
        id = automation.id,
        owner = automation.owner,
        title = automation.title,
        agent = automation.agent,
        enabled = automation.enabled,
        triggers = automation.triggers,
        template = automation.template,
        source = source,
        replaces_any = based_on.is_none(),
        may_be_absent = based_on == Some(&RecordVersion::ABSENT),
        replaced = replaced,
        most = MOST_AUTOMATIONS_A_CONNECTOR,
        now = cx.now(),
    );
    // Each of these holds both before and after the batch's first statement.
    let is_current =
        format!("(:replaces_any OR ({SOURCE}) IN (:replaced, :source) OR :may_be_absent AND NOT EXISTS ({SOURCE}))");
    let is_clear = format!("{is_current} AND NOT EXISTS ({OBSTACLES})");
    let [current, obstacles] = cx
        .store()
        .reconfigure(vec![
            params.bind(&format!(
                "INSERT OR REPLACE INTO automations (id, owner, title, agent, enabled, updated_at, triggers, template, source,
                                                     deliver_to)
                 SELECT :id, :owner, :title, :agent, :enabled, :now, :triggers, :template, :source, :deliver_to
                 WHERE {is_clear}"
            )),
            params.bind(&format!("DELETE FROM triggers WHERE automation = :id AND {is_clear}")),
            params.bind(&format!(
                "INSERT OR IGNORE INTO triggers (connector, automation)
                 SELECT value ->> 'connector', :id FROM json_each(:triggers) WHERE {is_clear}"
            )),
            params.bind(&format!("SELECT 1 AS is_current WHERE {is_current}")),
            params.bind(OBSTACLES),
        ])
        .await?;
    if let Some(version) = based_on.filter(|_| current.is_empty()) {
        return Err(version.conflict(format!("the automation {}", automation.id)));
    }
    let (field, problem) = match obstacles.first()? {
        None => return Ok(automation),
        Some(Obstacle::Owner { id, owner }) => ("owner", automation.check_owner(&id, &owner).err().unwrap_or_default()),
        Some(Obstacle::Missing { id }) => ("triggers", format!("there is no connector {id}: save it first")),
        Some(Obstacle::Taken { id }) => {
            ("triggers", format!("the connector {id} fires none: only a webhook with no bot or automation does"))
        }
        Some(Obstacle::Full { id }) => (
            "triggers",
            format!("the connector {id} fires {MOST_AUTOMATIONS_A_CONNECTOR} automations, which is the limit"),
        ),
    };
    Err(ApiError::invalid_field(field, problem))
}

/// The file, as it was saved.
pub async fn source(cx: &Context, id: &AutomationId) -> Result<String, ApiError> {
    let source = find_source(cx, id).await?;
    source.ok_or_else(|| ApiError::not_found("AUTOMATION_NOT_FOUND", format!("there is no automation {id}")))
}

/// The digest of its [`source`].
pub async fn version(cx: &Context, id: &AutomationId) -> Result<RecordVersion, StoreError> {
    Ok(RecordVersion::of(find_source(cx, id).await?.as_deref()))
}

async fn find_source(cx: &Context, id: &AutomationId) -> Result<Option<String>, StoreError> {
    cx.store().read(params!(id = id).bind(SOURCE)).await?.value()
}

pub async fn list(cx: &Context) -> Result<Vec<Automation>, StoreError> {
    cx.store().read(format!("{SELECT} ORDER BY id").as_str()).await?.all()
}

/// Refused while a connector names it. Runs that it has started keep their copy of the prompt.
pub async fn remove(cx: &Context, id: &AutomationId) -> Result<(), ApiError> {
    source(cx, id).await?;
    let params = params!(id = id);
    let remove = params.bind(&format!("DELETE FROM automations WHERE id = :id AND NOT EXISTS ({STARTERS})"));
    let untrigger = params.bind(&format!("DELETE FROM triggers WHERE automation = :id AND NOT EXISTS ({STARTERS})"));
    let [starters] = cx.store().reconfigure(vec![remove, untrigger, params.bind(STARTERS)]).await?;
    match starters.value::<ConnectorId>()? {
        Some(connector) => Err(ApiError::conflict(
            "AUTOMATION_IN_USE",
            format!("the connector {connector} starts {id}: change or remove that connector first"),
        )),
        None => Ok(()),
    }
}
