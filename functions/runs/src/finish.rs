//! Recording how an attempt ended. A late report counts until the run is claimed again.

use hookwake_core::access::RUN_KEY;
use hookwake_core::ids::RunId;
use hookwake_core::ports::Topic;
use hookwake_core::sql::flag_column;
use hookwake_core::text::head;
use hookwake_core::{ApiError, Context, Timestamp, limits, params};
use serde::Deserialize;

use crate::lease;
use crate::protocol::{Outcome, Report};
use crate::queue::promote_behind;
use crate::view::RunState;

#[derive(Deserialize)]
struct Recorded {
    state: RunState,
    #[serde(deserialize_with = "flag_column")]
    work_is_ready: bool,
}

pub(crate) async fn report(cx: &Context, run: &RunId, report: &Report) -> Result<RunState, ApiError> {
    record(cx, run, report, None).await
}

/// With `not_before`, a run that goes back to the queue is not claimed until then.
pub(crate) async fn record(
    cx: &Context,
    run: &RunId,
    report: &Report,
    not_before: Option<Timestamp>,
) -> Result<RunState, ApiError> {
    let (message, slot) = run.parts();
    let gives_up = format!("state = 'running' AND {}", lease::is_last_chance());
    // In SQL: whether this report counts as an interruption, and whether it ends the run. An
    // attempt whose lease ran out has been counted already.
    let (end_state, answer, error, counts, ends) = match &report.outcome {
        Outcome::Complete { text } => (RunState::Complete, Some(head(text, limits::ANSWER_BYTES)), None, "0", "1"),
        Outcome::Error { error } => (RunState::Error, None, Some(error), "0", "1"),
        Outcome::Deferred { error } => (RunState::Error, None, Some(error), "0", "0"),
        Outcome::Interrupted { error } => (RunState::Error, None, Some(error), "state = 'running'", &*gives_up),
    };
    let error = error.map(|error| head(error, limits::ERROR_BYTES));
    let end_error =
        if matches!(report.outcome, Outcome::Interrupted { .. }) { lease::given_up() } else { ":error".into() };
    let params = params!(
        message = message,
        slot = slot,
        attempt = report.attempt,
        end_state = end_state,
        answer = answer,
        has_answer = answer.map(|answer| !answer.trim().is_empty()),
        error = error,
        duration_ms = report.usage.duration_ms,
        cost_usd = report.usage.cost_usd,
        input_tokens = report.usage.input_tokens,
        output_tokens = report.usage.output_tokens,
        not_before = not_before,
        now = cx.now(),
    );
    // An answer also counts for a run that was given up on while its runner was away.
    let is_open = if answer.is_some() { "1" } else { "finished_at IS NULL" };
    let current = format!("key = {RUN_KEY} AND attempt = :attempt AND reported_attempt < :attempt AND {is_open}");
    let ending = format!("{current} AND {ends}");
    // Cost and tokens add up over attempts, since each was paid for.
    let reported = format!(
        "reported_attempt = :attempt, interruptions = interruptions + ({counts}), duration_ms = :duration_ms,
         cost_usd = coalesce(cost_usd + :cost_usd, :cost_usd, cost_usd),
         input_tokens = coalesce(input_tokens + :input_tokens, :input_tokens, input_tokens),
         output_tokens = coalesce(output_tokens + :output_tokens, :output_tokens, output_tokens)"
    );
    let [recorded, next_delivery] = cx
        .store()
        .write(vec![
            promote_behind(&params, &ending),
            hookwake_delivery::release_callbacks(&params, &ending),
            hookwake_delivery::owe_posts(&params, &ending),
            params.bind(&format!(
                "UPDATE runs SET {reported}, state = :end_state, answer = :answer, error = {end_error}, finished_at = :now
                 WHERE {ending}"
            )),
            params.bind(&format!(
                "UPDATE runs SET {reported}, state = 'ready', error = :error, ready_at = :now, not_before = :not_before
                 WHERE {current}"
            )),
            params.bind(&format!(
                "SELECT state, EXISTS (
                     SELECT 1 FROM runs AS open INDEXED BY runs_open
                     WHERE open.agent = runs.agent AND open.channel = runs.channel AND open.finished_at IS NULL
                 ) AS work_is_ready
                 FROM runs WHERE key = {RUN_KEY} AND reported_attempt = :attempt AND :attempt > 0"
            )),
            hookwake_delivery::NEXT_DUE.into(),
        ])
        .await?;
    hookwake_delivery::wake_if_due(cx, next_delivery)?;
    let Recorded { state, work_is_ready } = recorded.first()?.ok_or_else(|| lease::lost(run, report.attempt))?;

    if state.is_final() {
        cx.bell().ring(&Topic::Answer(message));
    }
    match not_before {
        Some(at) => cx.bell().tick_at(at),
        None if work_is_ready => cx.bell().ring(&Topic::Work),
        None => {}
    }
    Ok(state)
}
