//! The operator's API. Every route needs an admin token, and none returns a stored secret.

mod automations;
mod connectors;
mod messages;
mod tokens;

use axum::Router;
use axum::middleware::{from_extractor, map_response};
use axum::routing::{delete, get, post};
use hookwake_core::access::Admin;
use hookwake_core::with_top_level_message;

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
        .route_layer(from_extractor::<Admin>())
        .layer(map_response(with_top_level_message))
}
