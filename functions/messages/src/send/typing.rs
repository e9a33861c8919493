//! `POST /typing`.

use axum::http::StatusCode;
use hookwake_access::Reach;
use hookwake_core::extract::JsonBody;
use hookwake_core::{ApiError, Context};
use hookwake_store::messages::send::Route;
use hookwake_store::outbox;
use serde::Deserialize;
use utoipa::ToSchema;

use super::platform;

#[derive(Deserialize, ToSchema)]
pub(crate) struct Typing {
    #[schema(min_length = 1)]
    channel_id: String,
}

/// Show that an answer is coming
///
/// It succeeds for any channel. Only Discord and Telegram show it.
#[utoipa::path(post, path = "/typing", operation_id = "typing", request_body = Typing, responses((status = 204)))]
pub(crate) async fn show(
    reach: Reach,
    cx: Context,
    JsonBody(typing): JsonBody<Typing>,
) -> Result<StatusCode, ApiError> {
    if typing.channel_id.is_empty() {
        return Err(ApiError::invalid_field("channel_id", "it is empty"));
    }
    reach.check(&typing.channel_id)?;
    let route = Route::find(&cx, &typing.channel_id).await?;
    if let Some(route) = route.filter(|route| platform::of(route).is_some_and(|platform| platform.shows_typing())) {
        outbox::enqueue_typing(&cx, route.place(), &route.last_message).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
