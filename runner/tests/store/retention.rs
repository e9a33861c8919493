//! What is swept and what is spared, over months.

use std::time::Duration;

use hookwake_core::ports::Clock;
use hookwake_store::HasStore;
use http::Request;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::bench::{self, Bench, SECRET, TOKEN};

const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

pub(crate) struct Keeper {
    pub(crate) bench: Bench,
    pub(crate) database: Connection,
}

#[cfg(test)]
impl Keeper {
    pub(crate) async fn with(settings: Value) -> Self {
        let bench = Bench::with_bot("bearer").await;
        assert_eq!(bench.call("PATCH", "/admin/settings", settings).await.0, 200);
        Self { database: Connection::open(bench.folder.path().join("hookwake.db")).unwrap(), bench }
    }

    async fn post(&self, thread: &str, key: &str, text: &str) -> Value {
        let call =
            Request::post(format!("/hooks/hook?thread={thread}")).header("authorization", format!("Bearer {SECRET}"));
        let call = if key.is_empty() { call } else { call.header("idempotency-key", key) };
        self.bench.send(call, text.to_owned()).await.1
    }

    async fn finish_a_run(&self) {
        let finish = format!("/runner/v1/runs/{}/finish", self.bench.claim().await.unwrap()["id"].as_str().unwrap());
        self.bench.call("POST", &finish, json!({ "attempt": 1, "status": "complete", "text": "done" })).await;
    }

    /// A message whose run is finished. Returns its id.
    pub(crate) async fn finished(&self, thread: &str, key: &str, text: &str) -> String {
        let id = self.post(thread, key, text).await["queuedMessageId"].as_str().unwrap().to_owned();
        self.finish_a_run().await;
        id
    }

    pub(crate) async fn as_reader(&self, method: &str, path: &str, body: Value) -> Value {
        let request = Request::builder().method(method).uri(path).header("authorization", format!("Bearer {TOKEN}"));
        self.bench.send(request.header("x-agent-id", "reader").header("idempotency-key", "k"), body.to_string()).await.1
    }

    /// Lets time pass, and ticks until nothing is due at once.
    pub(crate) async fn after(&self, time: Duration) {
        self.bench.run_through(time).await;
        self.tick().await;
    }

    pub(crate) async fn tick(&self) {
        for _ in 0..50 {
            let next = hookwake_gateway::tick(self.bench.host.context()).await.unwrap();
            if next.is_none_or(|next| next > self.bench.clock.now()) {
                // The gateway's tick only logs a sweep that fails.
                assert_eq!(hookwake_upkeep::tick(self.bench.host.context()).await.unwrap(), None);
                return;
            }
        }
        panic!("the sweep does not come to rest");
    }

    fn number(&self, query: &str) -> i64 {
        self.database.query_row(query, [], |row| row.get(0)).unwrap()
    }

    pub(crate) fn count(&self, rows: &str) -> i64 {
        self.number(&format!("SELECT count(*) FROM {rows}"))
    }

    pub(crate) fn has(&self, message: &str) -> bool {
        self.count(&format!("messages WHERE id = '{message}'")) == 1
    }

    pub(crate) fn blobs(&self) -> usize {
        std::fs::read_dir(self.bench.folder.path().join("blobs")).unwrap().count()
    }

    fn owe(&self, message: &str, state: &str) {
        let owe = "INSERT INTO deliveries (id, kind, message, endpoint, state)
                   VALUES ('dlv_' || substr(?1, 5) || '_0', 'callback', ?1, 'somewhere', ?2)";
        self.database.execute(owe, [message, state]).unwrap();
    }

    /// Copies of the oldest message, each a millisecond older.
    pub(crate) fn multiply(&self, copies: u32) {
        let copy = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
                    INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition,
                                          received_at, method, body_size, body_storage, headers, query)
                    SELECT seq - n, printf('msg_%026d', n), connector, source, channel, channel_type, direction,
                           disposition, received_at, method, 0, 'text', headers, query
                    FROM numbers, (SELECT * FROM messages ORDER BY seq LIMIT 1)";
        self.database.execute(copy, [copies]).unwrap();
    }
}

#[tokio::test]
async fn a_finished_message_goes_after_ninety_days_with_all_that_hangs_on_it() {
    let keeper = Keeper::with(json!({})).await;
    let old = keeper.finished("old", "", &"x".repeat(300_000)).await;
    keeper.as_reader("POST", "/messages/send", json!({ "channel_id": "webhook:hook:old", "text": "reply" })).await;
    let read = keeper.finished("old", "", "read").await;
    keeper.as_reader("POST", "/messages/mark_read", json!({ "message_ids": [read] })).await;
    keeper.owe(&old, "dead");
    let more = "INSERT INTO delivery_attempts (delivery, number, started_at) SELECT key, 1, 0 FROM deliveries;
                INSERT INTO approvals SELECT id, key, 1, 'Bash', 0, 0, 0, 'denied', 0, NULL, '{}' FROM runs;
                INSERT INTO channel_hours VALUES ('webhook:hook:old', 0, 1)";
    keeper.database.execute_batch(more).unwrap();
    let newest = keeper.finished("new", "", "newest").await;

    keeper.after(90 * DAY - HOUR).await;
    assert_eq!((keeper.count("messages"), keeper.blobs()), (4, 1));
    keeper.after(2 * HOUR).await;

    assert_eq!((keeper.count("messages"), keeper.has(&newest), keeper.count("runs"), keeper.blobs()), (1, true, 1, 0));
    for table in ["deliveries", "delivery_attempts", "approvals", "send_buckets", "channel_hours", "discarded_blobs"] {
        assert_eq!(keeper.count(table), 0, "{table}");
    }
    assert_eq!(keeper.count("unread"), 1);
    assert_eq!(keeper.as_reader("GET", "/messages/unread", Value::Null).await["messages"][0]["id"], newest);
}

