//! A gateway on SQLite in memory, with a stand-in for the network that costs no real time.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use axum::body::Body;
use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use hookwake_core::ports::{Background, Blobs, Http, HttpAnswer, HttpCall, HttpError, Ports, Sql, StoreError};
use hookwake_core::sql::{Rows, Statement};
use hookwake_core::{BellKind, Context, HostTraits, Keys, Secret, Timestamp, limits};
use hookwake_harness::{FakeClock, SECRET, SilentBell, TOKEN, VAULT_KEY};
use http::{HeaderMap, Request, StatusCode};
use rusqlite::{Connection, StatementStatus};
use serde_json::{Value, json};

const TRAITS: HostTraits = HostTraits {
    bell: BellKind::Internal,
    max_wait: Duration::from_secs(25),
    max_body_bytes: limits::MIB,
    is_one_process: false,
    deliveries_per_tick: 32,
    attempts_per_endpoint: 16,
    largest_store_megabytes: None,
};

/// The ports of a gateway whose attempts run only when a test lets them.
pub(super) struct Host {
    pub(super) clock: Arc<FakeClock>,
    pub(super) database: Mutex<Connection>,
    /// SQLite's count of the steps that all statements have taken.
    pub(super) steps: AtomicU64,
    /// A read that holds this text fails.
    pub(super) broken_read: Mutex<Option<&'static str>>,
    pub(super) is_down: AtomicBool,
    /// The body of each delivery that was answered with 200.
    pub(super) arrived: Mutex<Vec<Value>>,
    /// Begun by a tick, and not carried out yet.
    pub(super) attempts: Mutex<Vec<BoxFuture<'static, ()>>>,
}

pub(super) struct Gateway {
    pub(super) host: Arc<Host>,
    cx: Context,
}

impl Gateway {
    pub(super) fn new() -> Self {
        let host = Arc::new(Host {
            clock: FakeClock::at(1_800_000_000_000),
            database: Connection::open_in_memory().unwrap().into(),
            steps: 0.into(),
            broken_read: Mutex::default(),
            is_down: false.into(),
            arrived: Mutex::default(),
            attempts: Mutex::default(),
        });
        host.database.lock().unwrap().set_prepared_statement_cache_capacity(256);
        let ports = Ports {
            sql: host.clone(),
            blobs: host.clone(),
            http: host.clone(),
            clock: host.clock.clone(),
            bell: Arc::new(SilentBell(host.clock.clone())),
            background: host.clone(),
        };
        Self { host, cx: Context::new(ports, Keys::new(Some(TOKEN), Some(VAULT_KEY)).unwrap(), TRAITS, Arc::default()) }
    }

    async fn send(&self, method: &str, path: &str, token: &str, body: Value) -> Value {
        let request = Request::builder().method(method).uri(path).header("authorization", format!("Bearer {token}"));
        let response =
            hookwake_gateway::handle(self.cx.clone(), request.body(Body::from(body.to_string())).unwrap()).await;
        let status = response.status();
        let body = serde_json::from_slice(&axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap());
        assert!(status.is_success(), "{path}: {body:?}");
        body.unwrap()
    }

