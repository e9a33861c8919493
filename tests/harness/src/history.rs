//! Filling a store with history, letting time pass, and counting what is left.

use std::time::Duration;

use hookwake_core::ports::Clock;
use http::Request;
use serde_json::{Value, json};

use crate::{Bench, SECRET};

impl Bench {
    /// Lets `time` pass as if the gateway had run all the while, and not leapt over it.
    pub async fn run_through(&self, time: Duration) {
        self.mark_age();
        self.clock.advance(time);
        self.mark_age();
    }

    /// Leaves the age mark that the gateway would have now, had it ticked in each hour since the last mark.
    fn mark_age(&self) {
        let mark = "INSERT OR REPLACE INTO age_marks
                    SELECT age + ?1 - at, ?1, coalesce((SELECT max(seq) FROM messages), 0), 0
                    FROM age_marks ORDER BY age DESC LIMIT 1";
        self.database.execute(mark, [self.clock.now().millis()]).unwrap();
    }

    /// Posts to `hook` with `key` as the idempotency key, unless that is empty.
    pub async fn post(&self, thread: &str, key: &str, text: &str) -> Value {
        let call =
            Request::post(format!("/hooks/hook?thread={thread}")).header("authorization", format!("Bearer {SECRET}"));
        let call = if key.is_empty() { call } else { call.header("idempotency-key", key) };
        self.send(call, text.to_owned()).await.1
    }

    pub async fn finish_a_run(&self) {
        let finish = format!("/runner/v1/runs/{}/finish", self.claim().await.unwrap()["id"].as_str().unwrap());
        self.call("POST", &finish, json!({ "attempt": 1, "status": "complete", "text": "done" })).await;
    }

    /// Posts a message and finishes its run. Returns the message's id.
    pub async fn finished(&self, thread: &str, key: &str, text: &str) -> String {
        let id = self.post(thread, key, text).await["queuedMessageId"].as_str().unwrap().to_owned();
        self.finish_a_run().await;
        id
    }

    /// Lets time pass, and ticks until nothing is due at once.
    pub async fn after(&self, time: Duration) {
        self.run_through(time).await;
        self.tick().await;
    }

    pub async fn tick(&self) {
        for _ in 0..50 {
            let next = hookwake_gateway::tick(&self.cx).await.unwrap();
            if next.is_none_or(|next| next > self.clock.now()) {
                // The gateway's tick only logs a sweep that fails.
                assert_eq!(hookwake_upkeep::tick(&self.cx).await.unwrap(), None);
                return;
            }
        }
        panic!("the sweep does not come to rest");
    }

    pub fn number(&self, query: &str) -> i64 {
        self.database.query_row(query, [], |row| row.get(0)).unwrap()
    }

    pub fn count(&self, rows: &str) -> i64 {
        self.number(&format!("SELECT count(*) FROM {rows}"))
    }

    pub fn has(&self, message: &str) -> bool {
        self.count(&format!("messages WHERE id = '{message}'")) == 1
    }

    pub fn blobs(&self) -> usize {
        std::fs::read_dir(self.folder.path().join("blobs")).unwrap().count()
    }

    /// Adds copies of the oldest message, each a millisecond older.
    pub fn multiply(&self, copies: u32) {
        let copy = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
                    INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition,
                                          received_at, method, body_size, body_storage, headers, query)
                    SELECT seq - n, printf('msg_%026d', n), connector, source, channel, channel_type, direction,
                           disposition, received_at, method, 0, 'text', headers, query
                    FROM numbers, (SELECT * FROM messages ORDER BY seq LIMIT 1)";
        self.database.execute(copy, [copies]).unwrap();
    }
}
