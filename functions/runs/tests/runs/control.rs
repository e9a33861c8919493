//! Caps, bursts and approvals, as the hours pass.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::ports::Clock;
use hookwake_harness::{APPROVAL, Bench};
use serde_json::{Value, json};

const INSTANT: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

async fn answer_request(bench: &Bench, verb: &str) -> u16 {
    bench.call("POST", &format!("/admin/approvals/{APPROVAL}/{verb}"), Value::Null).await.0
}

async fn cancel(bench: &Bench, run: &Value) {
    let path = format!("/admin/runs/{}/cancel", run["id"].as_str().unwrap());
    assert_eq!(bench.call("POST", &path, Value::Null).await.0, 200);
}

/// As if `work` had read the clock, and its batch had then been on its way for `time`.
async fn delayed_by<T>(bench: &Bench, time: Duration, work: impl Future<Output = T>) -> T {
    bench.clock.set_back(time);
    let output = work.await;
    bench.clock.advance(time);
    output
}

#[tokio::test]
async fn a_capped_agent_runs_again_at_midnight() {
    for caps in [json!({ "dailyRuns": 1 }), json!({ "dailyUsd": 1.0 })] {
        let bench = Bench::with_bot("bearer").await;
        for _ in 0..3 {
            bench.say("x".to_owned()).await;
        }
        bench.complete(bench.claim_under(&caps).await).await;

        let now = bench.clock.now();
        bench.clock.advance(now.until(now.start_of_day() + DAY) - INSTANT);
        assert_eq!(bench.claim_under(&caps).await, None);
        bench.clock.advance(INSTANT);
        bench.complete(bench.claim_under(&caps).await).await;
        assert_eq!(bench.claim_under(&caps).await, None);
    }
}

#[tokio::test]
async fn a_channels_hour_starts_with_its_first_run() {
    let bench = Bench::with_config(json!({ "runsPerHour": 2 })).await;
    for _ in 0..5 {
        bench.say("x".to_owned()).await;
    }
    bench.clock.advance(10 * MINUTE);

    for _ in 0..2 {
        bench.complete(bench.claim().await).await;
        bench.clock.advance(20 * MINUTE);
        bench.complete(bench.claim().await).await;
        bench.clock.advance(40 * MINUTE - INSTANT);
        assert_eq!(bench.claim().await, None);
        bench.clock.advance(INSTANT);
    }
}

#[tokio::test]
async fn a_usage_limit_ends_when_it_said_or_after_a_week() {
    let bench = Bench::with_bot("bearer").await;
    bench.say("x".to_owned()).await;
    let mut run = bench.claim().await.unwrap();

    for (seconds, wait) in [(3600, HOUR), (u32::MAX, 7 * DAY)] {
        bench
            .as_attempt(&run, "finish", json!({ "status": "deferred", "error": "limit", "pauseSeconds": seconds }))
            .await;
        bench.clock.advance(wait - INSTANT);
        assert_eq!(bench.claim().await, None);
        bench.clock.advance(INSTANT);
        run = bench.claim().await.unwrap();
    }
}

#[tokio::test]
async fn a_burst_ends_with_its_silence() {
    let bench = Bench::with_config(json!({ "debounceSeconds": 10 })).await;
    for _ in 0..3 {
        bench.say("x".to_owned()).await;
        bench.clock.advance(10 * SECOND - INSTANT);
        assert_eq!(bench.claim().await, None);
    }
    bench.clock.advance(INSTANT);
    bench.complete(bench.claim().await).await;
    bench.clock.advance(HOUR);
    assert_eq!(bench.claim().await, None);
}

#[tokio::test]
async fn a_burst_with_no_silence_ends_with_its_longest_wait() {
    for (longest, seconds) in [(json!(25), 25), (Value::Null, 100)] {
        let bench = Bench::with_config(json!({ "debounceSeconds": 10, "debounceMaxSeconds": longest })).await;
        let mut last = String::new();
        for _ in 0..seconds / 5 {
            last = bench.say("x".to_owned()).await;
            bench.clock.advance(5 * SECOND - INSTANT);
            assert_eq!(bench.claim().await, None);
            bench.clock.advance(INSTANT);
        }
        assert_eq!(bench.claim().await.unwrap()["id"], bench.run_of(&last).await["mergedInto"]);
    }
}

#[tokio::test]
async fn a_pause_never_ends_by_itself() {
    let bench = Bench::with_bot("bearer").await;
    bench.call("POST", "/admin/connectors/hook/pause", Value::Null).await;
    bench.say("x".to_owned()).await;
    for _ in 0..3 {
        assert_eq!(bench.claim().await, None);
        bench.clock.advance(365 * DAY);
    }
    bench.call("POST", "/admin/connectors/hook/resume", Value::Null).await;
    assert!(bench.claim().await.is_some());
}