    pub(super) async fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.send(method, path, TOKEN, body).await
    }

    pub(super) fn execute(&self, sql: &str) {
        self.host.database.lock().unwrap().execute_batch(sql).unwrap();
    }

    pub(super) fn count(&self, rows: &str) -> i64 {
        let count = format!("SELECT count(*) FROM {rows}");
        self.host.database.lock().unwrap().query_row(&count, [], |row| row.get(0)).unwrap()
    }

    /// Saves the connector `id` with `config`, and ends one run of it with `answer`.
    async fn end_a_run(&self, id: &str, mut config: Value, callback: &str, answer: &str) {
        (config["secret"], config["bot"]) = (SECRET.into(), "bot://default".into());
        self.call("PUT", &format!("/admin/connectors/{id}"), json!({ "config": config })).await;
        self.send("POST", &format!("/hooks/{id}?thread=t&callback={callback}"), SECRET, json!({ "text": "x" })).await;
        let claim =
            json!({ "claimId": Secret::generate(""), "runner": "test", "agents": { "default": 1 }, "limit": 1 });
        let claimed = self.call("POST", "/runner/v1/claim", claim).await;
        let finish = format!("/runner/v1/runs/{}/finish", claimed["runs"][0]["id"].as_str().unwrap());
        self.call("POST", &finish, json!({ "attempt": 1, "status": "complete", "text": answer })).await;
    }

    pub(super) async fn enqueue_callback(&self, connector: &str, origin: &str) {
        let prefix = format!("https://{origin}.invalid/");
        self.end_a_run(connector, json!({ "reply": "callback", "callbackPrefix": prefix }), &prefix, "done").await;
    }

    pub(super) async fn enqueue_post(&self, connector: &str, chat: u32, text: &str) {
        let config = json!({ "secret": "secret", "token": "1:token", "apiUrl": "https://chat.invalid" });
        let record = json!({ "adapter": "telegram", "config": config });
        self.call("PUT", &format!("/admin/connectors/{connector}"), record).await;
        self.end_a_run("hook", json!({ "deliverTo": { "connector": connector, "channel": chat } }), "", text).await;
    }

    /// Enqueues `count` copies of the newest delivery. With `own_chats`, each is a post to another chat.
    pub(super) fn copy_newest(&self, count: u32, own_chats: bool) {
        self.execute(&format!(
            "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {count})
             INSERT INTO deliveries (id, kind, message, endpoint, url, target, state, due_at)
             SELECT id || '-' || n, kind, message, iif({own_chats}, n || '-', '') || endpoint, url, target, 'pending', due_at
             FROM copies, (SELECT * FROM deliveries ORDER BY key DESC LIMIT 1)"
        ));
    }

    pub(super) async fn newest(&self) -> Value {
        self.call("GET", "/admin/deliveries?limit=1", Value::Null).await["deliveries"][0].take()
    }

    /// Claims until nothing more can start, and leaves the attempts hanging.
    pub(super) async fn start_attempts(&self) {
        for _ in 0..1000 {
            if hookwake_gateway::tick(&self.cx).await.unwrap().is_none_or(|next| next > self.cx.now()) {
                return;
            }
        }
        panic!("the tick does not come to rest");
    }

    /// Does all that is due now.
    pub(super) async fn work(&self) {
        while self.step().await {}
    }

    /// Moves the clock to the next delivery that is due, unless that is after `end`. Returns whether it did.
    pub(super) async fn skip_to_next(&self, end: Timestamp) -> bool {
        let next = hookwake_store::outbox::next_due(&self.cx).await.unwrap().filter(|next| *next <= end);
        self.host.clock.advance(self.cx.now().until(next.unwrap_or(end)));
        next.is_some()
    }

    pub(super) async fn work_for(&self, time: Duration) {
        let end = self.cx.now() + time;
        while self.skip_to_next(end).await {
            self.work().await;
        }
    }

    /// Carries out the attempts that can start now. Returns whether there were any.
    pub(super) async fn step(&self) -> bool {
        self.start_attempts().await;
        let attempts = std::mem::take(&mut *self.host.attempts.lock().unwrap());
        !join_all(attempts).await.is_empty()
    }

    /// One claim, whose attempts are never made.
    pub(super) async fn claim(&self) -> usize {
        hookwake_store::outbox::claim_due(&self.cx, self.cx.host().deliveries_per_tick).await.unwrap().0.len()
    }
}

#[async_trait]
impl Sql for Host {
    async fn write(&self, batch: Arc<[Statement]>) -> Result<Vec<Rows>, StoreError> {
        let database = self.database.lock().unwrap();
        let run = |statement: &Statement| {
            let rows = hookwake_sqlite::query(&database, &statement.sql, &statement.params).unwrap();
            // A statement that makes a table cannot be prepared again, and is of no interest.
            if let Ok(prepared) = database.prepare_cached(&statement.sql) {
                let steps = prepared.reset_status(StatementStatus::VmStep);
                self.steps.fetch_add(steps.unsigned_abs().into(), Ordering::SeqCst);
            }
            rows
        };
        Ok(batch.iter().map(run).collect())
    }

    async fn read(&self, batch: Arc<[Statement]>) -> Result<Vec<Rows>, StoreError> {
        let broken = *self.broken_read.lock().unwrap();
        if broken.is_some_and(|text| batch.iter().any(|statement| statement.sql.contains(text))) {
            return Err(StoreError::failed("a page is garbled"));
        }
        self.write(batch).await
    }
}

#[async_trait]
impl Http for Host {
    async fn send(&self, call: HttpCall) -> Result<HttpAnswer, HttpError> {
        let status = if self.is_down.load(Ordering::SeqCst) { StatusCode::BAD_GATEWAY } else { StatusCode::OK };
        if status.is_success() && !call.to.url().path().ends_with("/setWebhook") {
            self.arrived.lock().unwrap().push(serde_json::from_slice(&call.body).unwrap());
        }
        Ok(HttpAnswer { status, headers: HeaderMap::new(), body: r#"{"result":{}}"#.into(), is_cut: false })
    }
}

impl Background for Host {
    fn spawn(&self, work: BoxFuture<'static, ()>) {
        self.attempts.lock().unwrap().push(work);
    }
}

/// Every body here fits in its row.
#[async_trait]
impl Blobs for Host {
    async fn put(&self, _: &str, _: Bytes) -> Result<(), StoreError> {
        Err(StoreError::failed("this host keeps no blobs"))
    }

    async fn get(&self, _: &str) -> Result<Option<Bytes>, StoreError> {
        Ok(None)
    }

    async fn delete(&self, _: &str) -> Result<(), StoreError> {
        Ok(())
    }
}
