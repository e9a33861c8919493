//! Saying what an open run waits for, and how each queue stands.

use crate::HasStore;
use crate::keys::RUN_KEY;
use crate::params;
use crate::sql::flag_column;
use hookwake_core::ids::{AgentName, ApprovalId, ConnectorId, RunId};
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use serde::Deserialize;

use super::agents::{self, AgentStatus};
use super::holds;
use super::runners::{self, Availability, RunnerStatus};
use super::view::{Run, RunState};

#[derive(Deserialize)]
struct Obstacles {
    connector: ConnectorId,
    /// The oldest open run of its agent and channel.
    head: Option<RunId>,
    approval: Option<ApprovalId>,
    not_before: Option<Timestamp>,
    reason: Option<String>,
    until: Option<Timestamp>,
    #[serde(flatten)]
    agent: AgentStatus,
}

pub async fn reason(cx: &Context, run: &Run, runners: &[RunnerStatus]) -> Result<Option<String>, StoreError> {
    let (message, slot) = run.merged_into.as_ref().unwrap_or(&run.id).parts();
    let params = agents::clock(cx.now()).and(params!(message = message, slot = slot, agent = run.agent));
    let find = format!(
        "SELECT connector, CASE WHEN hold IS NULL AND not_before > :now THEN not_before END AS not_before,
                held.reason, held.until, status.*,
                (SELECT id FROM runs AS head INDEXED BY runs_open
                 WHERE head.agent = runs.agent AND head.channel = runs.channel AND head.finished_at IS NULL
                 ORDER BY head.key LIMIT 1) AS head,
                (SELECT id FROM approvals WHERE approvals.run = key AND approvals.attempt = runs.attempt
                   AND decision IS NULL AND deadline > :now) AS approval
         FROM runs CROSS JOIN messages ON seq = key / 64 CROSS JOIN ({}) AS status LEFT JOIN ({}) AS held
         WHERE key = {RUN_KEY}",
        agents::status_of("SELECT :agent AS name", ""),
        holds::held_among(RUN_KEY),
    );
    Ok(cx
        .store()
        .read(params.bind(&find))
        .await?
        .first::<Obstacles>()?
        .and_then(|obstacles| obstacles.first(run, runners)))
}

impl Obstacles {
    fn first(self, run: &Run, runners: &[RunnerStatus]) -> Option<String> {
        let Self { connector, head, approval, not_before, reason, until, agent } = self;
        if run.state == RunState::Running {
            let stop = run.cancelled_at.map(|_| "it is cancelled, and its runner has yet to stop it".to_owned());
            let silence = run.awaited_until.map(|until| {
                format!("its runner is asleep or gone, and it may not start again: it waits until {until}, or until you cancel it")
            });
            return stop.or(silence).or(approval.map(|id| format!("it waits for an answer to the request {id}")));
        }
        let of_connector = reason.zip(until).map(|(reason, until)| match reason.as_str() {
            "paused" => format!("the connector {connector} is paused: run `hookwake resume connector {connector}`"),
            "hourly" => format!("its channel has had the runsPerHour of {connector}, so it waits until {until}"),
            _ => format!("it waits until {until} for more of its burst"),
        });
        let behind = head
            .filter(|_| run.state == RunState::Waiting)
            .map(|head| format!("it waits behind {head} in its channel"));
        let delayed = not_before.map(|until| match run.attempt {
            0 => format!("it waits for its message's files, until {until} at most"),
            _ => format!("it is tried again at {until}"),
        });
        Some(agent.explained().held.or(of_connector).or(behind).or(delayed).unwrap_or_else(|| unclaimed(run, runners)))
    }
}

fn unclaimed(Run { agent, error, .. }: &Run, runners: &[RunnerStatus]) -> String {
    match runners::availability(runners, agent) {
        Availability::Available(RunnerStatus { name, .. }) => match error {
            Some(error) => format!("it waits for the runner {name}, where its last attempt ended with: {error}"),
            None => format!("it waits for the runner {name} to have room for it"),
        },
        Availability::CannotStart(RunnerStatus { name, .. }, reason) => {
            format!("it waits for the runner {name}, which cannot start {agent}: {reason}")
        }
        Availability::Away(RunnerStatus { name, seen_at, .. }) => {
            format!("it waits for the runner {name}, which was last seen at {seen_at}")
        }
        Availability::NoRunners => "it waits for a runner, and none has connected: start `hookwake work`".to_owned(),
        Availability::Missing => format!(
            "it waits for a runner that has the agent {agent}: add [agents.{agent}] to a runner's hookwake.toml"
        ),
    }
}

/// The run that a claim for its agent would look at first.
#[derive(Deserialize)]
pub struct NextRun {
    pub id: RunId,
    pub agent: AgentName,
    pub ready_at: Timestamp,
    /// Why a runner handed it back without working on it, unless its agent is at work again.
    pub deferred_for: Option<String>,
    /// Of any agent, since agents share a runner's slots.
    #[serde(deserialize_with = "flag_column")]
    pub is_anything_running: bool,
}

/// A connector with a run that its hourly cap holds.
#[derive(Deserialize)]
pub struct CappedConnector {
    pub connector: ConnectorId,
    pub until: Timestamp,
}

const NEXT_RUNS: &str = "
    SELECT runs.id, agent, ready_at,
           CASE WHEN attempt > interruptions AND NOT EXISTS (
               SELECT 1 FROM runs AS going INDEXED BY runs_running WHERE going.state = 'running' AND going.agent = wanted.value
           ) THEN substr(error, 1, 500) END AS deferred_for,
           EXISTS (SELECT 1 FROM runs INDEXED BY runs_running WHERE state = 'running') AS is_anything_running
    FROM json_each(:agents) AS wanted CROSS JOIN runs ON runs.key = (
        SELECT key FROM runs INDEXED BY runs_ready
        WHERE state = 'ready' AND agent = wanted.value AND ready_at >= 0 AND not_before IS NULL
        ORDER BY ready_at, key LIMIT 1
    )";

const CAPPED_CONNECTORS: &str = "
    SELECT connector, min(not_before) AS until FROM (
        SELECT key, hold, not_before FROM runs INDEXED BY runs_delayed
        WHERE not_before > :now ORDER BY not_before LIMIT 100
    ) CROSS JOIN messages ON seq = key / 64
    WHERE hold = 'hourly' GROUP BY connector";

/// The next run of each of `agents` that has one, and the connectors that are at their hourly cap.
pub async fn of_queues(
    cx: &Context,
    agents: &[&AgentName],
) -> Result<(Vec<NextRun>, Vec<CappedConnector>), StoreError> {
    let params = params!(agents = agents, now = cx.now());
    let [next_runs, capped] =
        cx.store().read_together([NEXT_RUNS, CAPPED_CONNECTORS].map(|sql| params.bind(sql))).await?;
    Ok((next_runs.all()?, capped.all()?))
}
