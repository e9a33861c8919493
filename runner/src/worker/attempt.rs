//! One attempt at a run: the agent works while the lease is kept, and its result is put on disk.

use std::time::Duration;

use hookwake_runs::protocol::{Assignment, Input, Outcome, Renewal, Report, Usage};
use http::{Method, StatusCode};
use serde::de::IgnoredAny;

use super::Runner;
use super::results::Held;
use crate::agent::{RunVariables, Stop, Unavailable};
use crate::backoff::Backoff;
use crate::client::{CallError, PATIENCE};
use crate::moment::Moment;

/// The agent is stopped this long before the lease ends, or a quarter of a shorter lease.
const MARGIN: Duration = Duration::from_secs(5);
/// For the largest body on a slow line.
const INPUT_PATIENCE: Duration = Duration::from_secs(600);
const INPUT_TRIES: u32 = 5;

#[derive(Default)]
pub(super) struct Attempted {
    pub(super) unsent: Option<Held>,
    pub(super) unavailable: Option<Unavailable>,
}

/// `leased_at` is when the claim was sent, which is before the gateway began to count.
pub(super) async fn attempt(runner: &Runner, mut run: Assignment, leased_at: Moment) -> Attempted {
    let stop = Stop { runner: runner.shutdown.clone(), ..Stop::default() };
    let input = run.input.take();
    let renewing = async {
        keep_lease(runner, &run, leased_at).await;
        stop.lease_lost.cancel();
        std::future::pending().await
    };
    let ended = tokio::select! {
        biased;
        never = renewing => never,
        ended = execute(runner, &run, input, &stop) => ended,
    };
    let (outcome, usage, unavailable) = match ended {
        Ok(Some((outcome, usage))) => (outcome, usage, None),
        Ok(None) => return Attempted::default(),
        Err(problem) => (Outcome::Deferred { error: problem.to_string() }, Usage::default(), Some(problem)),
    };
    log(&run, &outcome, &usage);
    let held = runner.results.keep(run.id, Report { attempt: run.attempt, outcome, usage }).await;
    Attempted { unsent: Some(held), unavailable }
}

/// `None` if the gateway has taken the run back.
async fn execute(
    runner: &Runner,
    run: &Assignment,
    input: Option<Input>,
    stop: &Stop,
) -> Result<Option<(Outcome, Usage)>, Unavailable> {
    let not_started = |outcome| Ok(Some((outcome, Usage::default())));
    let fetch = async { if let Some(input) = input { Ok(input) } else { fetch_input(runner, run).await } };
    let input = tokio::select! {
        biased;
        () = runner.shutdown.draining.cancelled() => {
            return not_started(Outcome::Deferred { error: "its runner was stopping".to_owned() });
        }
        () = stop.lease_lost.cancelled() => return Ok(None),
        input = fetch => input,
    };
    let input = match input {
        Ok(input) => input,
        Err(error) if error.status() == Some(StatusCode::CONFLICT) => {
            tracing::warn!(run = %run.id, reason = %error, "run taken back");
            return Ok(None);
        }
        Err(error) => return not_started(Outcome::Interrupted { error: format!("its input did not arrive: {error}") }),
    };
    tracing::info!(run = %run.id, agent = %run.agent, channel = %run.channel_id, attempt = run.attempt, "run started");
    let variables = RunVariables { gateway: runner.client.address(), run };
    runner.agent(&run.agent)?.run(&input, variables, stop).await.map(Some)
}

async fn fetch_input(runner: &Runner, run: &Assignment) -> Result<Input, CallError> {
    let path = format!("/runner/v1/runs/{}/input?attempt={}", run.id, run.attempt);
    let fetch = || runner.client.call(Method::GET, &path, INPUT_PATIENCE, |request| request);
    let mut backoff = Backoff::new(Duration::from_secs(1), PATIENCE);
    for _ in 1..INPUT_TRIES {
        match fetch().await {
            Err(error) if error.status() != Some(StatusCode::CONFLICT) => tokio::time::sleep(backoff.next()).await,
            fetched => return fetched,
        }
    }
    fetch().await
}

/// Returns when the lease is lost, or is about to be.
async fn keep_lease(runner: &Runner, run: &Assignment, mut renewed_at: Moment) {
    let lease = runner.settings.lease.duration();
    let safe_for = lease - MARGIN.min(lease / 4);
    let path = format!("/runner/v1/runs/{}/renew", run.id);
    let renewal = Renewal { attempt: run.attempt, lease_seconds: runner.settings.lease };
    while renewed_at.elapsed() < safe_for {
        let renew = async {
            renewed_at.after(lease / 3).await;
            let mut backoff = Backoff::new(lease / 60, lease / 12);
            loop {
                let asked_at = Moment::now();
                match runner.client.post::<IgnoredAny>(&path, &renewal, (lease / 4).min(PATIENCE)).await {
                    Ok(_) => return Some(asked_at),
                    Err(error) if error.status() == Some(StatusCode::CONFLICT) => return None,
                    Err(_) => tokio::time::sleep(backoff.next()).await,
                }
            }
        };
        let renewed = tokio::select! {
            biased;
            () = renewed_at.after(safe_for) => None,
            renewed = renew => renewed,
        };
        let Some(at) = renewed else { return };
        renewed_at = at;
    }
}

fn log(run: &Assignment, outcome: &Outcome, usage: &Usage) {
    let (run, agent) = (&run.id, &run.agent);
    let Usage { duration_ms, cost_usd, input_tokens, output_tokens } = *usage;
    match outcome {
        Outcome::Complete { .. } => {
            tracing::info!(%run, %agent, duration_ms, cost_usd, input_tokens, output_tokens, "run complete");
        }
        Outcome::Error { error } => tracing::warn!(%run, %agent, duration_ms, cost_usd, error, "run failed"),
        Outcome::Interrupted { error } => tracing::warn!(%run, %agent, error, "run interrupted"),
        Outcome::Deferred { .. } => tracing::info!(%run, %agent, "run put back"),
    }
}
