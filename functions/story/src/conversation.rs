//! A channel as a conversation.

use hookwake_core::ids::{AgentName, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::messages::DATE;
use hookwake_store::params;
use hookwake_store::sql::flag_column;
use serde::Deserialize;

const PAGE: usize = 50;
const LONGEST_TEXT_CHARS: u32 = 4000;

/// A message, with what its first run made of it.
#[derive(Deserialize)]
pub struct Turn {
    pub id: MessageId,
    seq: Timestamp,
    pub at: Timestamp,
    #[serde(deserialize_with = "flag_column")]
    pub is_ours: bool,
    pub sender: String,
    pub text: Option<String>,
    pub files: usize,
    pub agent: Option<AgentName>,
    /// Unless it was posted, and so is a message itself.
    pub answer: Option<String>,
    pub error: Option<String>,
    #[serde(deserialize_with = "flag_column")]
    pub is_open: bool,
}

/// Oldest first, and the time before which there may be more.
pub async fn conversation(
    cx: &Context,
    channel: &str,
    before: Option<Timestamp>,
) -> Result<(Vec<Turn>, Option<Timestamp>), StoreError> {
    let page = params!(channel = channel, before = before.map_or((1_i64 << 53) - 1, Timestamp::millis)).bind(&format!(
        "SELECT messages.id, seq, {DATE} AS at, direction = 'outbound' AS is_ours, coalesce(sender_name, sender, connector) AS sender,
                substr(coalesce(text, CASE WHEN body_storage != 'base64' THEN body END), 1, {LONGEST_TEXT_CHARS}) AS text,
                json_array_length(attachments) AS files, agent, substr(answer, 1, {LONGEST_TEXT_CHARS}) AS answer,
                CASE WHEN state = 'error' THEN substr(error, 1, 300) END AS error,
                key IS NOT NULL AND finished_at IS NULL AS is_open
         FROM messages INDEXED BY messages_by_channel LEFT JOIN runs ON key = seq * 64
         WHERE messages.channel = :channel AND disposition = 'accepted' AND seq < :before ORDER BY seq DESC LIMIT {PAGE}"
    ));
    let mut turns: Vec<Turn> = cx.store().read(page).await?.all()?;
    let earlier = turns.last().map(|turn| turn.seq).filter(|_| turns.len() == PAGE);
    let posted: Vec<_> = turns.iter().filter(|turn| turn.is_ours).map(|turn| turn.text.clone()).collect();
    turns.iter_mut().filter(|turn| posted.contains(&turn.answer)).for_each(|turn| turn.answer = None);
    turns.reverse();
    Ok((turns, earlier))
}
