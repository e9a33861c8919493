//! Automations: prompt templates that a connector starts.

mod file;
mod record;
mod trigger;

use hookwake_core::ApiError;
use hookwake_core::Place;
use hookwake_core::event::Event;
use hookwake_core::ids::{AgentName, AutomationId, ConnectorId, Owner};
use hookwake_store::runs::NewRun;
use hookwake_store::sql::{flag_column, json_column};
use serde::{Deserialize, Serialize};

pub use record::{list, put, remove, source, version};
use trigger::Trigger;

pub(crate) const SELECT: &str = "SELECT id, owner, title, agent, enabled, triggers, template, coalesce(deliver_to, 'null') AS deliver_to FROM automations";

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Automation {
    pub id: AutomationId,
    pub owner: Owner,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub agent: AgentName,
    #[serde(deserialize_with = "flag_column")]
    pub enabled: bool,
    #[serde(deserialize_with = "json_column")]
    #[schema(value_type = Vec<Object>)]
    triggers: Vec<Trigger>,
    #[serde(
        rename(serialize = "deliverTo"),
        deserialize_with = "json_column",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(rename = "deliverTo")]
    pub deliver_to: Option<Place>,
    #[serde(skip_serializing)]
    pub template: String,
}

impl Automation {
    /// The one that a connector's config names.
    pub(crate) fn named(id: &AutomationId, known: Vec<Self>) -> Result<Self, ApiError> {
        let missing =
            || ApiError::invalid_field("config.automation", format!("there is no automation {id}: save it first"));
        known.into_iter().find(|automation| automation.id == *id).ok_or_else(missing)
    }

    pub fn trigger_connectors(&self) -> impl Iterator<Item = &ConnectorId> {
        self.triggers.iter().map(|trigger| &trigger.connector)
    }

    /// The owner rule: one person's automation never reads another person's calls.
    pub(crate) fn check_owner(&self, connector: &ConnectorId, connector_owner: &Owner) -> Result<(), String> {
        if connector_owner.may_start(&self.owner) {
            return Ok(());
        }
        Err(format!(
            "the connector {connector} belongs to {connector_owner}, so it cannot start the automation {} of {}",
            self.id, self.owner
        ))
    }

    /// The run that a call starts, or why it starts none.
    pub fn run_for(&self, connector: &ConnectorId, connector_owner: &Owner) -> Result<NewRun, String> {
        self.check_owner(connector, connector_owner)?;
        if !self.enabled {
            return Err(format!("the automation {} is not enabled", self.id));
        }
        Ok(NewRun {
            automation: Some(self.id.clone()),
            template: Some(self.template.clone()),
            deliver_to: self.deliver_to.clone(),
            ..NewRun::of(&self.agent)
        })
    }

    /// The runs that a call starts: one for each automation, however many of its triggers allow the call.
    pub fn fire(automations: &[Self], connector: &ConnectorId, connector_owner: &Owner, event: &Event) -> Vec<NewRun> {
        let all = automations
            .iter()
            .flat_map(|automation| automation.triggers.iter().map(move |trigger| (automation, trigger)));
        let on_connector = Vec::from_iter(all.filter(|(_, trigger)| trigger.connector == *connector));
        let allowed = trigger::allowing(&Vec::from_iter(on_connector.iter().map(|(_, trigger)| *trigger)), event);
        let mut fired = Vec::from_iter(
            on_connector.into_iter().zip(allowed).filter_map(|(pair, is_allowed)| is_allowed.then_some(pair)),
        );
        fired.dedup_by(|(later, _), (earlier, _)| later.id == earlier.id);
        let runs = fired.into_iter().filter_map(|(automation, trigger)| {
            let run = automation.run_for(connector, connector_owner);
            let run = run.inspect_err(|reason| tracing::info!(%connector, %reason, "trigger not fired")).ok()?;
            Some(NewRun { trigger_title: trigger.title.clone(), ..run })
        });
        runs.collect()
    }
}
