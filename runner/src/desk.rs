//! A run's line to its gateway while its agent works: its lease, its history and its requests for approval.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hookwake_core::ids::ApprovalId;
use hookwake_runs::protocol::{Ask, Assignment, Decision, History, LeaseSeconds, Renewal, Verdict, Wait};
use http::StatusCode;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::backoff::Backoff;
use crate::client::{CallError, Client, PATIENCE};
use crate::moment::{Moment, within};

/// The agent is stopped this long before the lease ends, or a quarter of a shorter lease.
const MARGIN: Duration = Duration::from_secs(5);

pub(crate) struct Desk<'a> {
    pub(crate) client: &'a Client,
    pub(crate) run: &'a Assignment,
    lease: LeaseSeconds,
    poll: Duration,
    term: watch::Sender<Term>,
    requests_over: AtomicU32,
}

/// How long the run is ours.
#[derive(Clone, Copy)]
struct Term {
    /// When it was asked for, which is before the gateway began to count.
    from: Moment,
    length: Duration,
    /// While a request waits for its answer, the lease lasts until then with no renewal.
    is_stretched: bool,
}

impl<'a> Desk<'a> {
    pub(crate) fn new(
        client: &'a Client,
        run: &'a Assignment,
        lease: LeaseSeconds,
        poll: Duration,
        leased_at: Moment,
    ) -> Self {
        let term = watch::Sender::new(Term { from: leased_at, length: lease.duration(), is_stretched: false });
        Self { client, run, lease, poll, term, requests_over: 0.into() }
    }

    fn path(&self, rest: &str) -> String {
        format!("/runner/v1/runs/{}/{rest}", self.run.id)
    }

    /// Returns when the lease is lost, or is about to be.
    pub(crate) async fn keep_lease(&self) {
        let (lease, mut terms) = (self.lease.duration(), self.term.subscribe());
        loop {
            let Term { from, length, is_stretched } = *terms.borrow_and_update();
            tokio::select! {
                biased;
                _ = terms.changed() => {}
                () = from.after(length.saturating_sub(MARGIN.min(lease / 4))) => return,
                renewed = self.renew_after(from, length / 3), if !is_stretched => match renewed {
                    Some(from) => _ = self.term.send_replace(Term { from, length: lease, is_stretched }),
                    None => return,
                },
            }
        }
    }

    /// When the renewal that counted was sent.
    async fn renew_after(&self, from: Moment, pause: Duration) -> Option<Moment> {
        let (lease, requests_over) = (self.lease.duration(), Some(self.requests_over.load(Ordering::Relaxed)));
        let renewal = Renewal { attempt: self.run.attempt, requests_over, lease_seconds: self.lease };
        from.after(pause).await;
        let mut backoff = Backoff::new(lease / 60, lease / 12);
        loop {
            let asked_at = Moment::now();
            match self.client.post::<IgnoredAny>(&self.path("renew"), &renewal, (lease / 4).min(PATIENCE)).await {
                Ok(_) => return Some(asked_at),
                Err(error) if error.status() == Some(StatusCode::CONFLICT) => return None,
                Err(_) => tokio::time::sleep(backoff.next()).await,
            }
        }
    }

    pub(crate) async fn history(&self, going_back: Duration) -> Result<History, CallError> {
        self.client.get(&self.path(&format!("history?seconds={}", going_back.as_secs()))).await
    }

    /// Waits for an approver, through outages and sleep. The error is why the tool may not be used.
    pub(crate) async fn ask(&self, tool: &str, input: Box<RawValue>, patience: Duration) -> Result<(), Refusal> {
        let (attempt, seconds) = (self.run.attempt, patience.as_secs().try_into().unwrap_or(u32::MAX));
        let ask = Ask {
            id: ApprovalId::generate(),
            attempt,
            tool: tool.to_owned(),
            input,
            seconds,
            lease_seconds: self.lease,
        };
        let asked_at = Moment::now();
        let mut verdict = self.insist(&self.path("approvals"), &ask, PATIENCE).await?;
        let length = patience + self.lease.duration();
        self.term.send_replace(Term { from: asked_at, length, is_stretched: true });
        if verdict.decision.is_none() {
            tracing::info!(run = %self.run.id, "the agent asks to use {tool:?}: see `hookwake approvals`, then `hookwake approve {}`", ask.id);
        }
        let wait = Wait { seconds: self.poll.as_secs().try_into().unwrap_or(u32::MAX), ..Wait::default() };
        let answer = async {
            while verdict.decision.is_none() {
                verdict = self
                    .insist(&format!("/runner/v1/approvals/{}/wait", ask.id), &wait, self.poll + PATIENCE / 3)
                    .await?;
            }
            Ok(verdict)
        };
        let verdict = within(patience.saturating_sub(asked_at.elapsed()), answer).await;
        let left = length.saturating_sub(asked_at.elapsed()).min(self.lease.duration());
        self.requests_over.fetch_add(1, Ordering::Relaxed);
        let is_lost = matches!(verdict, Some(Err(Refusal::RunLost)));
        self.term.send_replace(Term {
            from: Moment::now(),
            length: if is_lost { Duration::ZERO } else { left },
            is_stretched: false,
        });
        match verdict.ok_or(Refusal::Silence)?? {
            Verdict { decision: Some(Decision::Approved), .. } => Ok(()),
            _ if asked_at.elapsed() >= patience => Err(Refusal::Silence),
            Verdict { reason, .. } => Err(Refusal::Denied(reason.unwrap_or_default())),
        }
    }

    async fn insist(&self, path: &str, body: &impl serde::Serialize, limit: Duration) -> Result<Verdict, Refusal> {
        let mut backoff = Backoff::new(Duration::from_millis(250), PATIENCE / 3);
        loop {
            match self.client.post(path, body, limit).await {
                Ok(verdict) => return Ok(verdict),
                Err(error) => match error.status() {
                    Some(StatusCode::CONFLICT) => return Err(Refusal::RunLost),
                    Some(status) if status.is_client_error() => {
                        return Err(Refusal::Denied(format!("it could not be asked for: {error}")));
                    }
                    _ => Moment::now().after(backoff.next()).await,
                },
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Denied(String),
    #[error("nobody approved it in time")]
    Silence,
    #[error("the run is over")]
    RunLost,
}
