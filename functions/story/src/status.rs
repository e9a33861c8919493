//! How the gateway stands: its runners, its backlog, its spending, and what needs a look.

use std::time::Duration;

use hookwake_core::ids::ConnectorId;
use hookwake_core::{ApiError, Context};
use hookwake_runs::agents;
use hookwake_store::reports::counts::{self, Counts, Day};
use hookwake_store::runs::agents::AgentStatus;
use hookwake_store::runs::approvals::{self, Approval};
use hookwake_store::runs::runners::{self, RunnerStatus};
use serde::Serialize;
use utoipa::ToSchema;

use crate::health::{self, Health, Subject};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DAYS: u32 = 14;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = GatewayStatus)]
pub struct Status {
    pub runners: Vec<RunnerStatus>,
    pub agents: Vec<AgentStatus>,
    pub approvals: Vec<Approval>,
    /// The figures of the last 14 days in UTC, oldest first.
    pub days: Vec<Day>,
    #[serde(flatten)]
    pub counts: Counts,
    pub health: Health,
    /// The connector problems from `health`, repeated for older clients that do not read `health`.
    problems: Vec<ConnectorProblem>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
struct ConnectorProblem {
    connector: ConnectorId,
    problem: String,
}

pub async fn status(cx: &Context) -> Result<Status, ApiError> {
    let first_day = cx.now().start_of_day() - DAY * (DAYS - 1);
    let (counts, days) = counts::with_days(cx, first_day).await?;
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
        counts: counts.ok_or_else(|| ApiError::internal("a count gave no row"))?,
        problems: problems.collect(),
        health,
    })
}
