//! A call that talks to an agent: its two shapes, and how it is answered.

use std::borrow::Cow;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hookwake_core::event::{Event, EventPath, Found};
use hookwake_core::ids::{AgentName, ChannelId, MessageId, RunId};
use hookwake_core::text::head;
use hookwake_core::{ApiError, Context, limits};
use hookwake_runs::{NewRun, Run, RunState};
use serde::Serialize;

use crate::accept::Plan;

const LONGEST_THREAD: usize = 512;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Reply {
    None,
    /// Hold the call this long for the answer.
    Sync(Duration),
}

pub(crate) struct BotCall {
    thread: String,
    channel: ChannelId,
    /// `None` when the whole body is the text.
    text: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    thread: &'a str,
    queued_message_id: &'a MessageId,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<RunId>,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl BotCall {
    /// Either a body with a string `text`, or any other body as the text itself. The thread is the
    /// body's or the query's, whichever goes with the shape, else the other.
    pub(crate) fn read(event: &Event) -> Result<Self, ApiError> {
        let [text, body_thread] = event.first([&EventPath::in_body(&["text"]), &EventPath::in_body(&["thread"])]);
        let text = text.and_then(Found::as_string);
        let body_thread = body_thread.and_then(Found::as_scalar);
        let query_thread = event.head().query.get("thread").map(Cow::from);
        let threads = if text.is_some() { [body_thread, query_thread] } else { [query_thread, body_thread] };
        let thread = threads.into_iter().flatten().find(|thread| !thread.trim().is_empty()).ok_or_else(|| {
            ApiError::invalid_field(
                "thread",
                "the call has none: send {\"thread\": …, \"text\": …}, or add ?thread=… to the URL",
            )
        })?;
        let channel =
            ChannelId::of_thread(&event.head().connector, &thread).ok().filter(|_| thread.len() <= LONGEST_THREAD);
        let channel = channel.ok_or_else(|| {
            ApiError::invalid_field("thread", format!("it may have {LONGEST_THREAD} bytes, and no control characters"))
        })?;
        let is_blank = match &text {
            Some(text) => text.trim().is_empty(),
            None => event.source().render(limits::PROMPT_BYTES).trim().is_empty(),
        };
        if is_blank {
            return Err(ApiError::invalid_field("text", "the call has none"));
        }
        // Just past the limit, so that the prompt knows that it was cut.
        let text = text.map(|text| head(&text, limits::PROMPT_BYTES + 4).to_owned());
        Ok(Self { thread: thread.into_owned(), channel, text })
    }

    pub(crate) fn plan(&self, agent: &AgentName) -> Plan {
        let run = NewRun { agent: agent.clone(), automation: None };
        Plan { channel: self.channel.clone(), text: self.text.clone(), runs: vec![run] }
    }

    pub(crate) async fn answer(&self, cx: &Context, message: &MessageId, reply: Reply) -> Result<Response, ApiError> {
        let run = match reply {
            Reply::None => None,
            // The call is on disk: a 503 now would only make its sender send it twice.
            Reply::Sync(limit) => hookwake_runs::wait_for_answer(cx, message, limit).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "stopped waiting for an answer");
                None
            }),
        };
        Ok(answer(&self.thread, message, run))
    }
}

fn answer(thread: &str, message: &MessageId, run: Option<Run>) -> Response {
    let queued = Answer { thread, queued_message_id: message, turn: None, status: "queued", text: None, error: None };
    let (status, answer) = match run {
        Some(Run { id, state: RunState::Complete, answer, .. }) => {
            (StatusCode::OK, Answer { turn: Some(id), status: "complete", text: answer, ..queued })
        }
        Some(Run { id, state: RunState::Error, error, .. }) => (
            StatusCode::BAD_GATEWAY,
            Answer { turn: Some(id), status: "error", text: Some(String::new()), error, ..queued },
        ),
        Some(Run { id, state: RunState::Running, .. }) => {
            (StatusCode::ACCEPTED, Answer { turn: Some(id), status: "running", ..queued })
        }
        Some(Run { state: RunState::Waiting | RunState::Ready, .. }) | None => (StatusCode::ACCEPTED, queued),
    };
    (status, Json(answer)).into_response()
}
