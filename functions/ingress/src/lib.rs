//! Connectors' URLs: prove, parse, match, store, answer.
//!
//! Nothing is parsed or stored before its proof, and no 2xx is sent before the call is on disk.
//! Each adapter (`webhook`, `missy`, `amc`) is one wire contract over the same steps.

mod accept;
mod amc;
mod answer;
pub mod automation;
pub mod connector;
mod intake;
mod missy;
mod webhook;

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use hookwake_core::extract::PathId;
use hookwake_core::ids::ConnectorId;
use hookwake_core::{ApiError, Context, with_top_level_message};

use connector::{Adapter, Door};
pub use missy::{Popped, pop};

const PREFIXES: [&str; 2] = ["/hooks/", "/plugins/webhook/"];
const MISSY_PATH: &str = "/";
const AMC_PATH: &str = "/webhook";

pub fn router() -> Router {
    let routes =
        PREFIXES.iter().fold(Router::new(), |routes, prefix| routes.route(&format!("{prefix}{{*id}}"), any(hook)));
    routes
        .route(MISSY_PATH, any(missy_door))
        .route(AMC_PATH, any(amc_door))
        .route(&format!("{}{{ticket}}", answer::PREFIX), get(answer::collect))
        .layer(map_response(with_top_level_message))
}

/// Whether a path is one that senders call.
pub fn is_for_senders(path: &str) -> bool {
    let path = tidy_path(path).unwrap_or_else(|| path.to_owned());
    [MISSY_PATH, AMC_PATH].contains(&&*path)
        || PREFIXES.iter().chain([&answer::PREFIX]).any(|start| path.starts_with(start))
}

/// The route that a connector's URL means when it was pasted with slashes doubled or trailing.
/// A redirect would not do: senders drop it, or follow it with a GET.
pub fn tidy_path(path: &str) -> Option<String> {
    if !path.contains("//") && !path.ends_with('/') {
        return None;
    }
    let tidy = format!("/{}", path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("/"));
    ([MISSY_PATH, AMC_PATH].contains(&&*tidy) || PREFIXES.iter().any(|prefix| tidy.starts_with(prefix))).then_some(tidy)
}

async fn hook(cx: Context, id: Result<PathId<ConnectorId>, ApiError>, request: Request) -> Response {
    match id {
        Ok(PathId(id)) => receive(&cx, &id, None, request).await,
        Err(_) => connector::not_found().into_response(),
    }
}

async fn missy_door(cx: Context, request: Request) -> Response {
    missy::with_security_headers(fixed_door(&cx, Adapter::Missy, request).await)
}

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

async fn receive(cx: &Context, id: &ConnectorId, adapter: Option<Adapter>, request: Request) -> Response {
    let door = match connector::open(cx, id, adapter).await {
        Ok(door) => door,
        Err(error) => return error.into_response(),
    };
    let answer = match &door {
        Door::Webhook(webhook) => webhook.receive(cx, request).await,
        Door::Missy(missy) => missy.receive(cx, request).await,
        Door::Amc(amc) => amc.receive(cx, request).await,
    };
    let response = answer
        .inspect_err(
            |error| tracing::warn!(connector = %id, status = error.status().as_u16(), reason = %error, "call refused"),
        )
        .into_response();
    if matches!(door, Door::Missy(_)) { missy::with_security_headers(response) } else { response }
}
