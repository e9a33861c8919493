//! The run queue, and the routes that a runner calls.
//!
//! An agent has at most one run going in a channel, in the order of the store's sequence: the
//! oldest open run is `ready` or `running`, and the rest are `waiting`. A claim leases a run, and
//! its attempt number fences out every earlier holder.

mod claim;
mod finish;
mod input;
mod lease;
pub mod protocol;
mod queue;
mod view;

use std::time::Duration;

use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use hookwake_core::access::{Caller, Runner};
use hookwake_core::extract::{JsonBody, PathId, QueryParams};
use hookwake_core::ids::RunId;
use hookwake_core::ports::Topic;
use hookwake_core::{ApiError, Context, limits};
use serde_json::{Value, json};

pub use lease::{note_reply, tick};
use protocol::{Claim, Claimed, Input, InputQuery, Renewal, Report, Wait, Waited};
pub use queue::{NewRun, OPEN_RUNS, end_delay, enqueue};
pub use view::{Run, RunState, active_channels, of_message, wait_for_answer};

/// JSON can spell one byte of an answer with six.
const REPORT_BYTES: usize = 7 * limits::ANSWER_BYTES;

#[derive(utoipa::OpenApi)]
#[openapi(paths(whoami, claim, wait, input, renew, finish))]
pub struct Api;

pub fn router() -> Router {
    Router::new()
        .route("/runner/v1/whoami", get(whoami))
        .route("/runner/v1/claim", post(claim))
        .route("/runner/v1/wait", post(wait))
        .route("/runner/v1/runs/{id}/input", get(input))
        .route("/runner/v1/runs/{id}/renew", post(renew))
        .route("/runner/v1/runs/{id}/finish", post(finish))
}

/// Tell a token's scope
#[utoipa::path(get, path = "/runner/v1/whoami", responses((status = 200, body = Caller)))]
async fn whoami(caller: Caller) -> Json<Caller> {
    Json(caller)
}

/// Lease ready runs
#[utoipa::path(post, path = "/runner/v1/claim", request_body = Claim, responses((status = 200, body = Claimed)))]
async fn claim(_: Runner, cx: Context, JsonBody(claim): JsonBody<Claim>) -> Result<Json<Claimed>, ApiError> {
    Ok(Json(claim::claim(&cx, &claim).await?))
}

/// Wait until a claim is worth making
///
/// It changes nothing, so a runner can hang up on it at any time.
#[utoipa::path(post, path = "/runner/v1/wait", request_body = Wait, responses((status = 200, body = Waited)))]
async fn wait(_: Runner, cx: Context, JsonBody(wait): JsonBody<Wait>) -> Result<Json<Waited>, ApiError> {
    let limit = Duration::from_secs(wait.seconds.into());
    let ready = cx.poll_until(&Topic::Work, limit, || claim::has_news(&cx, &wait), |ready| *ready).await?;
    Ok(Json(Waited { ready }))
}

/// Fetch a large run's input
#[utoipa::path(get, path = "/runner/v1/runs/{id}/input", params(("id" = RunId, Path), ("attempt" = u32, Query)),
    responses((status = 200, body = Input)))]
async fn input(
    _: Runner,
    cx: Context,
    PathId(run): PathId<RunId>,
    QueryParams(query): QueryParams<InputQuery>,
) -> Result<Response, ApiError> {
    input::stream(&cx, &run, query.attempt).await
}

/// Extend a lease
#[utoipa::path(post, path = "/runner/v1/runs/{id}/renew", params(("id" = RunId, Path)), request_body = Renewal,
    responses((status = 200, body = Object)))]
async fn renew(
    _: Runner,
    cx: Context,
    PathId(run): PathId<RunId>,
    JsonBody(renewal): JsonBody<Renewal>,
) -> Result<Json<Value>, ApiError> {
    lease::renew(&cx, &run, &renewal).await?;
    Ok(Json(json!({})))
}

/// Report how an attempt ended
#[utoipa::path(post, path = "/runner/v1/runs/{id}/finish", params(("id" = RunId, Path)), request_body = Report,
    responses((status = 200, body = Object)))]
async fn finish(
    _: Runner,
    cx: Context,
    PathId(run): PathId<RunId>,
    JsonBody(report): JsonBody<Report, REPORT_BYTES>,
) -> Result<Json<Value>, ApiError> {
    let state = finish::report(&cx, &run, &report).await?;
    Ok(Json(json!({ "state": state })))
}
