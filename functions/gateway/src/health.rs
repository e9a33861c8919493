//! `GET /healthz`: two contracts share it, one open and one behind a token.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use hookwake_core::access::Caller;
use hookwake_core::message::Source;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_delivery::Backlog;
use hookwake_ingress::ChatHealth;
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
    /// Each chat connector by its id, and always `discord` and `imessage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    connectors: Option<BTreeMap<String, Platform>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    webhook_queue: Option<Backlog>,
}

#[derive(Clone, Serialize, ToSchema)]
struct Platform {
    /// `ok`, `degraded` or `disabled`.
    state: &'static str,
    #[schema(required)]
    #[serde(serialize_with = "Timestamp::optional_rfc3339")]
    last_message_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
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

async fn platforms(cx: &Context) -> Result<BTreeMap<String, Platform>, ApiError> {
    const AMCS: [Source; 2] = [Source::Discord, Source::Imessage];
    let (chats, mut all) = (hookwake_ingress::chat_health(cx).await?, BTreeMap::new());
    for source in Source::ALL {
        let of_source: Vec<_> = chats.iter().filter(|chat| chat.source == source).collect();
        if of_source.is_empty() && !AMCS.contains(&source) {
            continue;
        }
        let heard = hookwake_messages::last_heard_from(cx, source).await?;
        let platform = |chat: &ChatHealth| Platform {
            state: if chat.problem.is_some() { "degraded" } else { "ok" },
            last_message_at: heard.get(&chat.id).copied(),
            problem: chat.problem.clone(),
        };
        for chat in &of_source {
            all.entry(chat.id.to_string()).or_insert_with(|| platform(chat));
        }
        // AMC's clients ask by platform, whatever its connectors are called here.
        if AMCS.contains(&source) && of_source.iter().all(|chat| chat.id.as_str() != source.name()) {
            let disabled = Platform { state: "disabled", last_message_at: None, problem: None };
            let best =
                of_source.iter().min_by_key(|chat| chat.problem.is_some()).map_or(disabled, |chat| platform(chat));
            all.insert(source.name().to_owned(), Platform { last_message_at: heard.values().max().copied(), ..best });
        }
    }
    Ok(all)
}
