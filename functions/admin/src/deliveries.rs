//! `/admin/deliveries`: the outbox's deliveries, and each attempt at them.

use axum::Json;
use hookwake_core::extract::{PathId, QueryParams};
use hookwake_core::ids::DeliveryId;
use hookwake_core::{ApiError, Context};
use hookwake_store::outbox::{self, Detail, State, Summary};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListParams {
    #[param(inline)]
    state: Option<State>,
    #[param(inline)]
    before: Option<DeliveryId>,
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Deliveries {
    deliveries: Vec<Summary>,
}

/// List deliveries
///
/// Newest first.
#[utoipa::path(get, path = "/admin/deliveries", operation_id = "list_deliveries", params(ListParams),
    responses((status = 200, body = Deliveries)))]
pub(crate) async fn list(
    cx: Context,
    QueryParams(params): QueryParams<ListParams>,
) -> Result<Json<Deliveries>, ApiError> {
    let ListParams { state, before, limit } = params;
    Ok(Json(Deliveries { deliveries: outbox::list(&cx, state, before, crate::page_size(limit)).await? }))
}

/// Get a delivery and its attempts
#[utoipa::path(get, path = "/admin/deliveries/{id}", operation_id = "get_delivery", params(("id" = DeliveryId, Path)),
    responses((status = 200, body = Detail)))]
pub(crate) async fn get(cx: Context, PathId(id): PathId<DeliveryId>) -> Result<Json<Detail>, ApiError> {
    outbox::get(&cx, &id).await.map(Json)
}

/// Send a dead or waiting delivery now
#[utoipa::path(post, path = "/admin/deliveries/{id}/retry", params(("id" = DeliveryId, Path)),
    responses((status = 200, body = Detail)))]
pub(crate) async fn retry(cx: Context, PathId(id): PathId<DeliveryId>) -> Result<Json<Detail>, ApiError> {
    outbox::retry(&cx, &id, None).await.map(Json)
}
