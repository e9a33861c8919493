//! Recording how an attempt ended. A late report counts until the run is claimed again.

use std::time::Duration;

use crate::HasStore;
use crate::keys::RUN_KEY;
use crate::params;
use crate::sql::flag_column;
use hookwake_core::ids::RunId;
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::sql::Rows;
use hookwake_core::text::head;
use hookwake_core::{ApiError, Context, Timestamp, limits};
use serde::Deserialize;

use super::ending::{self, END_STATE};
use super::protocol::{Outcome, Report, ToolCall};
use super::view::RunState;
use super::{agents, holds, lease, spending};

#[derive(Deserialize)]
struct Recorded {
    state: RunState,
    #[serde(deserialize_with = "flag_column")]
    work_is_ready: bool,
}

/// No usage limit lasts longer, and a wrong time must not hold an agent for good.
const LONGEST_PAUSE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// SQL that is true of a run which ends rather than going back to the queue.
const CANNOT_REPEAT: &str = "(has_acted OR cancelled_at)";

pub async fn report(cx: &Context, run: &RunId, report: &Report) -> Result<RunState, ApiError> {
    let not_before = match report.outcome {
        Outcome::Interrupted { retry_in_seconds: Some(seconds), .. } => Some(after(cx, seconds)),
        _ => None,
    };
    record(cx, run, report, not_before).await
}

fn after(cx: &Context, seconds: u32) -> Timestamp {
    cx.now() + Duration::from_secs(seconds.into()).min(LONGEST_PAUSE)
}

/// With `not_before`, a run that goes back to the queue is not claimed until then.
pub async fn record(
    cx: &Context,
    run: &RunId,
    report: &Report,
    not_before: Option<Timestamp>,
) -> Result<RunState, ApiError> {
    let (message, slot) = run.parts();
    let gives_up = format!("state = 'running' AND {}", lease::is_last_chance());
    // In SQL: whether this report counts as an interruption, and whether it ends the run. An
    // attempt whose lease ran out has been counted already.
    let (answer, error, counts, ends) = match &report.outcome {
        Outcome::Complete { text } => (Some(head(text, limits::ANSWER_BYTES)), None, "0", "1"),
        Outcome::Error { error } => (None, Some(error), "0", "1"),
        Outcome::Deferred { error, .. } => (None, Some(error), "0", CANNOT_REPEAT),
        Outcome::Interrupted { error, .. } if report.has_slept => (None, Some(error), "0", CANNOT_REPEAT),
        Outcome::Interrupted { error, .. } => (None, Some(error), "state = 'running'", &*gives_up),
    };
    let limit_until = match report.outcome {
        Outcome::Deferred { pause_seconds, .. } => pause_seconds.map(|seconds| after(cx, seconds)),
        _ => None,
    };
    let params = agents::clock(cx.now()).and(params!(
        message = message,
        slot = slot,
        attempt = report.attempt,
        end_state = if answer.is_some() { RunState::Complete } else { RunState::Error },
        answer = answer,
        has_answer = answer.map(|answer| !answer.trim().is_empty()),
        error = error.map(|error| head(error, limits::ERROR_BYTES)),
        duration_ms = report.usage.duration_ms,
        answer_follows = report.answer_follows && matches!(report.outcome, Outcome::Error { .. }),
        tool_calls = kept_of(&report.usage.tool_calls),
        not_before = not_before,
        limit_until = limit_until,
    ));
    // An answer also counts for a run that was given up on while its runner was away.
    let is_open = if answer.is_some() { "state != 'cancelled'" } else { "finished_at IS NULL" };
    let current = format!("key = {RUN_KEY} AND attempt = :attempt AND reported_attempt < :attempt AND {is_open}");
    let ending = format!("{current} AND {ends}");
    let end_error = if matches!(report.outcome, Outcome::Error { .. }) { ":error".into() } else { lease::given_up() };
    let reported = format!(
        "reported_attempt = CASE WHEN :answer_follows THEN reported_attempt ELSE :attempt END,
         interruptions = interruptions + ({counts}), duration_ms = :duration_ms, tool_calls = :tool_calls"
    );

    let mut batch = spending::count_final(run, report, cx.now());
    batch.extend(limit_until.map(|_| agents::note_limit(&params, &current)));
    // A start that came to nothing counts against no cap.
    let was_free = matches!(report.outcome, Outcome::Deferred { .. })
        && report.usage.spending.cost_usd.is_none_or(|cost| cost <= 0.0);
    if answer.is_none() {
        let starts = if was_free { "-(started_at >= :today AND NOT has_acted)" } else { "0" };
        let failures = format!("coalesce(cancelled_at IS NULL AND {ends}, 0)");
        batch.push(params.bind(&agents::tally(&current, [starts, &failures, "0"])));
    }
    batch.extend(was_free.then(|| params.bind(&holds::uncount_start(&format!("{current} AND NOT has_acted")))));
    batch.extend(ending::statements(&params, &ending));
    let own = [
        format!(
            "UPDATE runs SET {reported}, state = {END_STATE}, answer = CASE WHEN cancelled_at IS NULL THEN :answer END,
                             error = {end_error}, finished_at = :now, not_before = NULL
             WHERE {ending}"
        ),
        format!(
            "UPDATE runs SET {reported}, state = 'ready', error = :error, ready_at = :now, not_before = :not_before, hold = NULL
             WHERE {current}"
        ),
        format!(
            "SELECT state, EXISTS (
                 SELECT 1 FROM runs AS open INDEXED BY runs_open
                 WHERE open.agent = runs.agent AND open.channel = runs.channel AND open.finished_at IS NULL
             ) AS work_is_ready
             FROM runs WHERE key = {RUN_KEY} AND :attempt > 0
               AND :attempt = CASE WHEN :answer_follows THEN attempt ELSE reported_attempt END"
        ),
        crate::outbox::NEXT_DUE.into(),
    ];
    batch.extend(own.map(|sql| params.bind(&sql)));
    let [merged, _, _, recorded, next_delivery] = cx.store().write(batch).await?;
    crate::outbox::wake_if_due(cx, next_delivery)?;
    let Recorded { state, work_is_ready } = recorded.first()?.ok_or_else(|| lease::lost(run, report.attempt))?;

    if state.is_final() {
        ring_answers(cx, run, merged)?;
    }
    match not_before {
        Some(at) if !state.is_final() => cx.bell().tick_at(at),
        _ if work_is_ready => cx.bell().ring(&Topic::Work),
        _ => {}
    }
    Ok(state)
}

/// They share a row with the answer.
fn kept_of(calls: &[ToolCall]) -> Option<Vec<&ToolCall>> {
    let mut bytes = 0;
    let fits = |call: &&ToolCall| {
        bytes += serde_json::to_vec(call).map_or(0, |json| json.len());
        bytes <= 192 * limits::KIB
    };
    Some(calls.iter().take(ToolCall::MOST).take_while(fits).collect::<Vec<_>>()).filter(|kept| !kept.is_empty())
}

/// Wakes whoever waits for a run, or for one of those that were `merged` into it.
pub fn ring_answers(cx: &Context, run: &RunId, merged: Rows) -> Result<(), StoreError> {
    for run in merged.column::<RunId>()?.iter().chain([run]) {
        cx.bell().ring(&Topic::Answer(run.parts().0));
    }
    Ok(())
}
