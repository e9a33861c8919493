//! The agents, automations and places that a saved connector points to. Each can change after the connector was
//! saved, so the health checks ask again.

use hookwake_core::Place;
use hookwake_core::ids::{AgentName, Owner};
use hookwake_store::automations::Automation;
use serde::de::DeserializeOwned;

use crate::adapter::{Adapter, is_bridged};
use crate::opening::Bot;
use crate::place::posting_obstacle;
use crate::view::View;

impl View {
    /// The agent that gets a call's own text as its prompt. Only an `amc` connector has one without naming it.
    pub fn agent(&self) -> Option<AgentName> {
        let named = self.field("bot").map(|Bot(agent)| agent);
        named.or_else(|| (self.adapter == Adapter::Amc.name()).then(AgentName::default_agent))
    }

    /// Whether the connector names `automation`, or fires one of its triggers.
    pub fn can_start(&self, automation: &Automation) -> bool {
        if let Some(named) = self.config.get("automation").and_then(|named| named.as_str()) {
            return named == automation.id.as_str();
        }
        self.adapter == Adapter::Webhook.name()
            && automation.trigger_connectors().any(|id| *id == self.id)
            && self.agent().is_none()
    }

    pub fn deliver_to(&self) -> Option<Place> {
        self.field("deliverTo")
    }

    /// Why this connector cannot post to `place` for a connector or an automation of `owner`.
    pub fn obstacle_to_posting(&self, place: &Place, owner: &Owner) -> Option<String> {
        let has_credential = ["token", "privateKey"].into_iter().any(|field| self.config.contains_key(field));
        let can_sign_in = has_credential || is_bridged(&self.adapter);
        posting_obstacle(&self.adapter, &self.owner, place, owner)
            .or_else(|| (!can_sign_in).then(|| format!("the connector {} has no token", self.id)))
    }

    fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.config.get(name)?).ok()
    }
}
