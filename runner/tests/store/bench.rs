//! A gateway in a temporary folder, called without a network.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use axum::body::Body;
use hookwake_core::ports::Clock;
use hookwake_core::sql::Statement;
use hookwake_core::{Keys, Secret, Timestamp};
use hookwake_host::Host;
use hookwake_store::HasStore;
use hookwake_store::params;
use http::Request;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const TOKEN: &str = "admin-token";
pub(crate) const VAULT_KEY: &str = "a-vault-key-for-tests";
pub(crate) const SECRET: &str = "It's a Secret to Everybody";

pub(crate) struct FakeClock(AtomicI64);

impl FakeClock {
    pub(crate) fn at(millis: i64) -> Arc<Self> {
        Arc::new(Self(millis.into()))
    }

    pub(crate) fn set_back(&self, by: Duration) {
        self.0.store((self.now() - by).millis(), Ordering::SeqCst);
    }

    pub(crate) fn advance(&self, by: Duration) {
        self.0.store((self.now() + by).millis(), Ordering::SeqCst);
    }
}

#[async_trait]
impl Clock for FakeClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.0.load(Ordering::SeqCst))
    }

    async fn sleep(&self, duration: Duration) {
        // What races a deadline gets real time to win.
        tokio::time::sleep(duration.min(Duration::from_secs(10))).await;
        self.advance(duration);
    }
}

pub(crate) struct Bench {
    pub(crate) folder: TempDir,
    pub(crate) clock: Arc<FakeClock>,
    pub(crate) host: Host,
}

/// Leaves the age mark that a gateway would have at `now`, had it ticked in each hour since the last.
pub(crate) fn steady_mark(now: Timestamp) -> Statement {
    params!(now = now).bind(
        "INSERT OR REPLACE INTO age_marks SELECT age + :now - at, :now, coalesce((SELECT max(seq) FROM messages), 0), 0
         FROM age_marks ORDER BY age DESC LIMIT 1",
    )
}

pub(crate) async fn open(folder: &TempDir, clock: Arc<FakeClock>) -> anyhow::Result<Host> {
    Host::open(folder.path(), Keys::new(Some(TOKEN), Some(VAULT_KEY))?, clock).await
}

#[cfg(test)]
impl Bench {
    /// With the connector `hook`, which talks to the default agent.
    pub(crate) async fn with_bot(auth: &str) -> Self {
        let (folder, clock) = (TempDir::new().unwrap(), FakeClock::at(1_800_000_000_000));
        let bench = Self { host: open(&folder, clock.clone()).await.unwrap(), folder, clock };
        let config = json!({ "auth": auth, "secret": SECRET, "bot": "bot://default" });
        assert_eq!(bench.call("PUT", "/admin/connectors/hook", json!({ "config": config })).await.0, 200);
        bench
    }

    pub(crate) async fn send(&self, request: http::request::Builder, body: String) -> (u16, Value) {
        let request = request.body(Body::from(body)).unwrap();
        let response = hookwake_gateway::handle(self.host.context().clone(), request).await;
        let status = response.status().as_u16();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, serde_json::from_slice(&body).unwrap())
    }

    pub(crate) async fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = Request::builder().method(method).uri(path).header("authorization", format!("Bearer {TOKEN}"));
        self.send(request, body.to_string()).await
    }

    /// Returns the message's id.
    pub(crate) async fn say(&self, text: String) -> String {
        let request = Request::post("/hooks/hook?thread=t").header("authorization", format!("Bearer {SECRET}"));
        self.send(request, text).await.1["queuedMessageId"].as_str().unwrap().to_owned()
    }

    pub(crate) async fn claim(&self) -> Option<Value> {
        let claim =
            json!({ "claimId": Secret::generate(""), "runner": "test", "agents": { "default": 1 }, "limit": 1 });
        self.call("POST", "/runner/v1/claim", claim).await.1["runs"].as_array().unwrap().first().cloned()
    }

    /// Lets `time` pass as if the gateway had run all the while, and not leapt over it.
    pub(crate) async fn run_through(&self, time: Duration) {
        let before = steady_mark(self.clock.now());
        self.clock.advance(time);
        let [] = self.host.context().store().write(vec![before, steady_mark(self.clock.now())]).await.unwrap();
    }

    pub(crate) async fn run_of(&self, message: &str) -> Value {
        self.call("GET", &format!("/admin/messages/{message}"), Value::Null).await.1["runs"][0].take()
    }
}
