//! What a runner reports of an attempt: that it is still going, or how it ended.

use std::time::Duration;

use hookwake_core::ids::RunId;
use hookwake_core::{ApiError, Context};
use hookwake_protocol::{Outcome, Renewal, Report, RunState};
use hookwake_store::runs::{self, Delays};

/// No usage limit lasts longer, and a wrong time must not hold an agent for good.
const MAX_DELAY: Duration = Duration::from_hours(7 * 24);

pub(crate) async fn renew(cx: &Context, run: &RunId, renewal: &Renewal) -> Result<(), ApiError> {
    if runs::renew(cx, run, renewal).await? { Ok(()) } else { Err(lease_lost(run, renewal.attempt)) }
}

pub(crate) async fn finish(cx: &Context, run: &RunId, report: &Report) -> Result<RunState, ApiError> {
    let after = |seconds: u32| cx.now() + Duration::from_secs(seconds.into()).min(MAX_DELAY);
    let mut delays = Delays::default();
    match report.outcome {
        Outcome::Interrupted { retry_in_seconds, .. } => delays.run_until = retry_in_seconds.map(after),
        Outcome::Deferred { pause_seconds, .. } => delays.agent_until = pause_seconds.map(after),
        Outcome::Complete { .. } | Outcome::Error { .. } => {}
    }
    runs::finish(cx, run, report, delays).await?.ok_or_else(|| lease_lost(run, report.attempt))
}

pub(crate) fn lease_lost(run: &RunId, attempt: u32) -> ApiError {
    ApiError::conflict("LEASE_LOST", format!("attempt {attempt} no longer holds {run}"))
}
