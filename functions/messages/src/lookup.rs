//! One message, and the conversation around it.

use std::collections::BTreeMap;

use axum::Json;
use hookwake_core::extract::{Origin, PathId, QueryParams};
use hookwake_core::ids::{ChannelId, ConnectorId, MessageId};
use hookwake_core::message::Source;
use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::messages::DATE;
use hookwake_store::params;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::envelope::{Envelope, Extent};
use crate::reader::{AgentId, Reader};
use crate::{IN_INBOX, not_found};

const DEFAULT_NEIGHBOURS: u32 = 5;
const MOST_NEIGHBOURS: u32 = 50;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Around {
    #[param(min_length = 1)]
    channel_id: String,
    #[param(min_length = 1)]
    around_message_id: String,
    #[param(maximum = 50, default = 5)]
    before: Option<u32>,
    #[param(maximum = 50, default = 5)]
    after: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Conversation {
    messages: Vec<Envelope>,
}

/// Get a message
///
/// Its text is whole up to 1.5 MiB; lists cut it at 64 KiB. A quarantined one is 404 `MESSAGE_NOT_FOUND`.
#[utoipa::path(get, path = "/messages/{id}", operation_id = "get_message", params(("id" = MessageId, Path), AgentId),
    responses((status = 200, body = Envelope)))]
pub(crate) async fn one(
    reader: Reader,
    cx: Context,
    origin: Origin,
    id: Result<PathId<MessageId>, ApiError>,
) -> Result<Json<Envelope>, ApiError> {
    let PathId(id) = id.map_err(ApiError::unprocessable)?;
    let visible =
        "SELECT seq FROM messages WHERE id = :id AND disposition = 'accepted' AND channel = coalesce(:own, channel)";
    let rows =
        cx.store().read(params!(id = id, own = reader.reach.channel()).bind(&Extent::ALONE.select(visible))).await?;
    Extent::ALONE.envelopes(&cx, &origin, rows).await?.pop().map(Json).ok_or_else(not_found)
}

/// Get a message with its neighbours
///
/// In order, with the agents' own replies.
#[utoipa::path(get, path = "/messages/context", params(AgentId, Around),
    responses((status = 200, body = Conversation)))]
pub(crate) async fn context(
    reader: Reader,
    cx: Context,
    origin: Origin,
    around: Result<QueryParams<Around>, ApiError>,
) -> Result<Json<Conversation>, ApiError> {
    let around = around.and_then(|QueryParams(around)| around.checked()).map_err(ApiError::unprocessable)?;
    reader.reach.check(&around.channel_id)?;
    let params = params!(
        channel = around.channel_id,
        id = around.around_message_id,
        before = around.before.unwrap_or(DEFAULT_NEIGHBOURS),
        after = around.after.unwrap_or(DEFAULT_NEIGHBOURS),
    );
    let anchor = "SELECT seq FROM messages INDEXED BY messages_by_id
                  WHERE id = :id AND channel = :channel AND disposition = 'accepted'";
    let others =
        "SELECT seq FROM messages INDEXED BY messages_by_channel WHERE channel = :channel AND disposition = 'accepted'";
    let chosen = format!(
        "{anchor}
         UNION ALL SELECT * FROM ({others} AND seq < ({anchor}) ORDER BY seq DESC LIMIT :before)
         UNION ALL SELECT * FROM ({others} AND seq > ({anchor}) ORDER BY seq LIMIT :after)"
    );
    let rows = cx.store().read(params.bind(&Extent::LISTED.select(&chosen))).await?;
    if rows.is_empty() {
        return Err(not_found());
    }
    Ok(Json(Conversation { messages: Extent::LISTED.envelopes(&cx, &origin, rows).await? }))
}

impl Around {
    fn checked(self) -> Result<Self, ApiError> {
        for (field, text) in [("channel_id", &self.channel_id), ("around_message_id", &self.around_message_id)] {
            if text.is_empty() {
                return Err(ApiError::invalid_field(field, "it is empty"));
            }
        }
        for (field, count) in [("before", self.before), ("after", self.after)] {
            if count > Some(MOST_NEIGHBOURS) {
                return Err(ApiError::invalid_field(field, format!("it can be 0 to {MOST_NEIGHBOURS}")));
            }
        }
        Ok(Self { channel_id: crate::channel_in_query(self.channel_id), ..self })
    }
}

/// When the last message entered the inbox.
#[derive(Default, Deserialize)]
pub struct LastHeard {
    pub on_platform: Option<Timestamp>,
    /// Among the platform's last 1,000 messages.
    #[serde(deserialize_with = "hookwake_store::sql::json_column")]
    pub by_connector: BTreeMap<ConnectorId, Option<Timestamp>>,
}

pub async fn last_heard_from(
    cx: &Context,
    platform: Source,
    connectors: &[&ConnectorId],
) -> Result<LastHeard, StoreError> {
    let recent = format!(
        "SELECT connector, {DATE} AS date FROM messages INDEXED BY messages_inbox WHERE {IN_INBOX} AND source = :source"
    );
    // The mention of `value` keeps SQLite from reading all 1,000 ahead, so each search stops at its first hit.
    let last = params!(source = platform, connectors = connectors).bind(&format!(
        "SELECT (SELECT date FROM ({recent} ORDER BY seq DESC LIMIT 1)) AS on_platform, json_group_object(value, (
             SELECT date FROM ({recent} AND value IS NOT NULL ORDER BY seq DESC LIMIT 1000) WHERE connector = value LIMIT 1
         )) AS by_connector FROM json_each(:connectors)"
    ));
    Ok(cx.store().read(last).await?.first()?.unwrap_or_default())
}

/// Whether a channel has had a message that was accepted.
pub async fn has_history(cx: &Context, channel: &ChannelId) -> Result<bool, StoreError> {
    let any = "SELECT seq FROM messages WHERE channel = :channel AND disposition = 'accepted' LIMIT 1";
    Ok(!cx.store().read(params!(channel = channel).bind(any)).await?.is_empty())
}
