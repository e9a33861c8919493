//! A model of the runner's `RunContext` and of an agent, which works for as long as its lease is kept.

use std::sync::atomic::{AtomicU32, Ordering};

use hookwake_core::ids::ApprovalId;
use hookwake_harness::TOKEN;
use hookwake_protocol::{Assignment, Input};
use http::Method;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::network::{TIMEOUT, post, request};
use super::runner::Runner;
use super::scheduler::SECOND;
use super::world::World;
use super::{chat, promises};

const LEASE: i64 = 60 * SECOND;
const MARGIN: i64 = 5 * SECOND;
const ASK_TIMEOUT: i64 = 90 * SECOND;

#[derive(Clone, Copy)]
struct Term {
    from: i64,
    length: i64,
    is_stretched: bool,
}

struct RunContext<'a> {
    runner: &'a Runner,
    world: &'a World,
    run: Assignment,
    term: watch::Sender<Term>,
    requests_over: AtomicU32,
}

/// Returns the report, unless the gateway has taken the run back.
pub(super) async fn attempt(
    runner: &Runner,
    run: Assignment,
    leased_at: i64,
    stop: CancellationToken,
) -> Option<Value> {
    let term = watch::Sender::new(Term { from: leased_at, length: LEASE, is_stretched: false });
    let context = RunContext { runner, world: &runner.world, run, term, requests_over: 0.into() };
    tokio::select! {
        biased;
        () = context.keep_lease() => Some(context.report("interrupted", "its runner lost the lease")),
        () = stop.cancelled() => Some(context.report("interrupted", "it was cancelled")),
        report = context.work() => report,
    }
}

