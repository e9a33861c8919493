//! The outbox under outages, crashes and backlogs.

mod gateway;

use std::sync::atomic::Ordering;
use std::time::Duration;

use hookwake_core::ports::Clock;
use serde_json::{Value, json};

use gateway::Gateway;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);

impl Gateway {
    fn set_down(&self, is_down: bool) {
        self.host.is_down.store(is_down, Ordering::SeqCst);
    }

    fn texts(&self) -> Vec<String> {
        self.host.arrived.lock().unwrap().iter().map(|body| body["text"].as_str().unwrap().to_owned()).collect()
    }

    /// The seconds between the attempts of the newest delivery, and the error of each.
    async fn attempts(&self) -> (Vec<u64>, Vec<String>) {
        let path = format!("/admin/deliveries/{}", self.newest().await["id"].as_str().unwrap());
        let detail = self.call("GET", &path, Value::Null).await;
        let all = detail["attempts"].as_array().unwrap();
        let start = |attempt: &Value| hookwake_core::Timestamp::parse(attempt["startedAt"].as_str().unwrap()).unwrap();
        let waits = all.windows(2).map(|pair| start(&pair[0]).until(start(&pair[1])).as_secs()).collect();
        (waits, all.iter().map(|attempt| attempt["error"].as_str().unwrap_or_default().to_owned()).collect())
    }
}

const CALLBACK_WAITS: [u64; 9] = [5, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400];

#[tokio::test]
async fn a_chat_is_answered_within_two_minutes_of_the_end_of_an_hours_outage() {
    let gateway = Gateway::new();
    gateway.set_down(true);
    gateway.enqueue_post("chat", 1, "answer").await;
    gateway.work_for(HOUR).await;

    gateway.set_down(false);
    gateway.work_for(2 * MINUTE).await;
    assert_eq!(gateway.texts(), ["answer"]);
}

#[tokio::test]
async fn a_new_post_has_the_one_ahead_of_it_tried_at_once_and_costs_it_nothing() {
    let gateway = Gateway::new();
    gateway.set_down(true);
    gateway.enqueue_post("chat", 1, "first").await;
    gateway.work_for(10 * MINUTE).await;
    let first = gateway.newest().await;
    gateway.enqueue_post("chat", 1, "second").await;
    gateway.work().await;
    let tried = gateway.call("GET", &format!("/admin/deliveries/{}", first["id"].as_str().unwrap()), Value::Null).await;
    assert_eq!((&tried["attempt"], &tried["dueAt"]), (&json!(first["attempt"].as_u64().unwrap() + 1), &first["dueAt"]));

    gateway.set_down(false);
    gateway.enqueue_post("chat", 1, "third").await;
    gateway.work_for(2 * SECOND).await;
    assert_eq!(gateway.texts(), ["first", "second", "third"]);
}

#[tokio::test]
async fn many_chats_take_turns_at_a_platform_that_is_down_and_all_flow_once_it_is_back() {
    let gateway = Gateway::new();
    gateway.set_down(true);
    gateway.enqueue_post("chat", 1, "answer").await;
    gateway.copy_newest(39, true);
    gateway.work_for(HOUR).await;
    let before = gateway.count("delivery_attempts");
    gateway.work_for(3 * HOUR).await;
    let attempts = gateway.count("delivery_attempts") - before;
    assert!((80..=100).contains(&attempts), "{attempts} attempts in three hours");

    gateway.set_down(false);
    gateway.work_for(4 * MINUTE).await;
    assert_eq!(gateway.texts().len(), 40);
}

#[tokio::test]
async fn a_post_is_given_up_after_three_days_and_a_retry_starts_them_again() {
    let gateway = Gateway::new();
    gateway.set_down(true);
    gateway.enqueue_post("chat", 1, "answer").await;
    gateway.work_for(72 * HOUR).await;
    assert_eq!(gateway.newest().await["state"], "pending");
    gateway.work_for(5 * MINUTE).await;
    let dead = gateway.newest().await;
    assert_eq!(dead["state"], "dead");

    gateway.call("POST", &format!("/admin/deliveries/{}/retry", dead["id"].as_str().unwrap()), Value::Null).await;
    gateway.work_for(HOUR).await;
    assert_eq!(gateway.newest().await["state"], "pending");
}

#[tokio::test]
async fn a_thousand_hanging_chats_take_sixteen_slots_and_all_get_their_turn() {
    let gateway = Gateway::new();
    gateway.enqueue_post("chat", 1, "answer").await;
    gateway.copy_newest(999, true);
    gateway.enqueue_callback("healthy", "receiver").await;
    gateway.enqueue_post("other", 1, "answer").await;
    gateway.start_attempts().await;
    assert_eq!(gateway.count("deliveries WHERE state = 'sending' AND endpoint LIKE '% of chat'"), 16);
    assert_eq!(gateway.count("deliveries WHERE state = 'sending' AND endpoint NOT LIKE '% of chat'"), 2);

    gateway.work().await;
    assert_eq!((gateway.texts().len(), gateway.count("deliveries WHERE state != 'delivered'")), (1002, 0));
}

#[tokio::test]
async fn connectors_that_call_one_origin_share_its_slots() {
    let gateway = Gateway::new();
    for connector in 0..14 {
        gateway.enqueue_callback(&format!("hook-{connector}"), "hanging").await;
        gateway.copy_newest(19, false);
    }
    gateway.start_attempts().await;
    assert_eq!(gateway.count("deliveries WHERE state = 'sending'"), 32);

    gateway.work().await;
    assert_eq!(gateway.count("deliveries WHERE state = 'delivered'"), 14 * 20);
}

