//! What a wrong clock does to the history and to each kind of wait.

use std::time::Duration;

use hookwake_core::ports::Clock;
use hookwake_harness::Bench;
use serde_json::{Value, json};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
const YEAR: Duration = Duration::from_hours(365 * 24);

/// With 1,000 finished messages, a newest one and an attachment.
async fn with_history(settings: Value) -> Bench {
    let bench = Bench::with_settings(settings).await;
    bench.finished("t", "", "first").await;
    bench.multiply(999);
    bench.finished("t", "", "newest").await;
    bench.as_reader("POST", "/attachments", json!("a file")).await;
    bench
}

fn history(bench: &Bench) -> (i64, i64, usize) {
    (bench.count("messages"), bench.count("attachments"), bench.blobs())
}

/// The gateway runs for so many hours, and ticks in each.
async fn run_for(bench: &Bench, hours: u32) {
    for _ in 0..hours {
        bench.clock.advance(HOUR);
        bench.tick().await;
    }
}

#[tokio::test]
async fn a_leap_either_way_sweeps_nothing_and_retention_then_goes_on_as_before() {
    for is_ahead in [true, false] {
        let bench = with_history(json!({ "retentionDays": 1, "attachmentRetentionDays": 1 })).await;
        let clock = &bench.clock;
        let leap = |is_forward| if is_forward { clock.advance(YEAR) } else { clock.set_back(YEAR) };

        leap(is_ahead);
        bench.tick().await;
        let meanwhile = bench.finished("t", "key", "meanwhile").await;
        bench.tick().await;
        leap(!is_ahead);
        bench.tick().await;
        assert_eq!(history(&bench), (1002, 1, 1));

        run_for(&bench, 12).await;
        let later = bench.finished("t", "", "later").await;
        run_for(&bench, 11).await;
        assert_eq!(history(&bench), (1003, 1, 1));
        bench.finished("t", "", "last").await;
        run_for(&bench, 3).await;
        assert_eq!((history(&bench), bench.has(&meanwhile), bench.has(&later)), ((2, 0, 0), false, true));
        run_for(&bench, 13).await;
        assert!(!bench.has(&later));
    }
}

#[tokio::test]
async fn a_clock_that_stays_a_year_ahead_takes_a_tenth_off_the_period() {
    let bench = with_history(json!({ "retentionDays": 2 })).await;
    bench.clock.advance(YEAR);
    bench.tick().await;

    run_for(&bench, 42).await;
    assert_eq!(bench.count("messages"), 1001);
    run_for(&bench, 3).await;
    assert_eq!(bench.count("messages"), 1);
}

#[tokio::test]
async fn a_laptop_that_sleeps_most_of_each_day_keeps_the_period() {
    let bench = with_history(json!({ "retentionDays": 20 })).await;
    for day in 1..=22 {
        assert_eq!(bench.count("messages") == 1001, day <= 21, "before day {day}");
        bench.clock.advance(DAY);
        bench.tick().await;
    }
}

#[tokio::test]
async fn daily_figures_and_marks_are_trimmed() {
    let bench = with_history(json!({ "retentionDays": 1, "attachmentRetentionDays": 1 })).await;
    bench.after(89 * DAY).await;
    assert_eq!(bench.count("agent_days"), 1);
    bench.after(3 * DAY).await;
    run_for(&bench, 1).await;
    assert_eq!((bench.count("agent_days"), bench.count("age_marks WHERE age < 86400000")), (0, 0));
}

/// After `begin` under a clock that is ahead by `leap`, the next run starts within `wait`, and not at once.
async fn waits_no_longer_than(wait: Duration, config: Value, begin: impl AsyncFn(&Bench)) {
    for leap in [20 * MINUTE, 3 * HOUR, YEAR] {
        let bench = Bench::with_config(config.clone()).await;
        bench.clock.advance(leap);
        bench.say("x".to_owned()).await;
        begin(&bench).await;
        bench.clock.set_back(leap);

        assert_eq!(bench.claim().await, None, "{leap:?}");
        bench.clock.advance(wait);
        assert!(bench.claim().await.is_some(), "{leap:?}");
    }
}

#[tokio::test]
async fn an_hourly_cap_from_a_clock_that_was_ahead_lasts_an_hour() {
    waits_no_longer_than(HOUR, json!({ "runsPerHour": 1 }), async |bench| {
        bench.complete(bench.claim().await).await;
        bench.say("x".to_owned()).await;
        assert_eq!(bench.claim().await, None);
    })
    .await;
}

#[tokio::test]
async fn a_burst_from_a_clock_that_was_ahead_lasts_its_silence() {
    let config = json!({ "debounceSeconds": 30 });
    waits_no_longer_than(MINUTE / 2, config, async |bench| assert_eq!(bench.claim().await, None)).await;
}

#[tokio::test]
async fn a_retry_or_a_usage_limit_from_a_clock_that_was_ahead_lasts_as_it_said() {
    for report in [
        json!({ "status": "interrupted", "error": "x", "retryInSeconds": 60 }),
        json!({ "status": "deferred", "error": "x", "pauseSeconds": 60 }),
    ] {
        waits_no_longer_than(MINUTE, json!({}), async |bench| {
            assert_eq!(bench.as_attempt(&bench.claim().await.unwrap(), "finish", report.clone()).await.0, 200);
        })
        .await;
    }
}

#[tokio::test]
async fn a_lease_from_a_clock_that_was_ahead_lasts_its_length() {
    waits_no_longer_than(MINUTE, json!({}), async |bench| assert!(bench.claim().await.is_some())).await;
}

#[tokio::test]
async fn a_request_for_approval_keeps_its_deadline_when_the_clock_is_set_back() {
    let (bench, _, message) = Bench::asking().await;
    bench.clock.set_back(YEAR);

    assert_eq!(bench.state_after(Duration::ZERO, &message).await, "running");
    assert_eq!(bench.state_after(HOUR - MINUTE, &message).await, "running");
    assert_eq!(bench.decision().await, (200, Value::Null));
    bench.clock.advance(MINUTE);
    assert_eq!(bench.decision().await, (200, "denied".into()));
}

#[tokio::test]
async fn what_was_spent_under_a_wrong_date_counts_against_the_days_cap() {
    let bench = Bench::with_bot("bearer").await;
    bench.clock.advance(YEAR);
    bench.say("x".to_owned()).await;
    bench.complete(bench.claim().await).await;
    bench.clock.set_back(YEAR);

    bench.say("x".to_owned()).await;
    assert_eq!(bench.claim_under(&json!({ "dailyUsd": 1.0 })).await, None);
    assert!(bench.claim_under(&json!({ "dailyUsd": 1.5 })).await.is_some());
}

#[tokio::test]
async fn a_wait_from_a_wrong_clock_that_the_store_never_noted_ends_at_the_next_tick() {
    let bench = Bench::with_settings(json!({})).await;
    bench.say("x".to_owned()).await;
    let far = (bench.clock.now() + YEAR).millis();
    bench.database.execute("UPDATE runs SET not_before = ?1", [far]).unwrap();

    bench.tick().await;

    assert!(bench.claim().await.is_some());
}
