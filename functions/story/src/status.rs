//! How the gateway stands: its runners, its backlog, its spending, and what needs a look.

use std::time::Duration;

use hookwake_core::ids::{ConnectorId, MessageId};
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_runs::agents::{self, AgentStatus};
use hookwake_runs::approvals::{self, Approval};
use hookwake_runs::runners::{self, RunnerStatus};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::health::{self, Health, Subject};

/// No count goes past it.
pub const MOST_COUNTED: u32 = 1000;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DAYS: u32 = 14;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = GatewayStatus)]
pub struct Status {
    pub runners: Vec<RunnerStatus>,
    pub agents: Vec<AgentStatus>,
    pub approvals: Vec<Approval>,
    /// The last 14 in UTC, today last.
    pub days: Vec<Day>,
    #[serde(flatten)]
    pub counts: Counts,
    pub health: Health,
    /// Those of `health` that are a connector's own, for clients that are older than that field.
    problems: Vec<ConnectorProblem>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(rename_all = "camelCase")]
pub struct Counts {
    pub running: u32,
    /// Up to 1,000, as are the next two.
    pub waiting: u32,
    pub quarantined: u32,
    pub dead_deliveries: u32,
    /// The message of the newest of those.
    pub last_undelivered: Option<MessageId>,
    pub connectors: u32,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Day {
    #[serde(serialize_with = "Timestamp::rfc3339")]
    pub day: Timestamp,
    pub runs: u32,
    pub failures: u32,
    pub usd: f64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
struct ConnectorProblem {
    connector: ConnectorId,
    problem: String,
}

pub async fn status(cx: &Context) -> Result<Status, ApiError> {
    let first_day = cx.now().start_of_day() - DAY * (DAYS - 1);
    let count = |rows: &str| format!("(SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT {MOST_COUNTED}))");
    let dead =
        "deliveries INDEXED BY deliveries_open WHERE state != 'delivered' AND state = 'dead' AND kind != 'typing'";
    let counts = format!(
        "SELECT {} AS running, {} AS waiting, {} AS quarantined, {} AS dead_deliveries, {} AS connectors,
                (SELECT message FROM (SELECT key, message FROM {dead} LIMIT {MOST_COUNTED}) ORDER BY key DESC LIMIT 1) AS last_undelivered",
        count("runs INDEXED BY runs_running WHERE state = 'running'"),
        count("runs INDEXED BY runs_open WHERE finished_at IS NULL AND state != 'running' AND leader IS NULL"),
        count("messages INDEXED BY messages_quarantined WHERE disposition = 'quarantined'"),
        count(dead),
        count("connectors"),
    );
    let days = "SELECT day, max(sum(runs), 0) AS runs, sum(failures) AS failures, total(usd) AS usd FROM agent_days WHERE day >= :first GROUP BY day";
    let [counts, days] =
        cx.store().read_together([counts.as_str().into(), params!(first = first_day).bind(days)]).await?;
    let days: Vec<Day> = days.all()?;
    let day = |day| {
        days.iter().find(|known| known.day == day).cloned().unwrap_or(Day { day, runs: 0, failures: 0, usd: 0.0 })
    };

    let health = health::judge(cx).await?;
    let problems = health.problems.iter().filter_map(|each| match &each.subject {
        Subject::Connector(id) | Subject::Refusals(id) => {
            Some(ConnectorProblem { connector: id.clone(), problem: each.problem.clone() })
        }
        _ => None,
    });
    Ok(Status {
        runners: runners::list(cx).await?,
        agents: agents::list(cx).await?,
        approvals: approvals::pending(cx).await?,
        days: (0..DAYS).map(|index| day(first_day + DAY * index)).collect(),
        counts: counts.first()?.ok_or_else(|| ApiError::internal("a count gave no row"))?,
        problems: problems.collect(),
        health,
    })
}
