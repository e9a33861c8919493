//! Which automations a call starts, and their runs.

use hookwake_core::ApiError;
use hookwake_core::event::Event;
use hookwake_core::ids::{AutomationId, ConnectorId, Owner};
use hookwake_store::automations::Automation;
use hookwake_store::runs::NewRun;

use super::trigger;

/// Picks the automation that a connector's config names.
pub(crate) fn named(id: &AutomationId, known: Vec<Automation>) -> Result<Automation, ApiError> {
    let missing =
        || ApiError::invalid_field("config.automation", format!("there is no automation {id}: save it first"));
    known.into_iter().find(|automation| automation.id == *id).ok_or_else(missing)
}

/// Checks that the connector may start the automation. One person's automation must never read another person's calls.
pub(crate) fn check_owner(
    automation: &Automation,
    connector: &ConnectorId,
    connector_owner: &Owner,
) -> Result<(), String> {
    if connector_owner.may_start(&automation.owner) {
        return Ok(());
    }
    Err(format!(
        "the connector {connector} belongs to {connector_owner}, so it cannot start the automation {} of {}",
        automation.id, automation.owner
    ))
}

/// The run that a call starts, or why it starts none.
pub fn run_for(automation: &Automation, connector: &ConnectorId, connector_owner: &Owner) -> Result<NewRun, String> {
    check_owner(automation, connector, connector_owner)?;
    if !automation.enabled {
        return Err(format!("the automation {} is not enabled", automation.id));
    }
    Ok(NewRun {
        automation: Some(automation.id.clone()),
        template: Some(automation.template.clone()),
        deliver_to: automation.deliver_to.clone(),
        ..NewRun::of(&automation.agent)
    })
}

/// The runs that a call starts through triggers. An automation gets one run, however many of its triggers allow the call.
pub fn fire(
    automations: &[Automation],
    connector: &ConnectorId,
    connector_owner: &Owner,
    event: &Event,
) -> Vec<NewRun> {
    let all =
        automations.iter().flat_map(|automation| automation.triggers.iter().map(move |trigger| (automation, trigger)));
    let on_connector = Vec::from_iter(all.filter(|(_, trigger)| trigger.connector == *connector));
    let allowed = trigger::allowing(&Vec::from_iter(on_connector.iter().map(|(_, trigger)| *trigger)), event);
    let mut fired = Vec::from_iter(
        on_connector.into_iter().zip(allowed).filter_map(|(pair, is_allowed)| is_allowed.then_some(pair)),
    );
    fired.dedup_by(|(later, _), (earlier, _)| later.id == earlier.id);
    let runs = fired.into_iter().filter_map(|(automation, trigger)| {
        let run = run_for(automation, connector, connector_owner);
        let run = run.inspect_err(|reason| tracing::info!(%connector, %reason, "trigger not fired")).ok()?;
        Some(NewRun { trigger_title: trigger.title.clone(), ..run })
    });
    runs.collect()
}
