//! `/admin/connectors`: ahpd's connector record, as JSON.

use axum::Json;
use hookwake_core::extract::{JsonBody, PathId};
use hookwake_core::ids::ConnectorId;
use hookwake_core::{ApiError, Context};
use hookwake_ingress::connector::{self, Draft, View};
use serde_json::{Value, json};

pub(crate) async fn list(cx: Context) -> Result<Json<Value>, ApiError> {
    Ok(Json(json!({ "connectors": connector::list(&cx).await? })))
}

pub(crate) async fn get(cx: Context, PathId(id): PathId<ConnectorId>) -> Result<Json<View>, ApiError> {
    connector::get(&cx, &id).await.map(Json)
}

pub(crate) async fn put(
    cx: Context,
    PathId(id): PathId<ConnectorId>,
    JsonBody(draft): JsonBody<Draft>,
) -> Result<Json<View>, ApiError> {
    connector::put(&cx, id, draft).await.map(Json)
}

pub(crate) async fn remove(cx: Context, PathId(id): PathId<ConnectorId>) -> Result<Json<Value>, ApiError> {
    connector::remove(&cx, &id).await?;
    Ok(Json(json!({})))
}