#[tokio::test]
async fn a_request_can_be_approved_until_its_deadline_with_no_renewal() {
    let (bench, run, message) = Bench::asking().await;
    // As one that was sent before the request and came after it.
    assert_eq!(bench.as_attempt(&run, "renew", json!({})).await.0, 200);

    assert_eq!(bench.state_after(HOUR - INSTANT, &message).await, "running");
    assert_eq!(answer_request(&bench, "approve").await, 200);
    assert_eq!(bench.decision().await, (200, "approved".into()));

    // It has used the tool, so it is not repeated.
    assert_eq!(bench.state_after(MINUTE + INSTANT, &message).await, "error");
}

#[tokio::test]
async fn silence_denies_a_request_and_its_run_has_one_lease_more() {
    let (bench, _, message) = Bench::asking().await;

    assert_eq!(bench.state_after(HOUR, &message).await, "running");
    assert_eq!(answer_request(&bench, "approve").await, 409);
    assert_eq!(bench.decision().await, (200, "denied".into()));

    assert_eq!(bench.state_after(MINUTE, &message).await, "ready");
}

#[tokio::test]
async fn a_cancel_leaves_one_lease_of_the_wait_for_a_request_answered_or_not() {
    for answer in [None, Some("approve"), Some("deny")] {
        let (bench, run, message) = Bench::asking().await;
        if let Some(verb) = answer {
            assert_eq!(answer_request(&bench, verb).await, 200);
        }
        cancel(&bench, &run).await;
        assert_eq!(bench.state_after(MINUTE - INSTANT, &message).await, "running");
        assert_eq!(bench.state_after(INSTANT, &message).await, "cancelled", "{answer:?}");
    }
}

#[tokio::test]
async fn a_cancel_shortens_no_lease_that_was_renewed_after_the_answer() {
    let (bench, run, message) = Bench::asking().await;
    answer_request(&bench, "deny").await;
    bench.as_attempt(&run, "renew", json!({ "leaseSeconds": 600 })).await;
    cancel(&bench, &run).await;
    assert_eq!(bench.state_after(10 * MINUTE - INSTANT, &message).await, "running");
    assert_eq!(bench.state_after(INSTANT, &message).await, "cancelled");
}

#[tokio::test]
async fn a_claim_or_a_renewal_that_lands_late_shortens_no_lease() {
    let bench = Bench::with_bot("bearer").await;
    let message = bench.say("x".to_owned()).await;
    let claim = json!({ "claimId": Secret::generate(""), "runner": "test", "agents": { "default": 1 }, "limit": 1 });
    let run = bench.call("POST", "/runner/v1/claim", claim.clone()).await.1["runs"][0].take();
    bench.clock.advance(40 * SECOND);
    bench.as_attempt(&run, "renew", json!({})).await;

    delayed_by(&bench, 20 * SECOND, bench.as_attempt(&run, "renew", json!({}))).await;
    delayed_by(&bench, 40 * SECOND, bench.call("POST", "/runner/v1/claim", claim)).await;

    assert_eq!(bench.state_after(MINUTE - INSTANT, &message).await, "running");
    assert_eq!(bench.state_after(INSTANT, &message).await, "ready");
}

#[tokio::test]
async fn only_a_renewal_from_after_the_answer_ends_a_requests_long_lease() {
    let (bench, run, message) = Bench::asking().await;
    bench.clock.advance(30 * SECOND);
    answer_request(&bench, "deny").await;

    delayed_by(&bench, 30 * SECOND, bench.as_attempt(&run, "renew", json!({}))).await;
    assert_eq!(bench.state_after(MINUTE, &message).await, "running");
    // This one was delayed before it reached the gateway.
    bench.as_attempt(&run, "renew", json!({ "requestsOver": 0 })).await;
    assert_eq!(bench.state_after(MINUTE, &message).await, "running");

    bench.as_attempt(&run, "renew", json!({ "requestsOver": 1 })).await;
    assert_eq!(bench.state_after(MINUTE, &message).await, "ready");
}

#[tokio::test]
async fn a_request_that_comes_again_after_its_deadline_shortens_no_lease() {
    let (bench, run, message) = Bench::asking().await;
    bench.clock.advance(HOUR + 30 * SECOND);
    bench.as_attempt(&run, "renew", json!({})).await;

    bench.as_attempt(&run, "approvals", json!({ "id": APPROVAL, "tool": "Bash", "input": {}, "seconds": 3600 })).await;

    assert_eq!(bench.state_after(MINUTE - INSTANT, &message).await, "running");
}
