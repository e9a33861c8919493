//! The operator's API. Every route needs an admin token, and none returns a stored secret.

mod allowlist;
mod automations;
mod calls;
mod connectors;
mod control;
mod deliveries;
mod messages;
mod settings;
mod tokens;

use axum::Router;
use axum::middleware::{from_extractor, map_response};
use axum::routing::{delete, get, post, put};
use hookwake_core::access::Admin;
use hookwake_core::with_top_level_message;

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    connectors::list,
    connectors::get,
    connectors::put,
    connectors::remove,
    connectors::pop,
    automations::list,
    automations::get,
    automations::put,
    automations::remove,
    tokens::list,
    tokens::create,
    tokens::revoke,
    messages::list,
    messages::get,
    messages::body,
    messages::release,
    deliveries::list,
    deliveries::get,
    deliveries::retry,
    calls::status,
    calls::list,
    calls::story,
    calls::replay,
    calls::trigger,
    control::cancel,
    control::list_agents,
    control::pause_agent,
    control::resume_agent,
    control::pause_connector,
    control::resume_connector,
    control::list_approvals,
    control::approve,
    control::deny,
    allowlist::list,
    allowlist::load,
    allowlist::allow,
    allowlist::disallow,
    settings::get,
    settings::change
))]
pub struct Api;

pub fn router() -> Router {
    Router::new()
        .route("/admin/connectors", get(connectors::list))
        .route("/admin/connectors/{id}", get(connectors::get).put(connectors::put).delete(connectors::remove))
        .route("/admin/connectors/{id}/pop", post(connectors::pop))
        .route("/admin/automations", get(automations::list))
        .route("/admin/automations/{id}", get(automations::get).put(automations::put).delete(automations::remove))
        .route("/admin/tokens", get(tokens::list).post(tokens::create))
        .route("/admin/tokens/{id}", delete(tokens::revoke))
        .route("/admin/messages", get(messages::list))
        .route("/admin/messages/{id}", get(messages::get))
        .route("/admin/messages/{id}/body", get(messages::body))
        .route("/admin/messages/{id}/release", post(messages::release))
        .route("/admin/deliveries", get(deliveries::list))
        .route("/admin/deliveries/{id}", get(deliveries::get))
        .route("/admin/deliveries/{id}/retry", post(deliveries::retry))
        .route("/admin/status", get(calls::status))
        .route("/admin/calls", get(calls::list))
        .route("/admin/calls/{id}", get(calls::story))
        .route("/admin/calls/{id}/replay", post(calls::replay))
        .route("/admin/connectors/{id}/trigger", post(calls::trigger))
        .route("/admin/runs/{id}/cancel", post(control::cancel))
        .route("/admin/agents", get(control::list_agents))
        .route("/admin/agents/{id}/pause", post(control::pause_agent))
        .route("/admin/agents/{id}/resume", post(control::resume_agent))
        .route("/admin/connectors/{id}/pause", post(control::pause_connector))
        .route("/admin/connectors/{id}/resume", post(control::resume_connector))
        .route("/admin/approvals", get(control::list_approvals))
        .route("/admin/approvals/{id}/approve", post(control::approve))
        .route("/admin/approvals/{id}/deny", post(control::deny))
        .route("/admin/allowlist", get(allowlist::list).put(allowlist::load))
        .route("/admin/allowlist/{source}/{id}", put(allowlist::allow).delete(allowlist::disallow))
        .route("/admin/settings", get(settings::get).patch(settings::change))
        .route_layer(from_extractor::<Admin>())
        .layer(map_response(with_top_level_message))
}

fn page_size(asked: Option<u32>) -> u32 {
    asked.unwrap_or(50).clamp(1, 500)
}
