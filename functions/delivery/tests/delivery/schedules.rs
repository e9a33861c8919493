//! The whole retry schedule of each kind of delivery, on the fake clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use hookwake_core::Timestamp;
use hookwake_core::ports::Clock;
use hookwake_harness::{Bench, PEER, SECRET, TOKEN};
use hookwake_store::HasStore;
use hookwake_store::outbox::{Announcement, claim_due, enqueue_announcement, subscription};
use hookwake_store::tokens;
use http::{Request, Response};
use serde_json::{Value, json};

const HOUR: u64 = 3600;

struct Outbox {
    bench: Bench,
    url: String,
    status: Arc<AtomicU16>,
}

impl Outbox {
    /// Its endpoint answers 503 until told otherwise, and at `/later` names a date to come back.
    async fn new() -> Self {
        let (bench, status) = (Bench::with_bot("bearer").await, Arc::new(AtomicU16::new(503)));
        let answer = status.clone();
        bench.answer_with(move |call| {
            let response = match call.to.url().path() {
                "/later" => Response::builder().status(429).header("retry-after", "Fri, 15 Jan 2027 09:00:00 GMT"),
                _ => Response::builder().status(answer.load(Ordering::SeqCst)),
            };
            response.body("").unwrap()
        });
        Self { bench, url: format!("{PEER}/"), status }
    }

    async fn set(&self, settings: Value) {
        assert_eq!(self.bench.call("PATCH", "/admin/settings", settings).await.0, 200);
    }

    async fn end_a_turn(&self, path: &str) {
        let config =
            json!({ "secret": SECRET, "bot": "bot://default", "reply": "callback", "callbackPrefix": self.url });
        self.bench.call("PUT", "/admin/connectors/hook", json!({ "config": config })).await;
        let call = Request::post("/hooks/hook").header("authorization", format!("Bearer {SECRET}"));
        self.bench
            .send(call, json!({ "thread": "t", "text": "x", "callback": format!("{}{path}", self.url) }).to_string())
            .await;
        let finish = format!("/runner/v1/runs/{}/finish", self.bench.claim().await.unwrap()["id"].as_str().unwrap());
        self.bench.call("POST", &finish, json!({ "attempt": 1, "status": "complete", "text": "" })).await;
    }

    async fn newest(&self) -> Value {
        self.bench.call("GET", "/admin/deliveries", Value::Null).await.1["deliveries"][0].clone()
    }

    /// Ticks, and returns the newest delivery once no attempt is under way.
    async fn tick(&self) -> Value {
        hookwake_gateway::tick(&self.bench.cx).await.unwrap();
        let settled = async {
            while self.newest().await["state"] == "sending" {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), settled).await.unwrap();
        self.newest().await
    }

    /// Follows the newest delivery to its death, and returns the seconds between its attempts.
    async fn waits(&self) -> Vec<u64> {
        let mut waits = Vec::new();
        let mut delivery = self.tick().await;
        while let Some(due) = delivery["dueAt"].as_str().and_then(Timestamp::parse) {
            let wait = self.bench.clock.now().until(due);
            self.bench.clock.advance(wait - Duration::from_millis(1));
            assert_eq!(self.tick().await, delivery, "it was sent early");
            self.bench.clock.advance(Duration::from_millis(1));
            waits.push(wait.as_secs());
            delivery = self.tick().await;
        }
        assert_eq!((&delivery["state"], &delivery["attempt"]), (&json!("dead"), &json!(waits.len() + 1)));
        waits
    }
}

#[tokio::test]
async fn a_callback_is_tried_ten_times() {
    let outbox = Outbox::new().await;
    outbox.status.store(404, Ordering::SeqCst);
    outbox.end_a_turn("").await;

    assert_eq!(outbox.waits().await, [5, 300, 1800, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR]);
}

#[tokio::test]
async fn retry_after_can_only_put_an_attempt_off() {
    let outbox = Outbox::new().await;
    assert_eq!(outbox.bench.clock.now().to_string(), "2027-01-15T08:00:00.000Z");
    outbox.end_a_turn("later").await;

    assert_eq!(outbox.waits().await[..3], [HOUR, 300, 1800]);
}

#[tokio::test]
async fn an_attempt_that_was_cut_short_is_made_again() {
    let outbox = Outbox::new().await;
    outbox.status.store(204, Ordering::SeqCst);
    outbox.end_a_turn("").await;
    let cx = &outbox.bench.cx;
    assert_eq!(claim_due(cx, 10).await.unwrap().0.len(), 1);

    outbox.bench.clock.advance(Duration::from_secs(44));
    assert!(claim_due(cx, 10).await.unwrap().0.is_empty());
    outbox.bench.clock.advance(Duration::from_secs(1));
    assert!(outbox.tick().await["lastOutcome"].as_str().unwrap().contains("cut short"));
    let delivery = outbox.tick().await;
    assert_eq!((&delivery["state"], &delivery["attempt"]), (&json!("delivered"), &json!(2)));
}

