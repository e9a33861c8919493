//! How long a run that has acted waits for a runner that may be asleep.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_harness::Bench;
use serde_json::{Value, json};

const DAY: Duration = Duration::from_hours(24);

/// With a run that has used an approved tool, and its message's id.
async fn with_acted_run() -> (Bench, Value, String) {
    let bench = Bench::with_bot("bearer").await;
    let message = bench.say("x".to_owned()).await;
    let claim = json!({
        "claimId": Secret::generate(""), "runner": "laptop", "agents": { "default": 1 }, "limit": 1, "attempts": {},
    });
    let run = bench.call("POST", "/runner/v1/claim", claim).await.1["runs"][0].take();
    let ask = json!({ "id": "apr_0123456789", "tool": "Bash", "input": {}, "seconds": 60 });
    bench.as_attempt(&run, "approvals", ask).await;
    bench.call("POST", "/admin/approvals/apr_0123456789/approve", Value::Null).await;
    assert_eq!(bench.decision().await.1, "approved");
    (bench, run, message)
}

#[tokio::test]
async fn a_runner_that_never_returns_holds_its_channel_for_a_week() {
    let (bench, run, message) = with_acted_run().await;
    assert_eq!(bench.state_after(DAY, &message).await, "running");
    assert_eq!(bench.state_after(7 * DAY - Duration::from_secs(1), &message).await, "running");
    assert_eq!(bench.state_after(Duration::from_secs(1), &message).await, "error");
    assert_eq!(bench.as_attempt(&run, "renew", json!({})).await.0, 409);
}

#[tokio::test]
async fn a_gateway_that_slept_too_waits_from_when_it_wakes() {
    let (bench, run, message) = with_acted_run().await;
    for _ in 0..6 {
        assert_eq!(bench.state_after(30 * DAY, &message).await, "running");
        assert_eq!(bench.as_attempt(&run, "renew", json!({})).await.0, 200);
    }
    bench.complete(Some(run)).await;
    let ended = bench.run_of(&message).await;
    assert_eq!((&ended["state"], &ended["interruptions"]), (&json!("complete"), &json!(0)));
}
