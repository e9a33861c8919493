//! What becomes of a run that nobody claims, whose lease runs out, or whose body is missing.

use std::time::Duration;

use hookwake_harness::Bench;
use serde_json::Value;

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[tokio::test]
async fn queued_work_never_expires() {
    let bench = Bench::with_bot("bearer").await;
    bench.say("patient".to_owned()).await;

    bench.clock.advance(3650 * DAY);
    hookwake_gateway::tick(&bench.cx).await.unwrap();

    assert_eq!(bench.claim().await.unwrap()["input"]["prompt"]["parts"][0]["text"], "patient");
}

#[tokio::test]
async fn a_run_whose_lease_ends_five_times_fails_and_frees_its_channel() {
    let bench = Bench::with_bot("bearer").await;
    let (first, next) = (bench.say("one".to_owned()).await, bench.say("two".to_owned()).await);

    for attempt in 1..=5 {
        assert_eq!(bench.claim().await.unwrap()["attempt"], attempt);
        bench.clock.advance(MINUTE - Duration::from_millis(1));
        assert_eq!(bench.claim().await, None);
        bench.clock.advance(Duration::from_millis(1));
    }

    assert_eq!(bench.claim().await.unwrap()["id"], bench.run_of(&next).await["id"]);
    assert_eq!(bench.run_of(&first).await["state"], "error");
}

#[tokio::test]
async fn a_missing_blob_is_waited_for_at_no_cost_and_fails_visibly_after_15_minutes() {
    let bench = Bench::with_bot("bearer").await;
    let message = bench.say("x".repeat(300_000)).await;
    std::fs::remove_file(bench.folder.path().join("blobs").join(&message)).unwrap();

    for _ in 0..=15 {
        assert_eq!(bench.run_of(&message).await["state"], "ready");
        let run = bench.claim().await.unwrap();
        let input = format!("/runner/v1/runs/{}/input?attempt={}", run["id"].as_str().unwrap(), run["attempt"]);
        assert_eq!(bench.call("GET", &input, Value::Null).await.0, 409);
        assert_eq!(bench.claim().await, None);
        bench.clock.advance(MINUTE);
    }

    let run = bench.run_of(&message).await;
    assert_eq!((&run["state"], &run["interruptions"]), (&"error".into(), &0.into()));
    assert!(run["error"].as_str().unwrap().contains("after 15 minutes"));
}
