//! Choosing which refused calls the operator is shown.

use axum::http::StatusCode;
use hookwake_core::ids::ConnectorId;
use hookwake_core::text::head;
use hookwake_core::{ApiError, Context};
use hookwake_store::refusals::{self, RefusedCall};

pub(crate) async fn note(cx: &Context, connector: &ConnectorId, error: &ApiError) {
    // A caller must not be able to make up new kinds, so a kind holds neither an unknown id nor an error's message.
    let kind = match error.status() {
        // Any other server error may come from the store, which then could not note it either.
        status if !status.is_client_error() && error.code() != "QUEUE_FULL" => return,
        StatusCode::NOT_FOUND => "unknown".to_owned(),
        status => format!("{connector} {} {}", status.as_u16(), head(error.cause().unwrap_or_default(), 48)),
    };
    let reason = error.cause().map_or_else(|| error.to_string(), str::to_owned);
    let call = RefusedCall {
        at: cx.now(),
        connector: connector.clone(),
        status: error.status().as_u16(),
        reason: head(&reason, 300).to_owned(),
    };
    if let Err(error) = refusals::sample(cx, &call, &kind).await {
        tracing::warn!(%error, "a refusal is not noted");
    }
}