#[tokio::test]
async fn many_hanging_origins_leave_a_slot_for_one_that_has_none() {
    let gateway = Gateway::new();
    for number in 0..30 {
        gateway.enqueue_callback(&format!("hook-{number}"), &format!("hanging-{number}")).await;
        gateway.copy_newest(15, false);
        gateway.start_attempts().await;
    }
    gateway.enqueue_callback("healthy", "receiver").await;
    gateway.start_attempts().await;
    assert_eq!(gateway.newest().await["state"], "sending");
    assert!(gateway.count("deliveries WHERE state = 'sending'") <= 200);

    gateway.work().await;
    assert_eq!(gateway.count("deliveries WHERE state != 'delivered'"), 0);
}

#[tokio::test]
async fn a_claim_does_no_more_work_with_a_larger_backlog_and_history() {
    let mut steps = Vec::new();
    for size in [300, 3000] {
        let gateway = Gateway::new();
        gateway.enqueue_callback("done", "receiver").await;
        gateway.copy_newest(size, false);
        gateway.execute("UPDATE deliveries SET state = iif(key % 2, 'delivered', 'dead'), due_at = NULL, failures = 1");
        for (connector, own_chats) in [("many-chats", true), ("one-chat", false)] {
            gateway.enqueue_post(connector, 1, "answer").await;
            gateway.copy_newest(size, own_chats);
        }
        gateway.start_attempts().await;
        gateway.enqueue_callback("healthy", "receiver").await;

        gateway.host.steps.store(0, Ordering::SeqCst);
        assert_eq!(gateway.claim().await, 1);
        steps.push(gateway.host.steps.load(Ordering::SeqCst));
    }
    assert!(steps[0] > 0 && steps[1] <= steps[0] * 11 / 10, "{steps:?}");
}

#[tokio::test]
async fn an_attempt_that_meets_our_own_error_counts_backs_off_and_dies() {
    let gateway = Gateway::new();
    gateway.enqueue_callback("hook", "receiver").await;
    *gateway.host.broken_read.lock().unwrap() = Some("SELECT connector FROM messages");
    gateway.work_for(100 * HOUR).await;

    let (waits, errors) = gateway.attempts().await;
    assert_eq!((&gateway.newest().await["state"], &waits[..]), (&json!("dead"), &CALLBACK_WAITS[..]));
    assert!(errors.iter().all(|error| error.contains("a page is garbled")), "{errors:?}");
}

#[tokio::test]
async fn a_post_that_meets_our_own_error_counts_too() {
    let gateway = Gateway::new();
    gateway.enqueue_post("chat", 1, "answer").await;
    *gateway.host.broken_read.lock().unwrap() = Some("AS files");
    gateway.work_for(4 * MINUTE).await;

    let (waits, errors) = gateway.attempts().await;
    assert_eq!(waits, [1, 2, 4, 15, 60, 120]);
    assert!(errors.iter().all(|error| error.contains("a page is garbled")), "{errors:?}");
}

#[tokio::test]
async fn an_attempt_that_is_lost_every_time_counts_backs_off_and_dies() {
    let gateway = Gateway::new();
    gateway.enqueue_callback("hook", "receiver").await;
    let end = gateway.host.clock.now() + 100 * HOUR;
    while gateway.skip_to_next(end).await {
        // The gateway crashes after each claim, and records that once the lease is over.
        assert_eq!(gateway.claim().await, 1);
        gateway.host.clock.advance(45 * SECOND);
        gateway.step().await;
    }

    let (waits, errors) = gateway.attempts().await;
    assert_eq!((&gateway.newest().await["state"], waits[0], &waits[1..]), (&json!("dead"), 45, &CALLBACK_WAITS[1..]));
    assert!(errors.iter().all(|error| error.contains("cut short")), "{errors:?}");
}

#[tokio::test]
async fn a_post_that_cannot_be_read_dies_and_holds_up_neither_its_chat_nor_its_claim() {
    for damage in ["UPDATE runs SET answer = NULL, state = 'error'", "UPDATE deliveries SET target = '{}'"] {
        let gateway = Gateway::new();
        gateway.enqueue_post("chat", 1, "damaged").await;
        gateway.execute(damage);
        gateway.enqueue_post("chat", 2, "beside").await;
        gateway.enqueue_post("chat", 1, "behind").await;
        gateway.work().await;

        assert_eq!(gateway.texts(), ["beside", "behind"], "{damage}");
        assert_eq!(gateway.count("deliveries WHERE state = 'dead'"), 1);
    }
}

#[tokio::test]
async fn manual_tries_leave_the_schedule_alone() {
    let gateway = Gateway::new();
    gateway.set_down(true);
    gateway.enqueue_callback("hook", "receiver").await;
    gateway.work().await;
    let retry = format!("/admin/deliveries/{}/retry", gateway.newest().await["id"].as_str().unwrap());
    for _ in 0..12 {
        for _press in 0..2 {
            gateway.call("POST", &retry, Value::Null).await;
        }
        gateway.work().await;
    }
    gateway.work_for(100 * HOUR).await;

    let (waits, _) = gateway.attempts().await;
    assert_eq!((&waits[..12], &waits[12..]), (&[0; 12][..], &CALLBACK_WAITS[..]));
}
