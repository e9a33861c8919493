//! A runner that has gone silent may be asleep, with its agents paused. Only its return tells that from its death.
//!
//! So an attempt whose lease has lapsed can resume until its run is claimed again, and then costs no interruption.
//! A run that the lapse would fail is awaited instead: it stays `running`, with a dead token, until its runner
//! returns, until it is `ABANDONED`, or for `MAX_ABSENCE`.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::HasStore;
use crate::params;
use hookwake_core::ids::{AgentName, RunId};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::{Context, Timestamp};
use serde::Deserialize;

use super::lease;
use super::protocol::Claim;

/// It counts from when the gateway notices, since a gateway on the same laptop sleeps too.
const MAX_ABSENCE: Duration = Duration::from_hours(7 * 24);

/// A run that waits for its silent runner.
#[derive(Deserialize)]
pub struct AwaitedRun {
    pub id: RunId,
    pub agent: AgentName,
    pub runner: String,
    pub awaited_until: Timestamp,
}

/// A few of them, for the judgement of health.
pub async fn awaited(cx: &Context) -> Result<Vec<AwaitedRun>, StoreError> {
    let some = "SELECT id, agent, runner, awaited_until FROM runs INDEXED BY runs_running
                WHERE state = 'running' AND awaited_until IS NOT NULL LIMIT 10";
    cx.store().read(some).await?.all()
}

/// Gives a new lease to each of these attempts that has lapsed and can resume. Returns the ids of their runs.
pub fn resume(attempts: &BTreeMap<RunId, u32>, now: Timestamp, lease_until: Timestamp) -> Statement {
    let attempts: Vec<_> = attempts.iter().map(|(run, attempt)| (run.parts(), attempt)).collect();
    params!(attempts = attempts, now = now, lease_until = lease_until).bind(
        "UPDATE runs SET state = 'running', lease_until = :lease_until, awaited_until = NULL,
                         interruptions = max(interruptions - (state = 'ready'), 0),
                         error = NULL, ready_at = NULL, not_before = NULL, hold = NULL
         WHERE key IN (
             SELECT lapsed.key FROM json_each(:attempts) AS named
             CROSS JOIN messages ON messages.id = named.value ->> '$[0][0]'
             CROSS JOIN runs AS lapsed ON lapsed.key = seq * 64 + (named.value ->> '$[0][1]')
             WHERE lapsed.attempt = named.value ->> '$[1]' AND lapsed.reported_attempt < lapsed.attempt
               AND lapsed.can_resume AND lapsed.finished_at IS NULL
               AND (lapsed.state = 'ready' OR lapsed.lease_until <= :now OR lapsed.awaited_until IS NOT NULL)
         ) RETURNING id",
    )
}

/// Starts the wait for each run that would otherwise fail now. It goes before the statements that end leases.
pub fn await_runners(now: Timestamp) -> Statement {
    params!(now = now, awaited_until = now + MAX_ABSENCE).bind(&format!(
        "UPDATE runs SET awaited_until = :awaited_until WHERE {} AND can_resume AND awaited_until IS NULL AND {}",
        lease::EXPIRED,
        lease::is_last_chance()
    ))
}

/// For the start of a claim's batch, so that no runner is given a run again whose agent or result it still has.
pub fn settle(claim: &Claim, runner: &str, now: Timestamp, lease_until: Timestamp) -> Vec<Statement> {
    let own = claim.attempts.as_ref().filter(|attempts| !attempts.is_empty());
    let params = params!(now = now, runner = runner, own_agents = Vec::from_iter(claim.agents.keys()));
    let give_up = format!("UPDATE runs SET can_resume = 0, awaited_until = NULL WHERE key IN ({ABANDONED})");
    own.map(|attempts| resume(attempts, now, lease_until)).into_iter().chain([params.bind(&give_up)]).collect()
}

/// SQL for the keys of the lapsed runs that are no longer worth waiting for, now that `:runner` asks for work for
/// their agent, among `:own_agents`. Either it is their own runner, which has started again, or it could answer a
/// message that waits behind them.
pub const ABANDONED: &str = "
    SELECT key FROM runs AS lapsed INDEXED BY runs_running
    WHERE state = 'running' AND can_resume AND lease_until <= :now AND agent IN (SELECT value FROM json_each(:own_agents))
      AND (runner = :runner OR EXISTS (
          SELECT 1 FROM runs AS behind INDEXED BY runs_open
          WHERE behind.agent = lapsed.agent AND behind.channel = lapsed.channel AND behind.finished_at IS NULL
            AND behind.key > lapsed.key AND behind.leader IS NULL
      ))";