#[tokio::test]
async fn unfinished_work_is_spared_and_goes_once_it_has_been_finished_for_the_period() {
    let keeper = Keeper::with(json!({ "retentionDays": 2 })).await;
    let owing = keeper.finished("a", "", "owing").await;
    keeper.owe(&owing, "parked");
    keeper.bench.call("PUT", "/admin/connectors/missy", json!({ "adapter": "missy", "config": {} })).await;
    let prompt = json!({ "prompt": "waiting" }).to_string();
    let call = Request::post("/").header("content-type", "application/json").header("content-length", prompt.len());
    assert_eq!(keeper.bench.send(call, prompt).await.0, 202);
    let queued = keeper.bench.say("queued".to_owned()).await;
    keeper.bench.say("newest".to_owned()).await;

    keeper.after(400 * DAY).await;
    assert_eq!(keeper.count("messages"), 4);

    keeper.finish_a_run().await;
    keeper.database.execute("UPDATE deliveries SET state = 'delivered'", []).unwrap();
    assert_eq!(keeper.bench.call("POST", "/admin/connectors/missy/pop", Value::Null).await.1["content"], "waiting");
    keeper.after(DAY).await;
    assert_eq!((keeper.count("messages"), keeper.has(&queued), keeper.count("backlog")), (2, true, 0));
    keeper.after(DAY + HOUR).await;
    assert_eq!(keeper.count("messages"), 1);
}

#[tokio::test]
async fn a_leader_stays_while_a_run_that_was_merged_into_it_is_owed_its_answer() {
    let keeper = Keeper::with(json!({})).await;
    let (leader, merged) = (keeper.finished("t", "", "a").await, keeper.finished("t", "", "b").await);
    let merge = "UPDATE runs SET merged_up_to = (SELECT max(key) FROM runs) WHERE key = (SELECT min(key) FROM runs);
                 UPDATE runs SET leader = (SELECT min(key) FROM runs) WHERE key = (SELECT max(key) FROM runs)";
    keeper.database.execute_batch(merge).unwrap();
    keeper.owe(&merged, "parked");
    keeper.finished("t", "", "newest").await;

    keeper.after(100 * DAY).await;
    assert!(keeper.has(&leader));
    keeper.database.execute("UPDATE deliveries SET state = 'delivered'", []).unwrap();
    keeper.after(DAY).await;
    assert_eq!(keeper.count("messages"), 1);
}

#[tokio::test]
async fn a_live_key_outlasts_the_period() {
    let keeper = Keeper::with(json!({ "retentionDays": 1 })).await;
    let keyed = keeper.finished("t", "once", "x").await;
    keeper.finished("t", "", "newest").await;

    keeper.after(6 * DAY).await;
    assert_eq!(keeper.post("t", "once", "x").await["queuedMessageId"], keyed);
    keeper.after(DAY + HOUR).await;
    assert!(!keeper.has(&keyed));
}

#[tokio::test]
async fn a_tick_takes_a_bounded_batch_and_an_idle_one_writes_only_each_hour() {
    let keeper = Keeper::with(json!({})).await;
    keeper.finished("t", "", "newest").await;
    keeper.multiply(1000);
    keeper.database.execute("UPDATE messages SET amc_batch = 'x' WHERE seq % 2", []).unwrap();
    keeper.bench.run_through(100 * DAY).await;

    let next = hookwake_gateway::tick(keeper.bench.host.context()).await.unwrap();
    assert_eq!((keeper.count("messages"), next), (901, Some(keeper.bench.clock.now())));
    keeper.after(Duration::ZERO).await;
    assert_eq!(keeper.count("messages"), 501);

    keeper.after(400 * DAY).await;
    let changes = keeper.number("PRAGMA data_version");
    keeper.bench.clock.advance(HOUR - Duration::from_secs(1));
    keeper.tick().await;
    assert_eq!(keeper.number("PRAGMA data_version"), changes);
}

