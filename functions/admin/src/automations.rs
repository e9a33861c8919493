//! `/admin/automations`: the body is the Markdown file itself.

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use hookwake_core::extract::{PathId, TextBody};
use hookwake_core::ids::AutomationId;
use hookwake_core::{ApiError, Context};
use hookwake_ingress::automation::{self, Automation};
use serde_json::{Value, json};

pub(crate) async fn list(cx: Context) -> Result<Json<Value>, ApiError> {
    Ok(Json(json!({ "automations": automation::list(&cx).await? })))
}

pub(crate) async fn get(cx: Context, PathId(id): PathId<AutomationId>) -> Result<impl IntoResponse, ApiError> {
    Ok(([(CONTENT_TYPE, "text/markdown; charset=utf-8")], automation::source(&cx, &id).await?))
}

pub(crate) async fn put(
    cx: Context,
    PathId(id): PathId<AutomationId>,
    TextBody(source): TextBody,
) -> Result<Json<Automation>, ApiError> {
    automation::put(&cx, id, &source).await.map(Json)
}

pub(crate) async fn remove(cx: Context, PathId(id): PathId<AutomationId>) -> Result<Json<Value>, ApiError> {
    automation::remove(&cx, &id).await?;
    Ok(Json(json!({})))
}
