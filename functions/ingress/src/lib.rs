//! Connectors' URLs: prove, parse, match, store, answer.
//!
//! Nothing is parsed or stored before its proof, and no 2xx is sent before the call is on disk.

mod accept;
pub mod automation;
mod bot;
pub mod connector;
mod filter;
mod webhook;

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::any;
use hookwake_core::extract::PathId;
use hookwake_core::ids::ConnectorId;
use hookwake_core::{ApiError, Context, with_top_level_message};

const PREFIXES: [&str; 2] = ["/hooks/", "/plugins/webhook/"];

pub fn router() -> Router {
    let routes =
        PREFIXES.iter().fold(Router::new(), |routes, prefix| routes.route(&format!("{prefix}{{*id}}"), any(hook)));
    routes.layer(map_response(with_top_level_message))
}

/// The route that a connector's URL means when it was pasted with slashes doubled or trailing.
/// A redirect would not do: senders drop it, or follow it with a GET.
pub fn tidy_path(path: &str) -> Option<String> {
    if !path.contains("//") && !path.ends_with('/') {
        return None;
    }
    let tidy: String =
        path.split('/').filter(|segment| !segment.is_empty()).flat_map(|segment| ["/", segment]).collect();
    PREFIXES.iter().any(|prefix| tidy.starts_with(prefix)).then_some(tidy)
}

async fn hook(cx: Context, id: Result<PathId<ConnectorId>, ApiError>, request: Request) -> Result<Response, ApiError> {
    let Ok(PathId(id)) = id else { return Err(connector::not_found()) };
    let connector = connector::open(&cx, &id).await?;
    webhook::receive(&cx, &connector, request).await.inspect_err(|error| {
        tracing::warn!(connector = %id, status = error.status().as_u16(), reason = %error, "call refused");
    })
}
