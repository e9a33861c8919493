//! What is known of a chat connector besides its record: its rate limit, its faults, and who holds its bridge.

use std::collections::BTreeMap;

use hookwake_core::ids::ConnectorId;
use hookwake_core::message::Source;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::{Context, Timestamp, params};
use serde::Deserialize;

use crate::connector;

#[derive(Default, Deserialize)]
pub(super) struct State {
    id: Option<ConnectorId>,
    pub(super) quiet_until: Option<Timestamp>,
    pub(super) refusal: Option<String>,
    pub(super) holder: Option<String>,
    held_until: Option<Timestamp>,
    problem: Option<String>,
}

pub struct ChatHealth {
    pub id: ConnectorId,
    pub source: Source,
    pub problem: Option<String>,
}

impl State {
    pub(super) async fn of(cx: &Context, id: &ConnectorId) -> Result<Self, StoreError> {
        let find = params!(id = id).bind("SELECT * FROM connector_states WHERE id = :id");
        Ok(cx.store().read(find).await?.first()?.unwrap_or_default())
    }

    fn is_held(&self, now: Timestamp) -> bool {
        self.held_until > Some(now)
    }
}

/// With `None`, the token is taken as good again.
pub(crate) fn note_refusal(id: &ConnectorId, refusal: Option<&str>) -> Statement {
    params!(id = id, refusal = refusal).bind(match refusal {
        Some(_) => "INSERT INTO connector_states (id, refusal) VALUES (:id, :refusal) ON CONFLICT DO UPDATE SET refusal = :refusal",
        None => "UPDATE connector_states SET refusal = NULL WHERE id = :id AND refusal IS NOT NULL",
    })
}

pub(super) fn note_limit(id: &ConnectorId, until: Timestamp) -> Statement {
    params!(id = id, until = until).bind(
        "INSERT INTO connector_states (id, quiet_until) VALUES (:id, :until)
         ON CONFLICT DO UPDATE SET quiet_until = max(coalesce(quiet_until, 0), :until)",
    )
}

pub async fn chat_health(cx: &Context) -> Result<Vec<ChatHealth>, StoreError> {
    let states: Vec<State> = cx.store().read("SELECT * FROM connector_states").await?.all()?;
    let mut states: BTreeMap<_, _> = states.into_iter().filter_map(|state| Some((state.id.clone()?, state))).collect();
    let health = |view: connector::View| {
        let source = Source::named(&view.adapter)?;
        let needs_bridge = hookwake_chats::platform(source)?.edge().is_none();
        let state = states.remove(&view.id).unwrap_or_default();
        let is_unheld = needs_bridge && !state.is_held(cx.now());
        let unheld =
            is_unheld.then(|| format!("no runner holds it: add [bridges.{}] to a runner's hookwake.toml", view.id));
        Some(ChatHealth { id: view.id, source, problem: view.problem.or(unheld).or(state.problem).or(state.refusal) })
    };
    Ok(connector::list(cx).await?.into_iter().filter_map(health).collect())
}