#[tokio::test]
async fn what_a_store_held_before_it_had_retention_counts_its_age_from_the_upgrade() {
    let mut keeper = Keeper::with(json!({})).await;
    let old = keeper.finished("t", "", "old").await;
    keeper.finished("t", "", "newest").await;
    keeper.bench.clock.advance(400 * DAY);
    let folder = tempfile::TempDir::new().unwrap();
    let before = Connection::open(folder.path().join("hookwake.db")).unwrap();
    let earlier_steps = [
        include_str!("../../../functions/store/migrations/0001_spine.sql"),
        include_str!("../../../functions/store/migrations/0002_chats.sql"),
        include_str!("../../../functions/store/migrations/0003_control.sql"),
        "CREATE TABLE schema_versions (version INTEGER PRIMARY KEY); INSERT INTO schema_versions VALUES (3);",
    ];
    before.execute_batch(&earlier_steps.concat()).unwrap();
    before.execute("ATTACH ?1 AS newer", [keeper.database.path()]).unwrap();
    let columns = "seq, id, connector, source, channel, channel_type, direction, disposition, received_at, method,
                   body_size, body_storage, headers, query";
    before.execute(&format!("INSERT INTO messages ({columns}) SELECT {columns} FROM newer.messages"), []).unwrap();
    keeper.bench.host = bench::open(&folder, keeper.bench.clock.clone()).await.unwrap();
    keeper.database = before;

    keeper.after(90 * DAY - HOUR).await;
    assert!(keeper.has(&old));
    keeper.after(2 * HOUR).await;
    assert!(!keeper.has(&old));
}

#[tokio::test]
async fn a_full_store_loses_its_oldest_until_it_fits_and_keeps_their_keys() {
    let keeper = Keeper::with(json!({ "largestStoreMegabytes": 2 })).await;
    let (text, mut ids) = ("x".repeat(100_000), Vec::new());
    for number in 0..25 {
        ids.push(keeper.finished("t", if number == 0 { "once" } else { "" }, &text).await);
    }
    let size = async || keeper.bench.host.context().store().size().await.unwrap();

    keeper.after(HOUR / 2).await;
    assert!(size().await > 2_000_000 && keeper.count("messages") == 25);
    keeper.bench.run_through(HOUR).await;
    let tick = || hookwake_upkeep::tick(keeper.bench.host.context());
    futures_util::future::try_join_all([tick(), tick(), tick()]).await.unwrap();
    keeper.after(Duration::ZERO).await;

    assert!((1_750_000..=2_000_000).contains(&size().await), "{}", size().await);
    assert!(ids[1..].iter().map(|id| keeper.has(id)).is_sorted() && !keeper.has(&ids[1]));
    let hollowed = keeper.bench.call("GET", &format!("/admin/messages/{}", ids[0]), Value::Null).await.1;
    assert_eq!(
        [&hollowed["disposition"], &hollowed["bodySize"], &hollowed["runs"]],
        [&json!("hollowed"), &json!(0), &json!([])]
    );
    assert_eq!(keeper.post("t", "once", &text).await["queuedMessageId"], ids[0]);
    assert!(keeper.bench.claim().await.is_none());

    keeper.after(7 * DAY).await;
    assert!(!keeper.has(&ids[0]));
}

#[tokio::test]
async fn what_came_from_amc_is_spared_by_age_and_by_size() {
    let keeper = Keeper::with(json!({ "largestStoreMegabytes": 1 })).await;
    let file = json!({ "id": "att_00000000000000000000000000", "mime": "application/json", "size": 2 });
    let message = |number: u8| {
        json!({
            "id": format!("msg_{number:026}"), "platform": "imessage", "channel": "+15550100", "channelType": "dm",
            "fate": "received", "time": 1000, "receivedAt": 1000, "sender": "+15550100", "text": "x".repeat(500_000),
            "attachments": [file], "raw": {},
        })
    };
    keeper.bench.call("POST", "/admin/import/amc/messages", json!([message(1), message(2), message(3)])).await;
    let cx = keeper.bench.host.context();
    cx.blobs().put("att_00000000000000000000000000_0", "{}".into()).await.unwrap();
    let row = "INSERT INTO attachments VALUES (?1, 'application/json', 2, NULL, 0, 1)";
    keeper.database.execute(row, [file["id"].as_str()]).unwrap();
    keeper.as_reader("POST", "/attachments", json!("expires")).await;

    keeper.after(1000 * DAY).await;

    assert_eq!((keeper.count("messages"), keeper.blobs()), (3, 1));
    assert_eq!(keeper.as_reader("GET", "/attachments/att_00000000000000000000000000", Value::Null).await, json!({}));
}

#[tokio::test]
async fn nothing_is_swept_during_an_import_and_an_old_backup_gets_a_whole_period() {
    let keeper = Keeper::with(json!({})).await;
    keeper.bench.call("POST", "/admin/import", json!({ "id": "file", "schema": 1, "largestBlob": 0 })).await;
    let old = keeper.finished("t", "", "old").await;
    keeper.finished("t", "", "newest").await;
    let exported_at = keeper.bench.clock.now();

    keeper.after(400 * DAY).await;
    let ending = json!({ "id": "file", "rows": 0, "exportedAt": exported_at });
    assert_eq!(keeper.bench.call("POST", "/admin/import/finish", ending).await.0, 200);
    keeper.after(89 * DAY).await;
    assert!(keeper.has(&old));
    keeper.after(2 * DAY).await;
    assert!(!keeper.has(&old));
}
