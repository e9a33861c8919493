//! Every function behind one entry point. A host calls [`handle`] and [`tick`], and nothing else.

mod health;
mod reference;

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
use tower_service::Service;

static ROUTER: LazyLock<Router> = LazyLock::new(|| {
    let router = Router::new();
    #[cfg(feature = "contract")]
    let router = router.merge(hookwake_contract::router());
    router
        .route("/healthz", get(health::report))
        .route("/tick", post(tick_now))
        .merge(reference::router())
        .merge(hookwake_attachments::router())
        .merge(hookwake_runs::router())
        .merge(hookwake_messages::router())
        .merge(hookwake_ingress::router())
        .merge(hookwake_mcp::router())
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
    // Housekeeping that fails must not hold up the queue.
    let sweep = hookwake_attachments::tick(cx).await.inspect_err(|error| tracing::error!(%error, "the sweep failed"));
    let next = hookwake_runs::tick(cx).await?.into_iter().chain(sweep.ok().flatten()).min();
    if let Some(at) = next {
        cx.bell().tick_at(at);
    }
    Ok(next)
}

/// Do the work that is due
#[utoipa::path(post, path = "/tick", responses((status = 200, body = Ticked)))]
async fn tick_now(_: Runner, cx: Context) -> Result<Json<Ticked>, ApiError> {
    let next = tick(&cx).await?.map(|at| cx.now().until(at));
    Ok(Json(Ticked { next_due_in_ms: next.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX)) }))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn the_reference_has_every_route() {
        // axum lists its paths nowhere else.
        let router = format!("{:?}", *super::ROUTER);
        let paths = router.split('"').filter(|text| text.starts_with('/') && !text.contains("__private"));
        let served: BTreeSet<String> = paths.map(|path| path.replace('*', "")).collect();

        assert_eq!(served, super::reference::document().paths.paths.into_keys().collect());
    }
}
