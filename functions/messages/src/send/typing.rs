//! `POST /typing`.

use axum::http::StatusCode;
use hookwake_access::Reach;
use hookwake_core::extract::JsonBody;
use hookwake_core::{ApiError, Context};
use hookwake_delivery::ChatJob;
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::Deserialize;
use utoipa::ToSchema;

use super::route::Route;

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
    let route = cx.store().read(Route::query(&params!(channel = typing.channel_id))).await?.first::<Route>()?;
    if let Some(route) = route.filter(|route| route.platform().is_some_and(|platform| platform.shows_typing())) {
        let [] = cx.store().write(vec![ChatJob::typing(route.place(), &route.last_message, cx.now())]).await?;
        cx.bell().tick_at(cx.now());
    }
    Ok(StatusCode::NO_CONTENT)
}
