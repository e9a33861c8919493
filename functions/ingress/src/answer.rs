//! Telling a caller how its run stands: in the answer to its call, or later at that answer's `Location`.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, LOCATION};
use axum::response::{IntoResponse, Response};
use hookwake_core::ProofFlag;
use hookwake_core::extract::{PathId, QueryParams};
use hookwake_core::ids::MessageId;
use hookwake_core::{ApiError, Context, Secret};
use hookwake_delivery::{Answer, Status};
use serde::Deserialize;

use crate::paths::RESULTS_PREFIX;

hookwake_core::routes!(self::collect);

/// Hosted Spin and many proxies end a request after 30 seconds, so the default wait is shorter.
const DEFAULT_WAIT_SECONDS: u32 = 25;

pub(crate) fn respond(cx: &Context, answer: Answer) -> Response {
    match answer.status {
        Status::Complete | Status::Cancelled => Json(answer).into_response(),
        Status::Error => (StatusCode::BAD_GATEWAY, Json(answer)).into_response(),
        Status::Queued | Status::Running => {
            (StatusCode::ACCEPTED, [(LOCATION, location(cx, &answer.queued_message_id))], Json(answer)).into_response()
        }
    }
}

/// The signed path of a message's result. Whoever has it can read that result and nothing else.
pub(crate) fn location(cx: &Context, message: &MessageId) -> String {
    format!("{RESULTS_PREFIX}{message}.{}", ticket(cx, message).expose())
}

fn ticket(cx: &Context, message: &MessageId) -> Secret {
    cx.vault().sign("result", message.as_str())
}

#[derive(Deserialize)]
struct WaitQuery {
    wait: Option<u32>,
}

/// Wait for a call's answer
///
/// The path is the `Location` of the call's 202.
#[utoipa::path(get, path = "/results/{ticket}",
    params(("ticket" = String, Path), ("wait" = Option<u32>, Query, nullable = false)),
    responses((status = 200, body = Answer), (status = 202, body = Answer), (status = 502, body = Answer)))]
async fn collect(
    cx: Context,
    proof: ProofFlag,
    PathId(name): PathId<String>,
    QueryParams(query): QueryParams<WaitQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let not_found = || ApiError::not_found("RESULT_NOT_FOUND", "no result has that address");
    let (message, shown) = name.split_once('.').ok_or_else(not_found)?;
    let message = message.parse().ok().filter(|message| ticket(&cx, message).matches(shown.as_bytes()));
    let message = message.ok_or_else(not_found)?;
    proof.set();
    let wait = Duration::from_secs(query.wait.unwrap_or(DEFAULT_WAIT_SECONDS).into());
    let run = hookwake_runs::wait_for_answer(&cx, &message, wait).await?.ok_or_else(not_found)?;
    let channel = run.channel.clone();
    Ok(([(CACHE_CONTROL, "no-store")], respond(&cx, Answer::new(channel.thread(), message, Some(run)))))
}
