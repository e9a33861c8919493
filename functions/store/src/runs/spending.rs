//! Counting what each attempt has spent, exactly once.
//!
//! Renewals and the report all give an attempt's total so far. The run remembers the total that it last counted for
//! each attempt, and only the difference is added. So they may be repeated, come out of order, or come after the run
//! was cancelled or claimed again.

use crate::keys::RUN_KEY;
use crate::params;
use hookwake_core::Timestamp;
use hookwake_core::ids::RunId;
use hookwake_core::sql::Statement;
use serde::Serialize;
use serde_json::json;

use super::agents;
use super::protocol::{Report, Spending};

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
    /// It came with the report, so nothing replaces it.
    is_final: bool,
    #[serde(skip)]
    has_slept: bool,
}

/// For the batch of a renewal.
pub fn count_so_far(run: &RunId, attempt: u32, spending: Spending, now: Timestamp) -> Vec<Statement> {
    Entry::of(spending).statements(run, attempt, now)
}

/// For the batch of a report, ahead of the statements that record it. If the runner slept, this also takes back the
/// interruption that was counted when its lease lapsed, which must happen only once as well.
pub fn count_final(run: &RunId, report: &Report, now: Timestamp) -> Vec<Statement> {
    let entry = Entry { is_final: true, has_slept: report.has_slept, ..Entry::of(report.usage.spending) };
    entry.statements(run, report.attempt, now)
}

impl Entry {
    fn of(Spending { cost_usd, cost_is_estimate, input_tokens: input, output_tokens: output }: Spending) -> Self {
        let usd = cost_usd.filter(|usd| *usd >= 0.0);
        Self { usd, is_estimate: usd.map(|_| cost_is_estimate), input, output, is_final: false, has_slept: false }
    }

    fn statements(&self, run: &RunId, attempt: u32, now: Timestamp) -> Vec<Statement> {
        let Self { usd, input, output, is_final, has_slept, .. } = *self;
        if (usd, input, output, has_slept) == (None, None, None, false) {
            return Vec::new();
        }
        // An API outage can put a run back thousands of times at no cost. Those attempts leave no entry.
        let is_worth_keeping = has_slept || usd > Some(0.0) || input > Some(0) || output > Some(0);
        let (message, slot) = run.parts();
        let params = agents::clock(now).and(params!(
            message = message,
            slot = slot,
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
        let add_to_day = agents::tally(&format!("{is_news} AND :usd != {counted_usd}"), ["0", "0", &added_today]);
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
        vec![params.bind(&add_to_day), params.bind(&add_to_run)]
    }
}
