//! Every function behind one entry point. A host calls [`handle`] and [`tick`], and nothing else.

use std::sync::LazyLock;

use axum::extract::Request;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use hookwake_core::access::Runner;
use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context, Timestamp};
pub use hookwake_ingress::is_for_senders;
use hookwake_runs::protocol::Ticked;
use serde_json::{Value, json};
use tower_service::Service;

static ROUTER: LazyLock<Router> = LazyLock::new(|| {
    let router = Router::new();
    #[cfg(feature = "contract")]
    let router = router.merge(hookwake_contract::router());
    router
        .route("/healthz", get(health))
        .route("/tick", post(tick_now))
        .merge(hookwake_runs::router())
        .merge(hookwake_ingress::router())
        .merge(hookwake_admin::router())
        .method_not_allowed_fallback(async || ApiError::method_not_allowed())
        .fallback(async || {
            let error = ApiError::not_found("NOT_FOUND", "nothing is served at this address");
            hookwake_core::with_top_level_message(axum::response::IntoResponse::into_response(error)).await
        })
        .with_state(())
});

/// Answers one request.
pub async fn handle(cx: Context, mut request: Request) -> Response {
    if let Some(path) = hookwake_ingress::tidy_path(request.uri().path()) {
        let tidy = request.uri().query().map_or_else(|| path.clone(), |query| format!("{path}?{query}"));
        if let Ok(uri) = tidy.parse() {
            *request.uri_mut() = uri;
        }
    }
    request.extensions_mut().insert(cx);
    let Ok(response) = ROUTER.clone().call(request).await;
    response
}

/// Does all the work that has fallen due, and returns when more will. It is safe to call at any
/// time, from any number of places.
pub async fn tick(cx: &Context) -> Result<Option<Timestamp>, StoreError> {
    let next = hookwake_runs::tick(cx).await?;
    if let Some(at) = next {
        cx.bell().tick_at(at);
    }
    Ok(next)
}

async fn tick_now(_: Runner, cx: Context) -> Result<Json<Ticked>, ApiError> {
    let next = tick(&cx).await?.map(|at| cx.now().until(at));
    Ok(Json(Ticked { next_due_in_ms: next.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX)) }))
}

async fn health(cx: Context) -> Result<Json<Value>, ApiError> {
    Ok(Json(json!({ "status": "ok", "active_channels": hookwake_runs::active_channels(&cx).await? })))
}
