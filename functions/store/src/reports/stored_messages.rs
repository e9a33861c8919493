//! Every stored message in brief, whatever its disposition.

use hookwake_core::ids::{ChannelId, ConnectorId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::messages::{Direction, Disposition};
use crate::{HasStore, params};

const SELECT: &str =
    "SELECT id, connector, channel, direction, disposition, reason, received_at, body_size FROM messages";

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(rename_all = "camelCase")]
pub struct Summary {
    id: MessageId,
    connector: ConnectorId,
    #[serde(rename(serialize = "channelId"))]
    #[schema(rename = "channelId")]
    channel: ChannelId,
    #[schema(value_type = String)]
    direction: Direction,
    #[schema(value_type = String)]
    disposition: Disposition,
    reason: Option<String>,
    #[serde(serialize_with = "Timestamp::rfc3339")]
    received_at: Timestamp,
    body_size: u64,
}

/// Newest first.
pub async fn list(cx: &Context, before: Option<&MessageId>, limit: u32) -> Result<Vec<Summary>, StoreError> {
    let older = if before.is_some() { "WHERE seq < (SELECT seq FROM messages WHERE id = :before)" } else { "" };
    let page =
        params!(before = before, limit = limit).bind(&format!("{SELECT} {older} ORDER BY seq DESC LIMIT :limit"));
    cx.store().read(page).await?.all()
}

pub async fn find(cx: &Context, id: &MessageId) -> Result<Option<Summary>, StoreError> {
    cx.store().read(params!(id = id).bind(&format!("{SELECT} WHERE id = :id"))).await?.first()
}
