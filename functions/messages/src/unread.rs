//! Listing what a reader has not marked yet, and marking it.

use std::collections::BTreeSet;

use axum::Json;
use hookwake_access::Reach;
use hookwake_core::extract::{JsonBody, Origin, QueryParams};
use hookwake_core::ids::MessageId;
use hookwake_core::message::Source;
use hookwake_core::{ApiError, Context, limits};
use hookwake_store::messages::unread::{self, UnreadQuery};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::envelope::Envelope;
use crate::page::{Page, Paging};
use crate::reader::{AgentId, Reader};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Filter {
    #[param(inline)]
    source: Option<Source>,
    channel_id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct Marks {
    message_ids: BTreeSet<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Marked {
    /// How many different ids were given, known or not.
    marked_count: usize,
}

/// List unread messages
///
/// Oldest first. A run's token lists only its own channel.
#[utoipa::path(get, path = "/messages/unread", operation_id = "list_unread", params(AgentId, Paging, Filter),
    responses((status = 200, body = Page)))]
pub(crate) async fn list(
    reader: Reader,
    cx: Context,
    origin: Origin,
    QueryParams(paging): QueryParams<Paging>,
    QueryParams(filter): QueryParams<Filter>,
) -> Result<Json<Page>, ApiError> {
    let since = paging.since()?;
    let channel = filter.channel_id.filter(|channel| !channel.is_empty()).map(crate::channel_in_query);
    let channel = channel.or_else(|| reader.reach.channel().map(ToString::to_string));
    if let Some(channel) = &channel {
        reader.reach.check(channel)?;
    }
    let query = UnreadQuery {
        reader: &reader.name,
        source: filter.source,
        channel: channel.as_deref(),
        since,
        limit: paging.limit()?,
    };
    let rows = unread::list(&cx, query).await?;
    Ok(Json(Page::of(Envelope::of_each(&cx, &origin, rows).await?, since)))
}

/// Mark messages read
///
/// For this agent alone. Unknown ids are counted and skipped; a run's token is refused any outside its channel.
#[utoipa::path(post, path = "/messages/mark_read", params(AgentId), request_body = Marks,
    responses((status = 200, body = Marked)))]
pub(crate) async fn mark_read(
    reader: Reader,
    cx: Context,
    marks: Result<JsonBody<Marks, { limits::MIB }>, ApiError>,
) -> Result<Json<Marked>, ApiError> {
    let JsonBody(Marks { message_ids }) = marks.map_err(ApiError::unprocessable)?;
    let ids: Vec<MessageId> = message_ids.iter().filter_map(|id| id.parse().ok()).collect();
    if let Some(own) = reader.reach.channel() {
        reader.reach.confirm(&cx).await?;
        if unread::count_in_channel(&cx, &ids, own).await? != message_ids.len() {
            return Err(Reach::refusal(own));
        }
    }
    if !ids.is_empty() {
        unread::mark_read(&cx, &reader.name, &ids).await?;
    }
    Ok(Json(Marked { marked_count: message_ids.len() }))
}
