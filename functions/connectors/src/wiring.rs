//! What a saved connector is wired to. The other end can change after the connector was checked.

use hookwake_core::Place;
use hookwake_core::ids::{AgentName, Owner};
use serde::de::DeserializeOwned;

use crate::adapter::{Adapter, is_bridged};
use crate::automation::Automation;
use crate::opening::Bot;
use crate::place::Poster;
use crate::view::View;

impl View {
    /// The agent that its calls start with their own text. Only an `amc` connector has one without naming it.
    pub fn agent(&self) -> Option<AgentName> {
        let named = self.field("bot").map(|Bot(agent)| agent);
        named.or_else(|| (self.adapter == Adapter::Amc.name()).then(AgentName::default_agent))
    }

    /// Whether it names the automation, or fires one of its triggers.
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

    /// Why this connector cannot post to `place` for something of `owner`.
    pub fn obstacle_to_posting(&self, place: &Place, owner: &Owner) -> Option<String> {
        let poster = Poster { adapter: self.adapter.clone(), owner: self.owner.clone() };
        let has_credential = ["token", "privateKey"].into_iter().any(|field| self.config.contains_key(field));
        let can_sign_in = has_credential || is_bridged(&self.adapter);
        poster
            .obstacle(place, owner)
            .or_else(|| (!can_sign_in).then(|| format!("the connector {} has no token", self.id)))
    }

    fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.config.get(name)?).ok()
    }
}
