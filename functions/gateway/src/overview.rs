//! `GET /runner/v1/overview`: what `hookwake doctor` needs to know, for a runner's token.

use std::collections::BTreeMap;

use axum::Json;
use hookwake_access::Runner;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_store::reports::agent_uses::{AgentBacklog, AgentUses, Mention};
use hookwake_store::runs::runners::{self, RunnerStatus};
use serde::Serialize;
use utoipa::ToSchema;

hookwake_core::routes!(self::overview);

#[derive(Serialize, ToSchema)]
pub(crate) struct Overview {
    version: &'static str,
    /// By the gateway's clock.
    #[serde(serialize_with = "Timestamp::rfc3339")]
    time: Timestamp,
    /// Each agent that something names, by its name.
    agents: BTreeMap<String, NamedBy>,
    /// Only the first 1,000 connectors, automations or agents with runs were read.
    truncated: bool,
    runners: Vec<RunnerStatus>,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct NamedBy {
    connectors: Vec<String>,
    /// Those that are enabled.
    automations: Vec<String>,
    /// Counted up to 1,000.
    waiting_runs: u32,
}

/// Tell the gateway's version and time, its runners, and the agents that it has or may get work for
#[utoipa::path(get, path = "/runner/v1/overview", responses((status = 200, body = Overview)))]
async fn overview(_: Runner, cx: Context) -> Result<Json<Overview>, ApiError> {
    let uses = AgentUses::read(&cx).await?;
    let truncated = uses.is_truncated();

    let mut agents = BTreeMap::<String, NamedBy>::new();
    for Mention { id, agent } in uses.connectors {
        agents.entry(agent).or_default().connectors.push(id);
    }
    for Mention { id, agent } in uses.automations {
        agents.entry(agent).or_default().automations.push(id);
    }
    for AgentBacklog { agent, runs } in uses.backlogs.into_iter().filter(|backlog| backlog.runs > 0) {
        agents.entry(agent).or_default().waiting_runs = runs;
    }
    let runners = runners::list(&cx).await?;
    Ok(Json(Overview { version: env!("CARGO_PKG_VERSION"), time: cx.now(), agents, truncated, runners }))
}
