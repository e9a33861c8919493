//! Connectors' URLs: prove, parse, match, store, answer.
//!
//! Nothing is parsed or stored before its proof, and no 2xx is sent before the call is on disk.
//! Each adapter (`webhook`, `missy`, `amc`, and each chat) is one wire contract over the same steps.

mod accept;
mod amc;
mod answer;
mod chat;
mod gzip;
mod intake;
mod missy;
mod plan;
mod refusals;
pub mod rehearsal;
mod webhook;

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use hookwake_connectors::{AMC_PATH, Adapter, Connector, HOOKS_PREFIX, MISSY_PATH};
use hookwake_core::extract::PathId;
use hookwake_core::ids::{ChannelId, ConnectorId, MessageId};
use hookwake_core::{ApiError, Context, with_top_level_message};
use hookwake_store::HasStore;
use hookwake_store::params;

pub use accept::{DEDUPE_WINDOW, dedupe_key};
pub use chat::{BridgeApi, carry};
pub use missy::{Popped, pop};
pub use webhook::callback_letter;

const PREFIXES: [&str; 2] = [HOOKS_PREFIX, "/plugins/webhook/"];

#[derive(utoipa::OpenApi)]
#[openapi(paths(hook, missy_door, amc_door, answer::collect), modifiers(&AlsoUnderAhpdsPath))]
pub struct Api;

struct AlsoUnderAhpdsPath;

impl utoipa::Modify for AlsoUnderAhpdsPath {
    fn modify(&self, api: &mut utoipa::openapi::OpenApi) {
        let [ours, ahpds] = PREFIXES.map(|prefix| format!("{prefix}{{id}}"));
        let Some(item) = api.paths.paths.get_mut(&ours) else { return };
        // One id cannot name several operations.
        [&mut item.get, &mut item.post].into_iter().flatten().for_each(|operation| operation.operation_id = None);
        let item = item.clone();
        api.paths.paths.insert(ahpds, item);
    }
}

pub fn router() -> Router {
    let routes =
        PREFIXES.iter().fold(Router::new(), |routes, prefix| routes.route(&format!("{prefix}{{*id}}"), any(hook)));
    routes
        .route(MISSY_PATH, any(missy_door))
        .route(AMC_PATH, any(amc_door))
        .route(&format!("{}{{ticket}}", answer::PREFIX), get(answer::collect))
        .layer(map_response(with_top_level_message))
        .merge(chat::bridge_router())
}

/// Whether a path is one that senders call.
pub fn is_for_senders(path: &str) -> bool {
    is_route(path) || tidy_path(path).is_some()
}

fn is_route(path: &str) -> bool {
    [MISSY_PATH, AMC_PATH].contains(&path)
        || PREFIXES.iter().chain([&answer::PREFIX]).any(|start| path.starts_with(start))
}

/// The route that a connector's URL means when it was pasted with slashes doubled or trailing.
/// A redirect would not do: senders drop it, or follow it with a GET.
pub fn tidy_path(path: &str) -> Option<String> {
    if !path.contains("//") && !path.ends_with('/') {
        return None;
    }
    let tidy = format!("/{}", path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("/"));
    is_route(&tidy).then_some(tidy)
}

/// Call a connector
///
/// Its `auth` says how to prove the call. GET is only for Meta's check of the URL.
#[utoipa::path(method(post, get), path = "/hooks/{id}", params(("id" = ConnectorId, Path)),
    request_body(content(("*/*"))),
    responses((status = 200, content(("*/*"))), (status = 202, body = Object), (status = 502, body = answer::Answer)))]
async fn hook(cx: Context, id: Result<PathId<ConnectorId>, ApiError>, request: Request) -> Response {
    match id {
        Ok(PathId(id)) => receive(&cx, &id, None, request).await,
        Err(_) => hookwake_connectors::not_found().into_response(),
    }
}

/// Queue a prompt, as Missy's callers do
#[utoipa::path(post, path = "/",
    request_body(content = Object, example = json!({ "prompt": "Summarize the log", "sender": "ci" })),
    responses((status = 202, body = Object)))]
async fn missy_door(cx: Context, request: Request) -> Response {
    missy::with_security_headers(fixed_door(&cx, Adapter::Missy, request).await)
}

/// Push an envelope, as AMC's adapter does
#[utoipa::path(post, path = "/webhook",
    params(("X-AMC-Signature" = String, Header), ("X-AMC-Delivery-Id" = String, Header)), request_body = Object,
    responses((status = 204)))]
async fn amc_door(cx: Context, request: Request) -> Response {
    fixed_door(&cx, Adapter::Amc, request).await
}

/// The connector whose id is its adapter's name.
async fn fixed_door(cx: &Context, adapter: Adapter, request: Request) -> Response {
    match adapter.name().parse() {
        Ok(id) => receive(cx, &id, Some(adapter), request).await,
        Err(error) => ApiError::internal(error).into_response(),
    }
}

/// Lets a quarantined message in, with the run that its connector would have started.
pub async fn release(cx: &Context, message: &MessageId) -> Result<(), ApiError> {
    #[derive(serde::Deserialize)]
    struct Stored {
        connector: ConnectorId,
        channel: ChannelId,
        disposition: String,
    }
    let find = params!(id = message).bind("SELECT connector, channel, disposition FROM messages WHERE id = :id");
    let missing = || ApiError::not_found("MESSAGE_NOT_FOUND", format!("there is no message {message}"));
    let Stored { connector: id, channel, disposition } = &cx.store().read(find).await?.first()?.ok_or_else(missing)?;
    if disposition != "quarantined" {
        return Err(ApiError::conflict(
            "NOT_QUARANTINED",
            format!("{message} is not in quarantine: it was {disposition}"),
        ));
    }
    let (run, came_by_push) = match hookwake_connectors::try_open(cx, id, None).await? {
        Some(Connector::Amc(amc)) => (Some(amc.run()), true),
        Some(Connector::Chat(chat)) => (chat.run_in(channel).ok().flatten(), false),
        _ => {
            tracing::warn!(connector = %id, %message, "a released message starts no run: its connector is not open");
            (None, true)
        }
    };
    hookwake_messages::release(cx, message, run.as_slice(), came_by_push).await
}

async fn receive(cx: &Context, id: &ConnectorId, adapter: Option<Adapter>, request: Request) -> Response {
    let door = match hookwake_connectors::open_for_call(cx, id, adapter).await {
        Ok(door) => door,
        Err(error) => {
            // Browsers and scanners ask for `/` all day.
            if adapter.is_none() {
                refusals::note(cx, id, &error).await;
            }
            return error.into_response();
        }
    };
    let answer = match &*door {
        Connector::Webhook(webhook) => webhook::receive(webhook, cx, request).await,
        Connector::Missy(missy) => missy::receive(missy, cx, request).await,
        Connector::Amc(amc) => amc::receive(amc, cx, request).await,
        Connector::Chat(chat) => chat::receive(chat, cx, request).await,
    };
    if let Err(error) = &answer {
        tracing::warn!(connector = %id, status = error.status().as_u16(), reason = %error, "call refused");
        refusals::note(cx, id, error).await;
    }
    let response = answer.into_response();
    if matches!(*door, Connector::Missy(_)) { missy::with_security_headers(response) } else { response }
}
