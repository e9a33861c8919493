//! Saving, reading and removing automations.

use hookwake_core::ids::{AutomationId, ConnectorId, Owner};
use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context, params};
use serde::Deserialize;

use super::{Automation, SELECT, file};

const STARTERS: &str = "SELECT id, owner FROM connectors WHERE automation = :id";
/// [`Owner::may_start`] in SQL, so that the rule holds in the batch that saves.
const MAY_START: &str = "(connectors.owner IN ('host', :owner) OR connectors.owner LIKE 'root:%')";

/// A connector that starts an automation.
#[derive(Deserialize)]
struct Starter {
    id: ConnectorId,
    owner: Owner,
}

/// A file that is refused leaves the previous one in place.
pub async fn put(cx: &Context, id: AutomationId, source: &str) -> Result<Automation, ApiError> {
    let automation = file::parse(id, source)?;
    let params = params!(
        id = automation.id,
        owner = automation.owner,
        title = automation.title,
        agent = automation.agent,
        enabled = automation.enabled,
        template = automation.template,
        source = source,
        now = cx.now(),
    );
    let barred = format!("{STARTERS} AND NOT {MAY_START}");
    let [barred] = cx
        .store()
        .write(vec![
            params.bind(&format!(
                "INSERT OR REPLACE INTO automations (id, owner, title, agent, enabled, updated_at, template, source)
                 SELECT :id, :owner, :title, :agent, :enabled, :now, :template, :source WHERE NOT EXISTS ({barred})"
            )),
            params.bind(&barred),
        ])
        .await?;
    for Starter { id, owner } in barred.all()? {
        automation.check_owner(&id, &owner).map_err(|problem| ApiError::invalid_field("owner", problem))?;
    }
    Ok(automation)
}

/// The file, as it was saved.
pub async fn source(cx: &Context, id: &AutomationId) -> Result<String, ApiError> {
    let source = cx.store().read(params!(id = id).bind("SELECT source FROM automations WHERE id = :id")).await?;
    source.value()?.ok_or_else(|| ApiError::not_found("AUTOMATION_NOT_FOUND", format!("there is no automation {id}")))
}

pub async fn list(cx: &Context) -> Result<Vec<Automation>, StoreError> {
    cx.store().read(format!("{SELECT} ORDER BY id").as_str()).await?.all()
}

/// Refused while a connector names it. Runs that it has started keep their copy of the prompt.
pub async fn remove(cx: &Context, id: &AutomationId) -> Result<(), ApiError> {
    source(cx, id).await?;
    let params = params!(id = id);
    let remove = params.bind(&format!("DELETE FROM automations WHERE id = :id AND NOT EXISTS ({STARTERS})"));
    let [starters] = cx.store().write(vec![remove, params.bind(STARTERS)]).await?;
    match starters.first()? {
        Some(Starter { id: connector, .. }) => Err(ApiError::conflict(
            "AUTOMATION_IN_USE",
            format!("the connector {connector} starts {id}: change or remove that connector first"),
        )),
        None => Ok(()),
    }
}
