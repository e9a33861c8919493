//! Telling a caller how its run stands: in the answer to its call, or later at that answer's `Location`.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, LOCATION};
use axum::response::{IntoResponse, Response};
use hookwake_core::ProofFlag;
use hookwake_core::extract::{PathId, QueryParams};
use hookwake_core::ids::{MessageId, RunId};
use hookwake_core::{ApiError, Context, Secret};
use hookwake_runs::{Run, RunState};
use serde::{Deserialize, Serialize};

use crate::paths::RESULTS_PREFIX;

hookwake_core::routes!(self::collect);

/// Hosted Spin and many proxies end a request after 30 seconds, so the default wait is shorter.
const DEFAULT_WAIT_SECONDS: u32 = 25;

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Answer {
    thread: String,
    queued_message_id: MessageId,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<RunId>,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) duplicate: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Queued,
    Running,
    Complete,
    Error,
    Cancelled,
}

impl Answer {
    pub(crate) fn new(thread: &str, message: MessageId, run: Option<Run>) -> Self {
        let (turn, status, text, error) = match run {
            Some(Run { id, state: RunState::Complete, answer, .. }) => (Some(id), Status::Complete, answer, None),
            Some(Run { id, state: RunState::Error, error, .. }) => {
                (Some(id), Status::Error, Some(String::new()), error)
            }
            Some(Run { id, state: RunState::Cancelled, .. }) => {
                (Some(id), Status::Cancelled, Some(String::new()), None)
            }
            Some(Run { id, state: RunState::Running, .. }) => (Some(id), Status::Running, None, None),
            Some(Run { state: RunState::Waiting | RunState::Ready, .. }) | None => (None, Status::Queued, None, None),
        };
        Self { thread: thread.to_owned(), queued_message_id: message, turn, status, text, error, duplicate: false }
    }

    pub(crate) fn is_failure(&self) -> bool {
        self.status == Status::Error
    }

    pub(crate) fn respond(self, cx: &Context) -> Response {
        match self.status {
            Status::Complete | Status::Cancelled => Json(self).into_response(),
            Status::Error => (StatusCode::BAD_GATEWAY, Json(self)).into_response(),
            Status::Queued | Status::Running => {
                (StatusCode::ACCEPTED, [(LOCATION, location(cx, &self.queued_message_id))], Json(self)).into_response()
            }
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
    Ok(([(CACHE_CONTROL, "no-store")], Answer::new(channel.thread(), message, Some(run)).respond(&cx)))
}
