//! Counting what each attempt has spent, exactly once.
//!
//! Renewals and the report all give an attempt's total so far. The run remembers the total that it last counted for
//! each attempt, and only the difference is added. So totals may be repeated, come out of order, or come after the run
//! was cancelled or claimed again.

use hookwake_core::Timestamp;
use hookwake_core::ids::RunId;
use hookwake_protocol::{Report, Spending};
use serde::Serialize;
use serde_json::json;

use super::agents::{self, Tally};
use super::key_params;
use crate::keys::RUN_KEY;
use crate::{Batch, params};

/// One attempt's entry in `runs.attempt_usage`. A figure that is absent leaves the earlier one standing.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_estimate: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<u32>,
    /// The total came with the report, so nothing replaces it.
    is_final: bool,
    #[serde(skip)]
    has_slept: bool,
}

/// Counts the total that a renewal gives.
pub(super) fn count_so_far(batch: &mut Batch<'_>, run: &RunId, attempt: u32, spending: Spending, now: Timestamp) {
    Entry::of(spending).count(batch, run, attempt, now);
}

/// Counts the total that a report gives. It goes before the statements that record the report. If the runner slept,
/// this also takes back the interruption that was counted when its lease lapsed, which must happen only once as well.
pub(super) fn count_final(batch: &mut Batch<'_>, run: &RunId, report: &Report, now: Timestamp) {
    let entry = Entry { is_final: true, has_slept: report.has_slept, ..Entry::of(report.usage.spending) };
    entry.count(batch, run, report.attempt, now);
}

impl Entry {
    fn of(Spending { cost_usd, cost_is_estimate, input_tokens: input, output_tokens: output }: Spending) -> Self {
        let usd = cost_usd.filter(|usd| *usd >= 0.0);
        Self { usd, is_estimate: usd.map(|_| cost_is_estimate), input, output, is_final: false, has_slept: false }
    }

    fn count(&self, batch: &mut Batch<'_>, run: &RunId, attempt: u32, now: Timestamp) {
        let Self { usd, input, output, is_final, has_slept, .. } = *self;
        if (usd, input, output, has_slept) == (None, None, None, false) {
            return;
        }
        // An API outage can put a run back thousands of times at no cost. Those attempts leave no entry.
        let is_worth_keeping = has_slept || usd > Some(0.0) || input > Some(0) || output > Some(0);
        let params = agents::clock(now).and(key_params(run)).and(params!(
            attempt = attempt,
            path = format!("$.\"{attempt}\"."),
            patch = json!({ attempt.to_string(): is_worth_keeping.then_some(self) }),
            usd = usd,
            input = input,
            output = output,
            is_final = is_final,
            has_slept = has_slept,
        ));
        let [counted_usd, counted_input, counted_output, was_final] = ["usd", "input", "output", "isFinal"]
            .map(|field| format!("coalesce(attempt_usage ->> (:path || '{field}'), 0)"));
        let is_news = format!(
            "key = {RUN_KEY} AND :attempt BETWEEN 1 AND attempt AND reported_attempt != :attempt AND NOT {was_final}
             AND (:is_final OR :usd > {counted_usd} OR :input > {counted_input} OR :output > {counted_output})"
        );
        // The agent's own figure may be below an estimate that was counted before midnight.
        let added_today = format!(
            "max(:usd - {counted_usd},
                 -(SELECT total(usd) FROM agent_days AS so_far WHERE day = :today AND so_far.agent = runs.agent))"
        );
        let patched = "json_patch(coalesce(attempt_usage, '{}'), :patch)";
        let add_to_day =
            Tally { usd: &added_today, ..Tally::NOTHING }.add_for(&format!("{is_news} AND :usd != {counted_usd}"));
        let add_to_run = format!(
            "UPDATE runs SET
                 cost_usd = coalesce(round(coalesce(cost_usd, 0) - {counted_usd} + :usd, 9), cost_usd),
                 input_tokens = coalesce(coalesce(input_tokens, 0) - {counted_input} + :input, input_tokens),
                 output_tokens = coalesce(coalesce(output_tokens, 0) - {counted_output} + :output, output_tokens),
                 cost_is_estimate = EXISTS (SELECT 1 FROM json_each({patched}) WHERE value ->> 'isEstimate'),
                 interruptions = max(interruptions - (:has_slept AND NOT (attempt = :attempt AND state = 'running')), 0),
                 attempt_usage = {patched}
             WHERE {is_news}"
        );
        batch.push(params.bind(&add_to_day));
        batch.push(params.bind(&add_to_run));
    }
}
