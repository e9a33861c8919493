//! The routes that a runner calls.

pub use hookwake_store::runs::lease::note_reply_statement as note_reply;
pub use hookwake_store::runs::queue::{end_delay_statement as end_delay, enqueue_statements as enqueue};
pub use hookwake_store::runs::*;
use std::time::Duration;

use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use hookwake_access::{Caller, Runner};
use hookwake_core::extract::{JsonBody, PathId, QueryParams};
use hookwake_core::ids::{ApprovalId, RunId};
use hookwake_core::ports::Topic;
use hookwake_core::{ApiError, BellKind, Context, limits};
use serde_json::{Value, json};

use protocol::{
    ASK_BYTES, Ask, Claim, Claimed, History, HistoryQuery, Input, InputQuery, Renewal, Report, Verdict, Wait, Waited,
};

/// JSON can spell one byte of an answer with six.
const REPORT_BYTES: usize = 7 * limits::ANSWER_BYTES;

#[derive(utoipa::OpenApi)]
#[openapi(paths(whoami, claim, wait, input, history, renew, ask, verdict, finish))]
pub struct Api;

pub fn router() -> Router {
    Router::new()
        .route("/runner/v1/whoami", get(whoami))
        .route("/runner/v1/claim", post(claim))
        .route("/runner/v1/wait", post(wait))
        .route("/runner/v1/runs/{id}/input", get(input))
        .route("/runner/v1/runs/{id}/history", get(history))
        .route("/runner/v1/runs/{id}/approvals", post(ask))
        .route("/runner/v1/approvals/{id}/wait", post(verdict))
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
    if let Some(runner) = wait.runner.as_ref().filter(|_| cx.host().bell != BellKind::Socket) {
        runners::note(&cx, runner, cx.now()).await?;
    }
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

/// Get what was said in a run's channel before it
#[utoipa::path(get, path = "/runner/v1/runs/{id}/history", params(("id" = RunId, Path), ("seconds" = u32, Query)),
    responses((status = 200, body = History)))]
async fn history(
    _: Runner,
    cx: Context,
    PathId(run): PathId<RunId>,
    QueryParams(query): QueryParams<HistoryQuery>,
) -> Result<Json<History>, ApiError> {
    Ok(Json(history::before(&cx, &run, &query).await?))
}

/// Ask whether a tool may be used
///
/// The run is leased until the request's deadline, and one lease more.
#[utoipa::path(post, path = "/runner/v1/runs/{id}/approvals", params(("id" = RunId, Path)), request_body = Ask,
    responses((status = 200, body = Verdict)))]
async fn ask(
    _: Runner,
    cx: Context,
    PathId(run): PathId<RunId>,
    JsonBody(ask): JsonBody<Ask, ASK_BYTES>,
) -> Result<Json<Verdict>, ApiError> {
    approvals::ask(&cx, &run, &ask).await.map(Json)
}

/// Wait for a request's answer
#[utoipa::path(post, path = "/runner/v1/approvals/{id}/wait", params(("id" = ApprovalId, Path)), request_body = Wait,
    responses((status = 200, body = Verdict)))]
async fn verdict(
    _: Runner,
    cx: Context,
    PathId(id): PathId<ApprovalId>,
    JsonBody(wait): JsonBody<Wait>,
) -> Result<Json<Verdict>, ApiError> {
    approvals::collect(&cx, &id, Duration::from_secs(wait.seconds.into())).await.map(Json)
}

/// Extend a lease
///
/// The usage counts even if the lease is lost.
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
