//! `GET /runner/v1/overview`: what `hookwake doctor` needs to know, for a runner's token.

use std::collections::BTreeMap;

use axum::Json;
use hookwake_access::Runner;
use hookwake_core::ids::AgentName;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_runs::runners::{self, RunnerStatus};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Of each kind of thing that names an agent, and of one agent's runs.
const MOST: usize = 1000;

/// An `amc` connector alone has an agent without naming one.
const CONNECTORS: &str = "
    SELECT id, coalesce(substr(config ->> '$.bot', length('bot://') + 1), :default_agent) AS agent
    FROM connectors WHERE config ->> '$.bot' IS NOT NULL OR adapter = 'amc' ORDER BY id LIMIT :most";

const AUTOMATIONS: &str = "SELECT id, agent FROM automations WHERE enabled ORDER BY id LIMIT :most";

/// One index seek finds each agent, however long the backlog is.
const BACKLOGS: &str = "
    WITH RECURSIVE busy (name) AS (
        SELECT min(agent) FROM runs INDEXED BY runs_open WHERE finished_at IS NULL
        UNION ALL
        SELECT (SELECT min(agent) FROM runs INDEXED BY runs_open WHERE finished_at IS NULL AND agent > name)
        FROM busy WHERE name IS NOT NULL LIMIT :most
    )
    SELECT name AS agent, (
        SELECT count(*) FROM (
            SELECT 1 FROM runs INDEXED BY runs_open
            WHERE finished_at IS NULL AND agent = name AND state != 'running' LIMIT :most
        )
    ) AS runs
    FROM busy WHERE name IS NOT NULL";

#[derive(utoipa::OpenApi)]
#[openapi(paths(overview))]
pub(crate) struct Api;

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

#[derive(Deserialize)]
struct Mention {
    id: String,
    agent: String,
}

#[derive(Deserialize)]
struct Backlog {
    agent: String,
    runs: u32,
}

/// Tell the gateway's version and time, its runners, and the agents that it has or may get work for
#[utoipa::path(get, path = "/runner/v1/overview", responses((status = 200, body = Overview)))]
pub(crate) async fn overview(_: Runner, cx: Context) -> Result<Json<Overview>, ApiError> {
    let params = params!(most = MOST, default_agent = AgentName::default_agent());
    let queries = [CONNECTORS, AUTOMATIONS, BACKLOGS].map(|sql| params.bind(sql));
    let [connectors, automations, backlogs] = cx.store().read_together(queries).await?;
    let truncated = [&connectors, &automations, &backlogs].iter().any(|rows| rows.0.len() >= MOST);

    let mut agents = BTreeMap::<String, NamedBy>::new();
    for Mention { id, agent } in connectors.all()? {
        agents.entry(agent).or_default().connectors.push(id);
    }
    for Mention { id, agent } in automations.all()? {
        agents.entry(agent).or_default().automations.push(id);
    }
    for Backlog { agent, runs } in backlogs.all::<Backlog>()?.into_iter().filter(|backlog| backlog.runs > 0) {
        agents.entry(agent).or_default().waiting_runs = runs;
    }
    let runners = runners::list(&cx).await?;
    Ok(Json(Overview { version: env!("CARGO_PKG_VERSION"), time: cx.now(), agents, truncated, runners }))
}
