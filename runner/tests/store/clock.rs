//! What a wrong clock does to the history and to each kind of wait.

use std::time::Duration;

use hookwake_core::ports::Clock;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::retention::Keeper;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
const YEAR: Duration = Duration::from_hours(365 * 24);

#[cfg(test)]
impl Keeper {
    /// With 1,000 finished messages, a newest one and an attachment.
    async fn with_history(settings: Value) -> Self {
        let keeper = Self::with(settings).await;
        keeper.finished("t", "", "first").await;
        keeper.multiply(999);
        keeper.finished("t", "", "newest").await;
        keeper.as_reader("POST", "/attachments", json!("a file")).await;
        keeper
    }

    fn history(&self) -> (i64, i64, usize) {
        (self.count("messages"), self.count("attachments"), self.blobs())
    }

    /// The gateway runs for so many hours, and ticks in each.
    async fn run_for(&self, hours: u32) {
        for _ in 0..hours {
            self.bench.clock.advance(HOUR);
            self.tick().await;
        }
    }
}

#[tokio::test]
async fn a_leap_either_way_sweeps_nothing_and_retention_then_goes_on_as_before() {
    for is_ahead in [true, false] {
        let keeper = Keeper::with_history(json!({ "retentionDays": 1, "attachmentRetentionDays": 1 })).await;
        let clock = &keeper.bench.clock;
        let leap = |is_forward| if is_forward { clock.advance(YEAR) } else { clock.set_back(YEAR) };

        leap(is_ahead);
        keeper.tick().await;
        let meanwhile = keeper.finished("t", "key", "meanwhile").await;
        keeper.tick().await;
        leap(!is_ahead);
        keeper.tick().await;
        assert_eq!(keeper.history(), (1002, 1, 1));

        keeper.run_for(12).await;
        let later = keeper.finished("t", "", "later").await;
        keeper.run_for(11).await;
        assert_eq!(keeper.history(), (1003, 1, 1));
        keeper.finished("t", "", "last").await;
        keeper.run_for(3).await;
        assert_eq!((keeper.history(), keeper.has(&meanwhile), keeper.has(&later)), ((2, 0, 0), false, true));
        keeper.run_for(13).await;
        assert!(!keeper.has(&later));
    }
}

#[tokio::test]
async fn a_clock_that_stays_a_year_ahead_takes_a_tenth_off_the_period() {
    let keeper = Keeper::with_history(json!({ "retentionDays": 2 })).await;
    keeper.bench.clock.advance(YEAR);
    keeper.tick().await;

    keeper.run_for(42).await;
    assert_eq!(keeper.count("messages"), 1001);
    keeper.run_for(3).await;
    assert_eq!(keeper.count("messages"), 1);
}

#[tokio::test]
async fn a_laptop_that_sleeps_most_of_each_day_keeps_the_period() {
    let keeper = Keeper::with_history(json!({ "retentionDays": 20 })).await;
    for day in 1..=22 {
        assert_eq!(keeper.count("messages") == 1001, day <= 21, "before day {day}");
        keeper.bench.clock.advance(DAY);
        keeper.tick().await;
    }
}

#[tokio::test]
async fn daily_figures_and_marks_are_trimmed() {
    let keeper = Keeper::with_history(json!({ "retentionDays": 1, "attachmentRetentionDays": 1 })).await;
    keeper.after(89 * DAY).await;
    assert_eq!(keeper.count("agent_days"), 1);
    keeper.after(3 * DAY).await;
    keeper.run_for(1).await;
    assert_eq!((keeper.count("agent_days"), keeper.count("age_marks WHERE age < 86400000")), (0, 0));
}

/// After `begin` under a clock that is ahead by `leap`, the next run starts within `wait`, and not at once.
#[cfg(test)]
async fn waits_no_longer_than(wait: Duration, config: Value, begin: impl AsyncFn(&Bench)) {
    for leap in [20 * MINUTE, 3 * HOUR, YEAR] {
        let bench = Bench::paced(config.clone()).await;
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
            assert_eq!(bench.tell(&bench.claim().await.unwrap(), "finish", report.clone()).await.0, 200);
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
    assert_eq!(bench.verdict().await, (200, Value::Null));
    bench.clock.advance(MINUTE);
    assert_eq!(bench.verdict().await, (200, "denied".into()));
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
    let keeper = Keeper::with(json!({})).await;
    keeper.bench.say("x".to_owned()).await;
    let far = (keeper.bench.clock.now() + YEAR).millis();
    keeper.database.execute("UPDATE runs SET not_before = ?1", [far]).unwrap();

    keeper.tick().await;

    assert!(keeper.bench.claim().await.is_some());
}
