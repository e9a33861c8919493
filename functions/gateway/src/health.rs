//! `GET /healthz`: two contracts share it, one open and one behind a token.

use axum::Json;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use hookwake_core::access::Caller;
use hookwake_core::message::Source;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_delivery::Backlog;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub(crate) struct Health {
    status: &'static str,
    /// How many channels have a run going.
    active_channels: u32,
    /// The rest comes only with a token.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<&'static str>,
    /// Of this process. An edge host starts many, and Spin one for each request.
    #[serde(skip_serializing_if = "Option::is_none")]
    uptime_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    connectors: Option<Platforms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    webhook_queue: Option<Backlog>,
}

#[derive(Serialize, ToSchema)]
struct Platforms {
    imessage: Platform,
    discord: Platform,
}

#[derive(Serialize, ToSchema)]
struct Platform {
    /// Always `disabled`: Hookwake holds no connection to a chat platform.
    state: &'static str,
    #[schema(required)]
    #[serde(serialize_with = "Timestamp::optional_rfc3339")]
    last_message_at: Option<Timestamp>,
}

/// Check that the gateway and its store answer
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = Health)))]
pub(crate) async fn report(
    cx: Context,
    headers: HeaderMap,
    caller: Result<Caller, ApiError>,
) -> Result<Json<Health>, ApiError> {
    let caller = headers.contains_key(AUTHORIZATION).then_some(caller).transpose()?;
    let is_full = caller.is_some_and(|caller| !matches!(caller, Caller::Run(_)));
    Ok(Json(Health {
        status: "ok",
        active_channels: hookwake_runs::active_channels(&cx).await?,
        version: is_full.then_some(env!("CARGO_PKG_VERSION")),
        uptime_seconds: is_full.then(|| cx.uptime().as_secs()),
        connectors: if is_full { Some(platforms(&cx).await?) } else { None },
        webhook_queue: if is_full { hookwake_delivery::backlog(&cx).await? } else { None },
    }))
}

async fn platforms(cx: &Context) -> Result<Platforms, ApiError> {
    let platform = |last_message_at| Platform { state: "disabled", last_message_at };
    Ok(Platforms {
        imessage: platform(hookwake_messages::last_heard_from(cx, Source::Imessage).await?),
        discord: platform(hookwake_messages::last_heard_from(cx, Source::Discord).await?),
    })
}
