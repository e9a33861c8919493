//! The messages of a connector that has no bot. They wait until someone pops them.

use std::collections::BTreeMap;
use std::time::Duration;

use hookwake_core::event::Fields;
use hookwake_core::ids::{ConnectorId, MessageId};
use hookwake_core::sql::Statement;
use hookwake_core::{ApiError, Context, Secret};
use hookwake_store::HasStore;
use hookwake_store::params;
use hookwake_store::sql::json_column;
use serde::{Deserialize, Serialize};

use super::PRESERVED_HEADERS;

pub(super) const WAITING: &str = "SELECT count(*) FROM backlog WHERE connector = :connector AND pop_id IS NULL";
/// Longer than the store takes to repeat a batch.
const REMEMBERED: Duration = Duration::from_secs(120);

/// Missy's `ChannelMessage`, with our id.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Popped {
    id: MessageId,
    content: String,
    sender: String,
    channel: &'static str,
    metadata: Metadata,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Metadata {
    webhook_headers: BTreeMap<&'static str, String>,
}

#[derive(Deserialize)]
struct Row {
    id: MessageId,
    text: String,
    sender: String,
    #[serde(deserialize_with = "json_column")]
    headers: Fields,
}

pub(super) fn join(message: &MessageId) -> Statement {
    params!(id = message)
        .bind("INSERT OR IGNORE INTO backlog (connector, seq) SELECT connector, seq FROM messages WHERE id = :id")
}

/// Takes the oldest message, without waiting for one. The message itself stays in the store.
pub async fn pop(cx: &Context, id: &ConnectorId) -> Result<Option<Popped>, ApiError> {
    let now = cx.now();
    let params = params!(connector = id, pop = Secret::generate(""), now = now, forgotten = now - REMEMBERED);
    let [popped] = cx
        .store()
        .write(vec![
            params.bind("DELETE FROM backlog WHERE connector = :connector AND popped_at < :forgotten"),
            params.bind(
                "UPDATE backlog SET pop_id = :pop, popped_at = :now
                 WHERE connector = :connector
                   AND seq = (SELECT seq FROM backlog WHERE connector = :connector AND pop_id IS NULL
                     ORDER BY seq LIMIT 1)
                   AND NOT EXISTS (SELECT 1 FROM backlog WHERE connector = :connector AND pop_id = :pop)",
            ),
            params.bind(
                "SELECT id, text, sender, headers FROM backlog JOIN messages USING (seq)
                 WHERE backlog.connector = :connector AND pop_id = :pop",
            ),
        ])
        .await?;
    let Some(Row { id, text, sender, headers }) = popped.first()? else {
        // A mistyped id must not pass for an empty queue.
        return hookwake_connectors::get(cx, id).await.map(|_| None);
    };
    let kept = |name: &'static str| Some((name, headers.get(&name.to_ascii_lowercase())?.to_owned()));
    let metadata = Metadata { webhook_headers: PRESERVED_HEADERS.into_iter().filter_map(kept).collect() };
    Ok(Some(Popped { id, content: text, sender, channel: "webhook", metadata }))
}
