//! Acting as a runner: claiming runs, asking for approval and reporting.

use std::time::Duration;

use hookwake_core::Secret;
use serde_json::{Value, json};

use crate::{Bench, SECRET};

/// The id of the request that [`Bench::asking`] makes.
pub const APPROVAL: &str = "apr_0123456789";

impl Bench {
    pub async fn claim(&self) -> Option<Value> {
        let claim =
            json!({ "claimId": Secret::generate(""), "runner": "test", "agents": { "default": 1 }, "limit": 1 });
        self.call("POST", "/runner/v1/claim", claim).await.1["runs"].as_array().unwrap().first().cloned()
    }

    pub async fn run_of(&self, message: &str) -> Value {
        self.call("GET", &format!("/admin/messages/{message}"), Value::Null).await.1["runs"][0].take()
    }

    /// As [`Self::with_bot`], with more fields in the config of `hook`.
    pub async fn with_config(mut config: Value) -> Self {
        let bench = Self::with_bot("bearer").await;
        (config["secret"], config["bot"]) = (SECRET.into(), "bot://default".into());
        assert_eq!(bench.call("PUT", "/admin/connectors/hook", json!({ "config": config })).await.0, 200);
        bench
    }

    pub async fn claim_under(&self, caps: &Value) -> Option<Value> {
        let claim = json!({
            "claimId": Secret::generate(""), "runner": "test", "agents": { "default": 1 }, "limit": 1,
            "caps": { "default": caps },
        });
        self.call("POST", "/runner/v1/claim", claim).await.1["runs"].as_array().unwrap().first().cloned()
    }

    /// Calls a route of the attempt that a claim gave.
    pub async fn as_attempt(&self, run: &Value, route: &str, mut body: Value) -> (u16, Value) {
        body["attempt"] = run["attempt"].clone();
        self.call("POST", &format!("/runner/v1/runs/{}/{route}", run["id"].as_str().unwrap()), body).await
    }

    pub async fn complete(&self, run: Option<Value>) {
        let report = json!({ "status": "complete", "text": "done", "usage": { "costUsd": 1.0 } });
        assert_eq!(self.as_attempt(&run.unwrap(), "finish", report).await.0, 200);
    }

    /// A gateway whose run has asked for approval, with an hour's deadline. Also returns the run and its message's id.
    pub async fn asking() -> (Self, Value, String) {
        let bench = Self::with_bot("bearer").await;
        let message = bench.say("x".to_owned()).await;
        let run = bench.claim().await.unwrap();
        let ask = json!({ "id": APPROVAL, "tool": "Bash", "input": {}, "seconds": 3600 });
        assert_eq!(bench.as_attempt(&run, "approvals", ask).await, (200, json!({ "decision": null, "reason": null })));
        (bench, run, message)
    }

    pub async fn decision(&self) -> (u16, Value) {
        let (status, mut answer) =
            self.call("POST", &format!("/runner/v1/approvals/{APPROVAL}/wait"), json!({ "seconds": 0 })).await;
        (status, answer["decision"].take())
    }

    /// The state of a message's run after a tick, once `time` has passed.
    pub async fn state_after(&self, time: Duration, message: &str) -> Value {
        self.clock.advance(time);
        hookwake_gateway::tick(&self.cx).await.unwrap();
        self.run_of(message).await["state"].take()
    }
}
