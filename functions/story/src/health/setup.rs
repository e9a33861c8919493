//! The connectors and automations, and which starts which.

use std::collections::BTreeMap;

use hookwake_connectors::View;
use hookwake_core::Context;
use hookwake_core::ids::{AgentName, ConnectorId};
use hookwake_core::ports::StoreError;
use hookwake_store::automations::{self, Automation};

pub(super) struct Setup {
    pub(super) connectors: Vec<View>,
    pub(super) automations: Vec<Automation>,
}

impl Setup {
    pub(super) async fn read(cx: &Context) -> Result<Self, StoreError> {
        Ok(Self { connectors: hookwake_connectors::list(cx).await?, automations: automations::list(cx).await? })
    }

    pub(super) fn connector(&self, id: &ConnectorId) -> Option<&View> {
        self.connectors.iter().find(|connector| connector.id == *id)
    }

    /// The automations that a connector's calls can start, enabled or not.
    pub(super) fn automations_of<'a>(&'a self, connector: &'a View) -> impl Iterator<Item = &'a Automation> {
        self.automations.iter().filter(|automation| connector.can_start(automation))
    }

    pub(super) fn connectors_of(&self, automation: &Automation) -> Vec<ConnectorId> {
        let starters = self.connectors.iter().filter(|connector| connector.can_start(automation));
        starters.map(|connector| connector.id.clone()).collect()
    }

    /// The connectors whose answers `poster` posts, by their own `deliverTo` or by an automation's.
    pub(super) fn connectors_posting_through(&self, poster: &ConnectorId) -> impl Iterator<Item = ConnectorId> {
        let posting = self.connectors.iter().filter(move |connector| {
            let of_automations = self.automations_of(connector).filter_map(|automation| automation.deliver_to.clone());
            of_automations.chain(connector.deliver_to()).any(|place| place.connector == *poster)
        });
        posting.map(|connector| connector.id.clone())
    }

    /// Each agent that a call can start, with the connectors whose calls do.
    pub(super) fn connectors_by_agent(&self) -> BTreeMap<AgentName, Vec<ConnectorId>> {
        let mut by_agent = BTreeMap::<_, Vec<_>>::new();
        for connector in &self.connectors {
            let enabled = self.automations_of(connector).filter(|automation| automation.enabled);
            for agent in enabled.map(|automation| automation.agent.clone()).chain(connector.agent()) {
                by_agent.entry(agent).or_default().push(connector.id.clone());
            }
        }
        by_agent.values_mut().for_each(Vec::dedup);
        by_agent
    }
}
