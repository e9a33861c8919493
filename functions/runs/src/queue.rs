//! Joining a channel's queue, and handing its head to the next run.

use hookwake_core::ids::{AgentName, AutomationId, MessageId, RunId};
use hookwake_core::sql::{Params, Statement};
use hookwake_core::{Timestamp, params};

/// A run that a message causes.
#[derive(Debug)]
pub struct NewRun {
    pub agent: AgentName,
    /// Without one the prompt is the message's text.
    pub template: Option<String>,
    pub automation: Option<AutomationId>,
    pub trigger_title: Option<String>,
}

impl NewRun {
    /// A run whose prompt is the message's text.
    pub fn of(agent: &AgentName) -> Self {
        Self { agent: agent.clone(), template: None, automation: None, trigger_title: None }
    }
}

/// SQL that counts the unfinished runs of `:agent` in channels that start with `:channel_prefix`.
pub const OPEN_RUNS: &str = "
    SELECT count(*) FROM runs INDEXED BY runs_open
    WHERE finished_at IS NULL AND agent = :agent AND channel >= :channel_prefix
      AND channel < :channel_prefix || char(1114111)";

/// Statements for the batch that stores `message`. They do nothing unless it was accepted.
pub fn enqueue(message: &MessageId, runs: &[NewRun], now: Timestamp) -> impl Iterator<Item = Statement> {
    (0..RunId::SLOTS).zip(runs).map(move |(slot, run)| {
        params!(
            message = message,
            slot = slot,
            id = RunId::new(message, slot),
            agent = run.agent,
            automation = run.automation,
            trigger_title = run.trigger_title,
            template = run.template,
            now = now,
        )
        .bind(
            "INSERT INTO runs (key, id, agent, channel, automation, trigger_title, template, ready_at, state)
             SELECT seq * 64 + :slot, :id, :agent, channel, :automation, :trigger_title, :template, :now,
                    CASE WHEN EXISTS (
                        SELECT 1 FROM runs AS earlier INDEXED BY runs_open
                        WHERE earlier.agent = :agent AND earlier.channel = messages.channel
                          AND earlier.finished_at IS NULL
                    ) THEN 'waiting' ELSE 'ready' END
             FROM messages WHERE id = :message AND disposition = 'accepted'
             ON CONFLICT DO NOTHING",
        )
    })
}

/// Readies the run behind each one that `ending` selects. It goes before the statement that ends
/// them, while `ending` still holds, and `params` must have `:now`.
pub(crate) fn promote_behind(params: &Params, ending: &str) -> Statement {
    params.bind(&format!(
        "UPDATE runs SET state = 'ready', ready_at = :now
         WHERE state = 'waiting' AND key IN (
             SELECT (
                 SELECT min(behind.key) FROM runs AS behind INDEXED BY runs_open
                 WHERE behind.agent = ending.agent AND behind.channel = ending.channel
                   AND behind.finished_at IS NULL AND behind.key > ending.key
             )
             FROM runs AS ending WHERE {ending}
         )"
    ))
}
