//! Keeping a lease, and what happens when one runs out.

use hookwake_core::access::RUN_KEY;
use hookwake_core::ids::RunId;
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::sql::Statement;
use hookwake_core::{ApiError, Context, Timestamp, params};

use crate::protocol::Renewal;
use crate::queue::promote_behind;

/// A run fails when it has been interrupted this often. A laptop that dozes on and off can
/// account for a few.
pub(crate) const MOST_INTERRUPTIONS: u32 = 5;

/// When the next lease or delay ends. Running runs are few, so their deadline needs no index.
pub(crate) const NEXT_DUE: &str = "
    SELECT min(due) FROM (
        SELECT min(lease_until) AS due FROM runs INDEXED BY runs_running WHERE state = 'running'
        UNION ALL
        SELECT min(not_before) FROM runs INDEXED BY runs_delayed WHERE not_before IS NOT NULL
    )";

const EXPIRED: &str =
    "key IN (SELECT key FROM runs INDEXED BY runs_running WHERE state = 'running' AND lease_until <= :now)";

pub(crate) async fn renew(cx: &Context, run: &RunId, renewal: &Renewal) -> Result<(), ApiError> {
    let now = cx.now();
    let (message, slot) = run.parts();
    let lease_until = now + renewal.lease_seconds.duration();
    let renew =
        params!(message = message, slot = slot, attempt = renewal.attempt, now = now, lease_until = lease_until).bind(
            &format!(
                "UPDATE runs SET lease_until = :lease_until
             WHERE key = {RUN_KEY} AND state = 'running' AND attempt = :attempt AND lease_until > :now
             RETURNING id"
            ),
        );
    let [renewed] = cx.store().write(vec![renew]).await?;
    if renewed.is_empty() { Err(lost(run, renewal.attempt)) } else { Ok(()) }
}

pub(crate) fn lost(run: &RunId, attempt: u32) -> ApiError {
    ApiError::conflict("LEASE_LOST", format!("attempt {attempt} no longer holds {run}"))
}

/// Takes back expired leases and ends delays that are over. Every claim does this too, so that
/// work goes on where no tick comes.
pub(crate) fn release_due(now: Timestamp) -> [Statement; 4] {
    let params = params!(now = now, most = MOST_INTERRUPTIONS, error = given_up("its runner stopped answering"));
    let exhausted = format!("{EXPIRED} AND interruptions + 1 >= :most");
    [
        promote_behind(&params, &exhausted),
        params.bind(&format!(
            "UPDATE runs SET state = 'error', interruptions = interruptions + 1, error = :error, finished_at = :now
             WHERE {exhausted}"
        )),
        params.bind(&format!(
            "UPDATE runs SET state = 'ready', interruptions = interruptions + 1, ready_at = :now,
                             error = 'its runner stopped answering'
             WHERE {EXPIRED}"
        )),
        params.bind("UPDATE runs SET not_before = NULL WHERE not_before <= :now"),
    ]
}

pub(crate) fn given_up(last_cause: &str) -> String {
    format!("the run was interrupted {MOST_INTERRUPTIONS} times; the last time, {last_cause}")
}

/// The queue's part of the tick. Returns when it next has something to do.
pub async fn tick(cx: &Context) -> Result<Option<Timestamp>, StoreError> {
    let now = cx.now();
    let due: Option<Timestamp> = cx.store().read(NEXT_DUE).await?.value()?;
    if due.is_none_or(|due| due > now) {
        return Ok(due);
    }
    let [next] = cx.store().write(release_due(now).into_iter().chain([NEXT_DUE.into()]).collect()).await?;
    cx.bell().ring(&Topic::Work);
    next.value()
}
