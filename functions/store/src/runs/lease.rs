//! Keeping a lease, and what happens when one runs out.

use crate::HasStore;
use crate::keys::RUN_KEY;
use crate::{Batch, params};
use hookwake_core::ids::{MessageId, RunId};
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::sql::Statement;
use hookwake_core::{ApiError, Context, Timestamp};

use super::approvals::{IS_WAITING, STRETCH_IS_OVER};
use super::ending::{self, END_STATE};
use super::protocol::Renewal;
use super::{absence, agents, holds, spending};

/// A run fails when it has been interrupted this often.
const MOST_INTERRUPTIONS: u32 = 5;

/// When the next lease or delay ends. Running runs are few, so their deadline needs no index.
pub const NEXT_DUE: &str = "
    SELECT min(due) FROM (
        SELECT min(coalesce(awaited_until, lease_until)) AS due FROM runs INDEXED BY runs_running WHERE state = 'running'
        UNION ALL
        SELECT min(not_before) FROM runs INDEXED BY runs_delayed WHERE not_before < (1 << 53) - 1
    )";

/// SQL that is true of a run whose lease is over, unless it still waits for its runner.
pub const EXPIRED: &str = "key IN (
    SELECT key FROM runs INDEXED BY runs_running WHERE state = 'running' AND coalesce(awaited_until, lease_until) <= :now
)";

/// SQL that is true of a run while `:attempt` holds it.
pub const IS_HELD: &str = "state = 'running' AND attempt = :attempt AND lease_until > :now AND cancelled_at IS NULL";

pub async fn renew(cx: &Context, run: &RunId, renewal: &Renewal) -> Result<(), ApiError> {
    let ((message, slot), now) = (run.parts(), cx.now());
    let lease_until = now + renewal.lease_seconds.duration();
    let params = params!(
        message = message,
        slot = slot,
        attempt = renewal.attempt,
        requests_over = renewal.requests_over,
        now = now,
        lease_until = lease_until
    );
    // One that was delayed on its way must not undo what a later one, or a request for approval, has promised.
    let renew = params.bind(&format!(
        "UPDATE runs SET lease_until = max(:lease_until, lease_until * ({IS_WAITING} OR NOT {STRETCH_IS_OVER}))
         WHERE key = {RUN_KEY} AND {IS_HELD} RETURNING id"
    ));
    let mut batch = spending::count_so_far(run, renewal.attempt, renewal.usage, now);
    batch.extend([absence::resume(&[(run.clone(), renewal.attempt)].into(), now, lease_until), renew]);
    let [resumed, renewed] = cx.store().write(batch).await?;
    if !resumed.is_empty() {
        cx.bell().tick_at(lease_until);
    }
    if renewed.is_empty() { Err(lost(run, renewal.attempt)) } else { Ok(()) }
}

pub fn lost(run: &RunId, attempt: u32) -> ApiError {
    ApiError::conflict("LEASE_LOST", format!("attempt {attempt} no longer holds {run}"))
}

/// Takes back expired leases and ends delays that are over. Every claim does this too, so that
/// work goes on where no tick comes.
pub fn release_due(now: Timestamp) -> Vec<Statement> {
    let params =
        agents::clock(now).and(params!(error = "its runner stopped answering", end_state = "error", has_answer = ()));
    let exhausted = format!("{EXPIRED} AND {}", is_last_chance());
    let own = [
        agents::tally(&format!("{exhausted} AND cancelled_at IS NULL"), ["0", "1", "0"]),
        format!(
            "UPDATE runs SET state = {END_STATE}, interruptions = interruptions + 1, error = {}, finished_at = :now
             WHERE {exhausted}",
            given_up()
        ),
        format!(
            "UPDATE runs SET state = 'ready', interruptions = interruptions + 1, ready_at = :now, error = :error
             WHERE {EXPIRED}"
        ),
        format!("UPDATE runs SET {} WHERE not_before <= :now", holds::LIFT),
    ];
    let mut batch = vec![absence::await_runners(now)];
    batch.extend(ending::statements(&params, &exhausted));
    batch.extend(own.map(|sql| params.bind(&sql)));
    batch
}

/// SQL that is true of a run which is not to start again if it is interrupted now.
pub fn is_last_chance() -> String {
    format!("(has_acted OR cancelled_at OR interruptions + 1 >= {MOST_INTERRUPTIONS})")
}

/// SQL for the error of such a run, from the cause in `:error`.
pub fn given_up() -> String {
    format!(
        "CASE WHEN cancelled_at THEN NULL
              WHEN has_acted THEN 'the run had sent a message or used an approved tool, so it is not repeated; '
              ELSE 'the run was interrupted {MOST_INTERRUPTIONS} times; the last time, ' END || :error"
    )
}

/// For the batch that stores a run's `reply`. To start that run again would say it twice.
pub fn note_reply_statement(run: &RunId, reply: &MessageId) -> Statement {
    let (message, slot) = run.parts();
    params!(message = message, slot = slot, reply = reply).bind(&format!(
        "UPDATE runs SET has_acted = 1
         WHERE key = {RUN_KEY} AND NOT has_acted
           AND EXISTS (SELECT 1 FROM messages WHERE id = :reply AND disposition = 'accepted')"
    ))
}

/// The queue's part of the tick. Returns whether anything was due, and when something next will be.
pub async fn tick(cx: &Context) -> Result<(bool, Option<Timestamp>), StoreError> {
    let now = cx.now();
    let due: Option<Timestamp> = cx.store().read(NEXT_DUE).await?.value()?;
    if due.is_none_or(|due| due > now) {
        return Ok((false, due));
    }
    let [next] = cx.store().write(release_due(now).into_iter().chain([NEXT_DUE.into()]).collect()).await?;
    cx.bell().ring(&Topic::Work);
    Ok((true, next.value()?))
}

/// Records that `run` has sent the message `reply`, if the batch stores it. Such a run is not repeated.
pub fn note_reply(batch: &mut Batch<'_>, run: &RunId, reply: &MessageId) {
    batch.push(note_reply_statement(run, reply));
}
