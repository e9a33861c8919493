//! Runners that go silent. One may only be asleep with its agents paused, and the gateway cannot tell until it returns.
//!
//! So an attempt whose lease has run out may resume until its run is claimed again, and that counts as no interruption.
//! A run that would fail when its lease runs out is awaited instead. It stays `running`, with a dead token, until its
//! runner returns, until it is [`ABANDONED`], or for [`MAX_ABSENCE`].

use std::collections::BTreeMap;
use std::time::Duration;

use hookwake_core::Timestamp;
use hookwake_core::ids::RunId;
use hookwake_core::sql::Rows;

use super::lease;
use crate::sql::Params;
use crate::{Batch, Handle, keys, params};

/// The wait counts from when the gateway notices the silence, since a gateway on the same laptop sleeps too.
const MAX_ABSENCE: Duration = Duration::from_hours(7 * 24);

/// SQL for the keys of the lapsed runs that are no longer worth waiting for, now that `:runner` asks for work for
/// their agent, among `:own_agents`. Either `:runner` is their own runner, which has restarted, or it could answer a
/// message that waits behind them.
pub(super) const ABANDONED: &str = "
    SELECT key FROM runs AS lapsed INDEXED BY runs_running
    WHERE state = 'running' AND can_resume AND lease_until <= :now AND agent IN (SELECT value FROM json_each(:own_agents))
      AND (runner = :runner OR EXISTS (
          SELECT 1 FROM runs AS behind INDEXED BY runs_open
          WHERE behind.agent = lapsed.agent AND behind.channel = lapsed.channel AND behind.finished_at IS NULL
            AND behind.key > lapsed.key AND behind.leader IS NULL
      ))";

/// Gives a new lease to each of `attempts` that has lapsed and can resume. The handle tells whether any did.
pub(super) fn resume(
    batch: &mut Batch<'_>,
    attempts: &BTreeMap<RunId, u32>,
    now: Timestamp,
    lease_until: Timestamp,
) -> Handle<bool> {
    let attempts: Vec<_> = attempts.iter().map(|(run, attempt)| (run.parts(), attempt)).collect();
    let resume = format_once!(
        "UPDATE runs SET state = 'running', lease_until = :lease_until, awaited_until = NULL,
                         interruptions = max(interruptions - (state = 'ready'), 0),
                         error = NULL, ready_at = NULL, not_before = NULL, hold = NULL
         WHERE key IN (
             SELECT lapsed.key FROM json_each(:attempts) AS named
             CROSS JOIN messages ON messages.id = named.value ->> '$[0][0]'
             CROSS JOIN runs AS lapsed ON lapsed.key = {key}
             WHERE lapsed.attempt = named.value ->> '$[1]' AND lapsed.reported_attempt < lapsed.attempt
               AND lapsed.can_resume AND lapsed.finished_at IS NULL
               AND (lapsed.state = 'ready' OR lapsed.lease_until <= :now OR lapsed.awaited_until IS NOT NULL)
         ) RETURNING id",
        key = keys::run_key("seq", "(named.value ->> '$[0][1]')"),
    );
    batch.query(params!(attempts = attempts, now = now, lease_until = lease_until).bind(resume), Rows::any)
}

/// Starts the wait for each run that would otherwise fail now. It goes before the statements that end leases.
pub(super) fn await_runners(batch: &mut Batch<'_>, now: Timestamp) {
    batch.push(params!(now = now, awaited_until = now + MAX_ABSENCE).bind(format_once!(
        "UPDATE runs SET awaited_until = :awaited_until WHERE {} AND can_resume AND awaited_until IS NULL AND {}",
        lease::EXPIRED,
        lease::is_last_chance()
    )));
}

/// Stops waiting for the runs that are [`ABANDONED`].
pub(super) fn abandon(batch: &mut Batch<'_>, params: &Params) {
    batch.push(
        params.bind(format_once!("UPDATE runs SET can_resume = 0, awaited_until = NULL WHERE key IN ({ABANDONED})")),
    );
}
