//! Runs as other functions and people see them.

use std::time::Duration;

use hookwake_core::access::RUN_KEY;
use hookwake_core::ids::{AgentName, AutomationId, ChannelId, MessageId, RunId};
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::{Context, Timestamp, params};
use serde::{Deserialize, Serialize};

const COLUMNS: &str =
    "runs.id, runs.channel, agent, automation, state, attempt, interruptions, runner, started_at, finished_at,
                       duration_ms, cost_usd, input_tokens, output_tokens, error, answer";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    /// Behind an earlier run of its agent and channel.
    Waiting,
    Ready,
    Running,
    Complete,
    Error,
}

impl RunState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Complete | Self::Error)
    }
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(rename_all = "camelCase")]
pub struct Run {
    pub id: RunId,
    #[serde(skip_serializing)]
    pub channel: ChannelId,
    agent: AgentName,
    automation: Option<AutomationId>,
    pub state: RunState,
    attempt: u32,
    interruptions: u32,
    runner: Option<String>,
    #[serde(serialize_with = "Timestamp::optional_rfc3339")]
    started_at: Option<Timestamp>,
    #[serde(serialize_with = "Timestamp::optional_rfc3339")]
    finished_at: Option<Timestamp>,
    duration_ms: Option<u32>,
    cost_usd: Option<f64>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    /// Why it failed, or why its last attempt did not end it.
    pub error: Option<String>,
    pub answer: Option<String>,
}

pub async fn of_message(cx: &Context, message: &MessageId) -> Result<Vec<Run>, StoreError> {
    let runs = params!(message = message).bind(&format!(
        "SELECT {COLUMNS} FROM messages JOIN runs ON key BETWEEN seq * 64 AND seq * 64 + 63
         WHERE messages.id = :message ORDER BY key"
    ));
    cx.store().read(runs).await?.all()
}

/// The first run of `message` once it has ended, or as it stands when `limit` has passed.
pub async fn wait_for_answer(cx: &Context, message: &MessageId, limit: Duration) -> Result<Option<Run>, StoreError> {
    let find = params!(message = message, slot = 0).bind(&format!("SELECT {COLUMNS} FROM runs WHERE key = {RUN_KEY}"));
    let poll = || async { cx.store().read(find.clone()).await?.first::<Run>() };
    cx.poll_until(&Topic::Answer(message.clone()), limit, poll, |run| {
        run.as_ref().is_none_or(|run| run.state.is_final())
    })
    .await
}

/// How many channels have a run going.
pub async fn active_channels(cx: &Context) -> Result<u32, StoreError> {
    let count = "SELECT count(DISTINCT channel) FROM runs INDEXED BY runs_running WHERE state = 'running'";
    Ok(cx.store().read(count).await?.value()?.unwrap_or(0))
}
