//! A model of `src/worker`: hand in, claim under an id that is repeated until it is answered, and wait.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use hookwake_core::Secret;
use hookwake_protocol::Claimed;
use http::Request;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::network::{TIMEOUT, post};
use super::scenario::AGENTS;
use super::scheduler::{Machine, SECOND};
use super::world::World;
use super::{attempt, promises};

const CONCURRENCY: usize = 2;
const POLL: i64 = 20 * SECOND;
const HAND_IN_TIMEOUT: i64 = 10 * SECOND;

pub(super) struct Runner {
    pub(super) world: Arc<World>,
    pub(super) number: usize,
    caps: Value,
    offline_until: AtomicI64,
    /// On disk, so they outlast a crash.
    results: Mutex<Vec<(String, Value)>>,
    /// By run and attempt.
    running: Mutex<BTreeMap<(String, u32), CancellationToken>>,
    news: Notify,
}

impl Runner {
    pub(super) fn start(world: &Arc<World>, number: usize, caps: &Value) -> Arc<Self> {
        let runner = Arc::new(Self {
            world: world.clone(),
            number,
            caps: caps.clone(),
            offline_until: 0.into(),
            results: Mutex::default(),
            running: Mutex::default(),
            news: Notify::new(),
        });
        runner.restart();
        runner
    }

    pub(super) fn machine(&self) -> Machine {
        Machine::Runner(self.number)
    }

    /// Its agents end with it.
    pub(super) fn restart(self: &Arc<Self>) {
        self.world.tasks.crash(self.machine());
        self.running.lock().unwrap().clear();
        self.world.tasks.spawn(self.machine(), self.clone().work());
    }

    pub(super) fn go_offline(&self, time: i64) {
        self.offline_until.store(self.world.tasks.now() + time, Ordering::Relaxed);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running.lock().unwrap().is_empty() && self.results.lock().unwrap().is_empty()
    }

    pub(super) async fn send(&self, request: Request<String>, timeout: i64) -> Option<(u16, Value)> {
        if self.world.tasks.now() < self.offline_until.load(Ordering::Relaxed) {
            self.world.hop().await;
            return None;
        }
        self.world.send(request, timeout).await
    }

    pub(super) async fn back_off(&self) {
        self.world.tasks.sleep(self.world.between(SECOND..5 * SECOND)).await;
    }

    async fn work(self: Arc<Self>) {
        let mut unanswered = None;
        loop {
            if self.round(&mut unanswered).await.is_none() {
                self.back_off().await;
            }
        }
    }

    async fn round(self: &Arc<Self>, unanswered: &mut Option<Value>) -> Option<()> {
        self.hand_in().await?;
        let is_repeat = unanswered.is_some();
        let claim = unanswered.get_or_insert_with(|| {
            json!({
                "claimId": Secret::generate(""), "runner": format!("runner-{}", self.number), "limit": self.room(),
                "agents": BTreeMap::from(AGENTS.map(|agent| (agent, CONCURRENCY))), "caps": self.caps, "running": self.ids(),
            })
        });
        let asked_at = self.world.tasks.now();
        let (_, claimed) = self.send(post("/runner/v1/claim", claim), TIMEOUT).await?;
        *unanswered = None;
        self.take(serde_json::from_str(&claimed.to_string()).unwrap(), asked_at);
        if is_repeat {
            self.world.note("a claim is repeated", self.number);
        } else {
            tokio::select! {
                biased;
                () = self.news.notified() => {}
                () = self.wait() => {}
            }
        }
        Some(())
    }

    async fn hand_in(&self) -> Option<()> {
        let results = self.results.lock().unwrap().clone();
        for (id, report) in results {
            let (status, _) =
                self.send(post(&format!("/runner/v1/runs/{id}/finish"), &report), HAND_IN_TIMEOUT).await?;
            promises::handed_in(&self.world, &id, &report, status);
            self.results.lock().unwrap().remove(0);
        }
        Some(())
    }

    fn take(self: &Arc<Self>, claimed: Claimed, asked_at: i64) {
        for agent in claimed.held.keys() {
            self.world.note("an agent is held", agent);
        }
        let mut running = self.running.lock().unwrap();
        for run in claimed.runs {
            let (runner, key, stop) = (self.clone(), (run.id.to_string(), run.attempt), CancellationToken::new());
            running.insert(key.clone(), stop.clone());
            self.world.tasks.spawn(self.machine(), async move {
                let report = attempt::attempt(&runner, run, asked_at, stop).await;
                runner.running.lock().unwrap().remove(&key);
                runner.results.lock().unwrap().extend(report.map(|report| (key.0, report)));
                runner.news.notify_one();
            });
        }
        // The answer lists them in the order of their ids, which are random.
        let ledger = self.world.ledger.lock().unwrap();
        for cancelled in ledger.runs.values().filter(|run| claimed.cancelled.iter().any(|id| id.as_str() == run.id)) {
            running.iter().filter(|((id, _), _)| *id == cancelled.id).for_each(|(_, stop)| stop.cancel());
        }
    }

    /// Asks now and then, which is what a long poll comes to with a deaf bell.
    async fn wait(&self) {
        loop {
            self.world.tasks.sleep(self.world.between(POLL / 2..POLL)).await;
            let ignored = if self.room() == 0 { &AGENTS[..] } else { &[] };
            let wait = json!({ "seconds": 0, "ignoredAgents": ignored, "caps": self.caps, "running": self.ids() });
            if self.send(post("/runner/v1/wait", wait), TIMEOUT).await.is_some_and(|(_, news)| news["ready"] == true) {
                return;
            }
        }
    }

    fn room(&self) -> usize {
        CONCURRENCY.saturating_sub(self.running.lock().unwrap().len())
    }

    fn ids(&self) -> Vec<String> {
        self.running.lock().unwrap().keys().map(|(id, _)| id.clone()).collect()
    }
}
