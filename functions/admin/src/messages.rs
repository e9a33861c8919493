//! `/admin/messages`: the calls that were stored, and what became of each.

use axum::Json;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::IntoResponse;
use hookwake_core::extract::{PathId, QueryParams};
use hookwake_core::ids::MessageId;
use hookwake_core::{ApiError, Context};
use hookwake_store::messages::StoredCall;
use hookwake_store::reports::stored_messages::{self, Summary};
use hookwake_store::runs::Run;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListParams {
    before: Option<MessageId>,
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = StoredMessages)]
pub(crate) struct Page {
    messages: Vec<Summary>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Detail {
    #[serde(flatten)]
    summary: Summary,
    runs: Vec<Run>,
}

/// List stored messages, skipped ones too
///
/// Newest first.
#[utoipa::path(get, path = "/admin/messages", operation_id = "list_stored", params(ListParams),
    responses((status = 200, body = Page)))]
pub(crate) async fn list(cx: Context, QueryParams(params): QueryParams<ListParams>) -> Result<Json<Page>, ApiError> {
    let limit = crate::page_size(params.limit);
    Ok(Json(Page { messages: stored_messages::list(&cx, params.before.as_ref(), limit).await? }))
}

/// Get a stored message and its runs
#[utoipa::path(get, path = "/admin/messages/{id}", operation_id = "get_stored", params(("id" = MessageId, Path)),
    responses((status = 200, body = Detail)))]
pub(crate) async fn get(cx: Context, PathId(id): PathId<MessageId>) -> Result<Json<Detail>, ApiError> {
    let summary = stored_messages::find(&cx, &id).await?.ok_or_else(|| not_found(&id))?;
    Ok(Json(Detail { summary, runs: hookwake_runs::explained(&cx, &id).await? }))
}

/// Get the bytes that were sent
#[utoipa::path(get, path = "/admin/messages/{id}/body", params(("id" = MessageId, Path)),
    responses((status = 200, content(("application/octet-stream")))))]
pub(crate) async fn body(cx: Context, PathId(id): PathId<MessageId>) -> Result<impl IntoResponse, ApiError> {
    let call = StoredCall::find(&cx, &id).await?.ok_or_else(|| not_found(&id))?;
    let _room = cx.make_room(call.body_size).await?;
    let (_, body) = call.open(&cx).await?.ok_or_else(StoredCall::body_unavailable)?;
    // The bytes come from an outside caller, so no browser may render them as a page.
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body))
}

/// Release a quarantined message
///
/// It enters the inbox as the newest, and starts its run. Its sender stays off the allowlist.
#[utoipa::path(post, path = "/admin/messages/{id}/release", params(("id" = MessageId, Path)),
    responses((status = 200, body = Detail)))]
pub(crate) async fn release(cx: Context, PathId(id): PathId<MessageId>) -> Result<Json<Detail>, ApiError> {
    hookwake_ingress::release(&cx, &id).await?;
    get(cx, PathId(id)).await
}

fn not_found(id: &MessageId) -> ApiError {
    ApiError::not_found("MESSAGE_NOT_FOUND", format!("there is no message {id}"))
}
