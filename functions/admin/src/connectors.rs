//! `/admin/connectors`: ahpd's connector record, as JSON.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use hookwake_core::extract::{JsonBody, PathId};
use hookwake_core::ids::ConnectorId;
use hookwake_core::{ApiError, Context, PublicOrigin};
use hookwake_ingress::connector::{self, Draft, View};
use serde_json::{Value, json};

type Origin = Option<Extension<PublicOrigin>>;

pub(crate) async fn list(cx: Context, origin: Origin) -> Result<Json<Value>, ApiError> {
    let views: Vec<View> = connector::list(&cx).await?.into_iter().map(|view| view.at(origin.as_deref())).collect();
    Ok(Json(json!({ "connectors": views })))
}

pub(crate) async fn get(cx: Context, origin: Origin, PathId(id): PathId<ConnectorId>) -> Result<Json<View>, ApiError> {
    Ok(Json(connector::get(&cx, &id).await?.at(origin.as_deref())))
}

pub(crate) async fn put(
    cx: Context,
    origin: Origin,
    PathId(id): PathId<ConnectorId>,
    JsonBody(draft): JsonBody<Draft>,
) -> Result<Json<View>, ApiError> {
    Ok(Json(connector::put(&cx, id, draft).await?.at(origin.as_deref())))
}

pub(crate) async fn remove(cx: Context, PathId(id): PathId<ConnectorId>) -> Result<Json<Value>, ApiError> {
    connector::remove(&cx, &id).await?;
    Ok(Json(json!({})))
}

pub(crate) async fn pop(cx: Context, PathId(id): PathId<ConnectorId>) -> Result<Response, ApiError> {
    let popped = hookwake_ingress::pop(&cx, &id).await?;
    Ok(popped.map_or_else(|| StatusCode::NO_CONTENT.into_response(), |message| Json(message).into_response()))
}