impl RunContext<'_> {
    fn path(&self, rest: &str) -> String {
        format!("/runner/v1/runs/{}/{rest}", self.run.id)
    }

    fn call(&self) -> String {
        self.world.ledger.lock().unwrap().run(self.run.id.as_str()).call.clone()
    }

    fn is_in_chat(&self) -> bool {
        self.run.channel_id.as_str().starts_with("telegram:")
    }

    fn note(&self, event: &'static str) {
        let call = self.call();
        self.world.note(event, format_args!("{call}, attempt {}, on runner {}", self.run.attempt, self.runner.number));
    }

    fn report(&self, status: &str, text: &str) -> Value {
        self.note("an agent ends");
        let (attempt, field) = (self.run.attempt, if status == "complete" { "text" } else { "error" });
        json!({ "attempt": attempt, "status": status, field: format!("attempt {attempt}: {text}") })
    }

    async fn keep_lease(&self) {
        let mut terms = self.term.subscribe();
        loop {
            let Term { from, length, is_stretched } = *terms.borrow_and_update();
            tokio::select! {
                biased;
                _ = terms.changed() => {}
                () = self.world.tasks.until(from + length - MARGIN) => return,
                renewed = self.renew_at(from + length / 3), if !is_stretched => match renewed {
                    Some(from) => _ = self.term.send_replace(Term { from, length: LEASE, is_stretched }),
                    None => return,
                },
            }
        }
    }

    /// When the renewal that counted was sent.
    async fn renew_at(&self, time: i64) -> Option<i64> {
        let renewal =
            json!({ "attempt": self.run.attempt, "requestsOver": self.requests_over.load(Ordering::Relaxed) });
        self.world.tasks.until(time).await;
        loop {
            let asked_at = self.world.tasks.now();
            match self.runner.send(post(&self.path("renew"), &renewal), LEASE / 4).await {
                Some((status, _)) => {
                    self.note(if status == 200 { "a lease is renewed" } else { "a renewal is refused" });
                    return (status == 200).then_some(asked_at);
                }
                None => self.runner.back_off().await,
            }
        }
    }

    /// `None` if it is refused.
    async fn insist(&self, method: Method, path: &str, body: &Value) -> Option<Value> {
        loop {
            match self.runner.send(request(method.clone(), path, TOKEN, body), TIMEOUT).await {
                Some((status, answer)) => return (status == 200).then_some(answer),
                None => self.runner.back_off().await,
            }
        }
    }

    async fn work(&self) -> Option<Value> {
        let (world, prompt) = (self.world, self.prompt().await?);
        self.note("an agent starts");
        let (is_calm, mut has_asked) = (world.is_calm(), false);
        for _ in 0..if is_calm { 1 } else { world.pick(&[1, 2, 8, 25]) } {
            promises::agent_works(world, self.run.id.as_str(), self.run.attempt, has_asked);
            match world.between(0..40) {
                0 => self.say_something().await,
                3..8 if self.is_in_chat() => self.say_something().await,
                1 | 2 if !is_calm => {
                    has_asked = true;
                    self.ask().await;
                }
                _ => {}
            }
            world.tasks.sleep(world.between(1..6 * SECOND)).await;
        }
        let mut report = match if is_calm { None } else { Some(world.between(0..12)) } {
            Some(0) => self.report("error", "it failed"),
            Some(1) => self.report("interrupted", "it was killed"),
            Some(2) => self.report("deferred", "it is at its usage limit"),
            _ => self.report("complete", &prompt),
        };
        for pause in ["retryInSeconds", "pauseSeconds"] {
            report[pause] = world.pick(&[None, Some(20)]).into();
        }
        report["usage"] = json!({ "costUsd": world.pick(&[0.0, 0.25]) });
        Some(report)
    }

    async fn prompt(&self) -> Option<String> {
        if let Some(input) = &self.run.input {
            return Some(input.prompt.plain_text());
        }
        let path = self.path(&format!("input?attempt={}", self.run.attempt));
        let input = self.insist(Method::GET, &path, &Value::Null).await?;
        Some(serde_json::from_str::<Input>(&input.to_string()).unwrap().prompt.plain_text())
    }

    async fn say_something(&self) {
        let call = self.call();
        let message = json!({ "channel_id": self.run.channel_id, "text": format!("{}{call}", chat::SENT) });
        let send = request(Method::POST, "/messages/send", self.run.token.expose(), message);
        if let Some((200, _)) = self.runner.send(send, TIMEOUT).await {
            self.note("an agent sends a message");
            if self.is_in_chat() {
                chat::send_confirmed(self.world, &call);
            }
            promises::agent_acted(self.world, self.run.id.as_str(), self.run.attempt);
        }
    }

    async fn ask(&self) {
        let (tasks, id) = (&self.world.tasks, ApprovalId::generate());
        let (asked_at, length) = (tasks.now(), ASK_TIMEOUT + LEASE);
        let ask = json!({
            "id": id, "attempt": self.run.attempt, "tool": "Bash", "input": {}, "seconds": ASK_TIMEOUT / SECOND,
        });
        if self.insist(Method::POST, &self.path("approvals"), &ask).await.is_none() {
            return;
        }
        self.note("an agent asks");
        self.term.send_replace(Term { from: asked_at, length, is_stretched: true });
        let answer = async {
            let (path, wait) = (format!("/runner/v1/approvals/{id}/wait"), json!({ "seconds": 0 }));
            loop {
                tasks.sleep(10 * SECOND).await;
                match self.insist(Method::POST, &path, &wait).await {
                    Some(verdict) if verdict["decision"].is_null() => {}
                    verdict => return verdict,
                }
            }
        };
        let verdict = tasks.within(asked_at + ASK_TIMEOUT - tasks.now(), answer).await;
        self.requests_over.fetch_add(1, Ordering::Relaxed);
        let left = if verdict == Some(None) { 0 } else { LEASE.min(asked_at + length - tasks.now()) };
        self.term.send_replace(Term { from: tasks.now(), length: left, is_stretched: false });
        self.note("a request is over");
        if verdict.flatten().is_some_and(|verdict| verdict["decision"] == "approved") {
            self.note("a tool is approved");
            promises::agent_acted(self.world, self.run.id.as_str(), self.run.attempt);
        }
    }
}
