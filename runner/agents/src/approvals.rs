//! An agent's requests to use a tool. The runner sends them with its own token, so an agent cannot approve its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hookwake_client::run_context::{Denial, RunContext};
use serde_json::Value;
use tokio::sync::watch;

/// The requests of one turn, which are made one at a time.
pub(crate) struct Approvals<'a> {
    context: &'a RunContext<'a>,
    timeout: Duration,
    is_waiting: watch::Sender<bool>,
    has_timed_out: AtomicBool,
}

pub(crate) struct Question<'a> {
    pub(crate) tool: &'a str,
    pub(crate) input: &'a Value,
    /// Whether the agent's `ask` setting covers the tool. If not, the request is denied without asking anyone.
    pub(crate) is_listed: bool,
}

impl<'a> Approvals<'a> {
    pub(crate) fn new(context: &'a RunContext<'a>, timeout: Duration) -> Self {
        Self { context, timeout, is_waiting: watch::Sender::default(), has_timed_out: AtomicBool::default() }
    }

    /// True while a request waits for an approver. That time does not count towards the agent's timeout.
    pub(crate) fn is_waiting(&self) -> watch::Receiver<bool> {
        self.is_waiting.subscribe()
    }

    pub(crate) async fn ask(&self, Question { tool, input, is_listed }: Question<'_>) -> Result<(), Denial> {
        // Otherwise a model that keeps asking would hold its channel for one timeout after another.
        if self.has_timed_out.load(Ordering::Relaxed) {
            return Err(Denial::TimedOut);
        }
        let input = serde_json::value::to_raw_value(input).ok().filter(|_| is_listed);
        let input = input.ok_or_else(|| Denial::Denied("this agent may not do that".to_owned()))?;
        self.is_waiting.send_replace(true);
        let decision = self.context.ask(tool, input, self.timeout).await;
        self.is_waiting.send_replace(false);
        self.has_timed_out.store(matches!(decision, Err(Denial::TimedOut)), Ordering::Relaxed);
        decision
    }
}
