//! Popping the backlog of a connector that has no bot, in the form that Missy's clients read.

use std::collections::BTreeMap;

use hookwake_core::ids::{ConnectorId, MessageId};
use hookwake_core::{ApiError, Context};
use hookwake_store::messages::backlog::{self, BacklogMessage};
use serde::Serialize;

/// The only headers that are stored with a call, as Missy spells them in a popped message.
pub(super) const PRESERVED_HEADERS: [&str; 4] = ["Content-Type", "User-Agent", "X-Request-Id", "X-Missy-Signature"];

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

/// Takes the oldest message, without waiting for one. The message itself stays in the store.
pub async fn pop(cx: &Context, id: &ConnectorId) -> Result<Option<Popped>, ApiError> {
    let Some(BacklogMessage { id, text, sender, headers }) = backlog::pop(cx, id).await? else {
        // A mistyped id must not pass for an empty queue.
        return hookwake_connectors::get(cx, id).await.map(|_| None);
    };
    let kept = |name: &'static str| Some((name, headers.get(&name.to_ascii_lowercase())?.to_owned()));
    let metadata = Metadata { webhook_headers: PRESERVED_HEADERS.into_iter().filter_map(kept).collect() };
    Ok(Some(Popped { id, content: text, sender, channel: "webhook", metadata }))
}