#[tokio::test]
async fn an_offer_ends_after_three_days_or_with_its_connector() {
    let outbox = Outbox::new().await;
    let bench = &outbox.bench;
    bench.call("PUT", "/admin/connectors/bridged", json!({ "adapter": "discord", "config": {} })).await;
    let deliver_to = json!({ "connector": "bridged", "channel": "1" });
    let config = json!({ "secret": SECRET, "bot": "bot://default", "deliverTo": deliver_to });
    bench.call("PUT", "/admin/connectors/hook", json!({ "config": config })).await;
    bench.say("x".to_owned()).await;
    let finish = format!("/runner/v1/runs/{}/finish", bench.claim().await.unwrap()["id"].as_str().unwrap());
    bench.call("POST", &finish, json!({ "attempt": 1, "status": "complete", "text": "x" })).await;
    for _ in 0..6 {
        assert_eq!(outbox.tick().await["state"], "offered");
        bench.clock.advance(Duration::from_secs(12 * HOUR));
    }
    let dead = outbox.tick().await;
    assert_eq!((&dead["state"], &dead["attempt"]), (&json!("dead"), &json!(4)));

    bench.call("POST", &format!("/admin/deliveries/{}/retry", dead["id"].as_str().unwrap()), Value::Null).await;
    assert_eq!(outbox.tick().await["state"], "offered");
    bench.call("DELETE", "/admin/connectors/bridged", Value::Null).await;
    assert_eq!(outbox.tick().await["state"], "dead");
}

#[tokio::test]
async fn a_push_is_tried_five_times_and_any_4xx_ends_it() {
    let outbox = Outbox::new().await;
    outbox.set(json!({ "pushUrl": outbox.url, "pushSecret": "s", "pushConnectors": ["hook"] })).await;
    for (status, waits) in [(503, &[1, 5, 30, 120][..]), (302, &[1, 5, 30, 120]), (429, &[])] {
        outbox.status.store(status, Ordering::SeqCst);
        outbox.bench.say("x".to_owned()).await;
        assert_eq!(outbox.waits().await, waits);
    }
}

#[tokio::test]
async fn by_default_only_a_chat_message_that_no_agent_takes_is_pushed() {
    let outbox = Outbox::new().await;
    outbox.set(json!({ "pushUrl": outbox.url, "pushSecret": "s" })).await;
    let (cx, database) = (&outbox.bench.cx, &outbox.bench.database);
    for (source, starts_a_run, came_by_push, is_pushed) in [
        ("webhook", false, false, false),
        ("discord", true, false, false),
        ("discord", false, true, false),
        ("discord", false, false, true),
    ] {
        let message = outbox.bench.say("x".to_owned()).await;
        database.execute("UPDATE messages SET source = ?1 WHERE id = ?2", [source, &message]).unwrap();
        let announcement = Announcement { message: &message.parse().unwrap(), starts_a_run, came_by_push };
        let mut batch = cx.store().batch();
        enqueue_announcement(&mut batch, &announcement);
        batch.commit().await.unwrap();
        assert_eq!(!outbox.newest().await.is_null(), is_pushed, "{source} {starts_a_run} {came_by_push}");
    }
}

#[tokio::test]
async fn a_notification_is_tried_five_times_and_five_dead_ones_in_a_row_disable_its_webhook() {
    let outbox = Outbox::new().await;
    let cx = &outbox.bench.cx;
    outbox.set(json!({ "webhookOrigins": [outbox.url] })).await;
    let subscriber = format!("token:{}", tokens::name_of(cx, TOKEN).await.unwrap());
    subscription::put(cx, &subscriber, &outbox.url).await.unwrap();
    for (status, failures) in [(410, 1), (503, 2), (200, 0), (503, 1), (503, 2), (503, 3), (503, 4), (503, 5)] {
        outbox.status.store(status, Ordering::SeqCst);
        outbox.bench.say("x".to_owned()).await;
        if status == 200 {
            assert_eq!(outbox.tick().await["state"], "delivered");
        } else {
            assert_eq!(outbox.waits().await, [2, 8, 32, 128]);
        }
        let hook = subscription::get(cx, &subscriber).await.unwrap().unwrap();
        assert_eq!((hook.failures, hook.disabled_at.is_some()), (failures, failures == 5));
    }
}
