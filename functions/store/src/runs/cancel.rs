//! Cancelling a run. One that is running keeps its place until its runner confirms, or its lease ends.

use crate::HasStore;
use crate::keys::RUN_KEY;
use crate::params;
use hookwake_core::ids::RunId;
use hookwake_core::ports::Topic;
use hookwake_core::{ApiError, Context};

use super::view::{self, Run};
use super::{approvals, ending, finish};

pub async fn cancel(cx: &Context, id: &RunId) -> Result<Run, ApiError> {
    let ((message, slot), now) = (id.parts(), cx.now());
    let params = params!(message = message, slot = slot, now = now, end_state = "cancelled", has_answer = ());
    let queued = format!("key = {RUN_KEY} AND cancelled_at AND state IN ('waiting', 'ready')");
    let mut batch = vec![params.bind(&format!(
        "UPDATE runs SET cancelled_at = :now, can_resume = 0, awaited_until = NULL, lease_until = {}
         WHERE key = {RUN_KEY} AND finished_at IS NULL AND cancelled_at IS NULL AND leader IS NULL",
        approvals::UNSTRETCHED_LEASE
    ))];
    batch.extend(ending::statements(&params, &queued));
    batch.push(
        params.bind(&format!(
            "UPDATE runs SET state = 'cancelled', finished_at = :now, not_before = NULL WHERE {queued}"
        )),
    );
    batch.push(params.bind(&format!("SELECT lease_until FROM runs WHERE key = {RUN_KEY} AND state = 'running'")));
    batch.push(crate::outbox::NEXT_DUE.into());
    let [merged, _, lease, next_delivery] = cx.store().write(batch).await?;
    if let Some(lease_until) = lease.value()? {
        cx.bell().tick_at(lease_until);
    }
    crate::outbox::wake_if_due(cx, next_delivery)?;
    finish::ring_answers(cx, id, merged)?;
    cx.bell().ring(&Topic::Work);

    let run = view::explained(cx, &message).await?.into_iter().find(|run| run.id == *id);
    match run.ok_or_else(|| ApiError::not_found("RUN_NOT_FOUND", format!("there is no run {id}")))? {
        run if run.cancelled_at.is_some() => Ok(run),
        run if run.state.is_final() => Err(ApiError::conflict("RUN_ENDED", format!("{id} has ended already"))),
        Run { merged_into, .. } => {
            let leader = merged_into.as_ref().unwrap_or(id);
            Err(ApiError::conflict("RUN_MERGED", format!("{id} was merged into {leader}: cancel that")))
        }
    }
}
