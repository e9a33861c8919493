//! The delivery of a message whose sender waits for it.

use crate::HasStore;
use crate::params;
use hookwake_core::ids::MessageId;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::{Context, Timestamp};
use serde::Deserialize;

use super::chat_job::has_sent;
use super::claim::next_claim;
use super::outcome::unpark_next;
use super::{State, wake_if_due};

const PROGRESS: &str = "
    SELECT key, endpoint, state, progress, expires_at, fault, (
        SELECT error FROM delivery_attempts WHERE delivery = key AND error IS NOT NULL ORDER BY number DESC LIMIT 1
    ) AS error
    FROM deliveries WHERE id = 'dlv_' || substr(:message, 5) || '_send'";

#[derive(Deserialize)]
pub struct Progress {
    key: i64,
    endpoint: String,
    pub state: State,
    /// How many parts are out.
    pub progress: usize,
    pub expires_at: Timestamp,
    pub fault: Option<serde_json::Value>,
    pub error: Option<String>,
}

impl Progress {
    pub async fn of(cx: &Context, message: &MessageId) -> Result<Option<Self>, StoreError> {
        cx.store().read(params!(message = message).bind(PROGRESS)).await?.first()
    }

    /// Nothing is out, and nothing is on its way.
    pub fn is_idle(&self) -> bool {
        self.progress == 0 && matches!(self.state, State::Pending | State::Parked | State::Offered)
    }

    /// Gives it up if it is still idle, and tells how it stands then.
    pub async fn withdraw(self, cx: &Context, message: &MessageId) -> Result<Self, StoreError> {
        let params = params!(message = message, key = self.key, endpoint = self.endpoint, next_at = 0);
        let is_idle = "key = :key AND progress = 0 AND state IN ('pending', 'parked', 'offered')";
        let mut batch = vec![
            unpark_next(&params, &format!("EXISTS (SELECT 1 FROM deliveries WHERE {is_idle})")),
            params.bind(&format!("UPDATE deliveries SET state = 'dead', due_at = NULL WHERE {is_idle}")),
        ];
        batch.extend(mark_unsent(message).into_iter().chain([params.bind(PROGRESS), next_claim()]));
        let [progress, next] = cx.store().write(batch).await?;
        wake_if_due(cx, next)?;
        Ok(progress.first()?.unwrap_or(self))
    }
}

/// Takes a message out of its channel, and frees its `Idempotency-Key`, if its delivery died with nothing out.
/// The run that sent it may then start again, unless it has done something else that must not be repeated.
pub fn mark_unsent(message: &MessageId) -> [Statement; 2] {
    let statements = [
        format!(
            "UPDATE messages SET disposition = 'unsent', send_key = NULL,
                                 reason = coalesce((SELECT error FROM ({PROGRESS})), 'it could not be posted in time')
             WHERE id = :message AND EXISTS (SELECT 1 FROM ({PROGRESS}) WHERE state = 'dead' AND progress = 0)"
        ),
        format!(
            "UPDATE runs SET has_acted = 0
             WHERE key = (
                 SELECT call.seq * 64 + substr(sent.run, 32)
                 FROM messages AS sent JOIN messages AS call ON call.id = 'msg_' || substr(sent.run, 5, 26)
                 WHERE sent.id = :message AND sent.disposition = 'unsent'
             ) AND finished_at IS NULL AND NOT {}
               AND NOT EXISTS (SELECT 1 FROM approvals WHERE run = runs.key AND decision = 'approved')",
            has_sent("runs")
        ),
    ];
    statements.map(|sql| params!(message = message).bind(&sql))
}
