//! One message, and the conversation around it.

use axum::Json;
use hookwake_core::extract::{Origin, PathId, QueryParams};
use hookwake_core::ids::MessageId;
use hookwake_core::{ApiError, Context};
use hookwake_store::messages::lookup;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::envelope::Envelope;
use crate::not_found;
use crate::reader::{AgentId, Reader};

const DEFAULT_NEIGHBOURS: u32 = 5;
const MAX_NEIGHBOURS: u32 = 50;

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
    let message = lookup::accepted(&cx, &id, reader.reach.channel()).await?.ok_or_else(not_found)?;
    Ok(Json(Envelope::of(&cx, &origin, message).await?))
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
    let [before, after] = [around.before, around.after].map(|count| count.unwrap_or(DEFAULT_NEIGHBOURS));
    let rows = lookup::around(&cx, &around.channel_id, &around.around_message_id, before, after).await?;
    if rows.is_empty() {
        return Err(not_found());
    }
    Ok(Json(Conversation { messages: Envelope::of_each(&cx, &origin, rows).await? }))
}

impl Around {
    fn checked(self) -> Result<Self, ApiError> {
        for (field, text) in [("channel_id", &self.channel_id), ("around_message_id", &self.around_message_id)] {
            if text.is_empty() {
                return Err(ApiError::invalid_field(field, "it is empty"));
            }
        }
        for (field, count) in [("before", self.before), ("after", self.after)] {
            if count > Some(MAX_NEIGHBOURS) {
                return Err(ApiError::invalid_field(field, format!("it can be 0 to {MAX_NEIGHBOURS}")));
            }
        }
        Ok(Self { channel_id: crate::channel_in_query(self.channel_id), ..self })
    }
}
