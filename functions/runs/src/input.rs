//! What an attempt is given: its prompt and the event data, made from the stored call.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hookwake_core::access::RUN_KEY;
use hookwake_core::event::Event;
use hookwake_core::ids::RunId;
use hookwake_core::message::{BodyStorage, StoredCall};
use hookwake_core::ports::StoreError;
use hookwake_core::prompt::Prompt;
use hookwake_core::template::Template;
use hookwake_core::{ApiError, Context, Room, limits, params};
use serde::Deserialize;

use crate::protocol::{Input, Outcome, Report, Usage};
use crate::{finish, lease};

/// How long a blob may take to arrive from where it was put, and how often to look.
const BLOB_PATIENCE: Duration = Duration::from_secs(15 * 60);
const BLOB_RETRY: Duration = Duration::from_secs(10);

/// The columns that an input is made from.
#[derive(Deserialize)]
pub(crate) struct Source {
    template: Option<String>,
    trigger_title: Option<String>,
    text: Option<String>,
    #[serde(flatten)]
    call: StoredCall,
}

enum Unmade {
    BlobMissing,
    Unreadable(String),
    Store(StoreError),
}

impl Source {
    /// The input, unless it is large or has a fault: [`stream`] deals with those.
    pub(crate) async fn small_input(self, cx: &Context) -> Option<Input> {
        if self.call.body_storage == BodyStorage::Blob {
            return None;
        }
        let (prompt, event) = self.make(cx).await.ok()?;
        let event = serde_json::from_slice(&event.into_json().collect::<Vec<Bytes>>().concat()).ok()?;
        Some(Input { prompt, event })
    }

    async fn make(self, cx: &Context) -> Result<(Prompt, Event), Unmade> {
        let received_at = self.call.received_at;
        let (head, body) = self.call.open(cx).await.map_err(Unmade::Store)?.ok_or(Unmade::BlobMissing)?;
        let event = Event::parse(head, &body).map_err(|error| Unmade::Unreadable(error.to_string()))?;
        let prompt = match (self.template, self.text) {
            (Some(template), _) => {
                let template = template.parse::<Template>().map_err(|error| Unmade::Unreadable(error.to_string()))?;
                template.render(&event, received_at, &self.trigger_title.unwrap_or_default())
            }
            (None, Some(text)) => Prompt::from_caller(&text),
            (None, None) => Prompt::from_caller(&event.source().render(limits::PROMPT_BYTES)),
        };
        Ok((prompt, event))
    }
}

/// Answers with an [`Input`], or takes the run back from its runner if there can be none.
pub(crate) async fn stream(cx: &Context, run: &RunId, attempt: u32) -> Result<Response, ApiError> {
    let (message, slot) = run.parts();
    let leased = params!(message = message, slot = slot, attempt = attempt).bind(&format!(
        "SELECT template, trigger_title, text, {} FROM runs JOIN messages ON seq = key / 64
         WHERE key = {RUN_KEY} AND state = 'running' AND attempt = :attempt",
        StoredCall::COLUMNS
    ));
    let source: Source = cx.store().read(leased).await?.first()?.ok_or_else(|| lease::lost(run, attempt))?;
    let is_patient = cx.now() < source.call.received_at + BLOB_PATIENCE;
    let room = cx.make_room(source.call.body_size).await?;

    let (error, retry_at) = match source.make(cx).await {
        Ok((prompt, event)) => return respond(&prompt, event, room),
        Err(Unmade::Store(error)) => return Err(error.into()),
        Err(Unmade::BlobMissing) if is_patient => {
            ("the call's body has not reached this location yet".to_owned(), Some(cx.now() + BLOB_RETRY))
        }
        Err(Unmade::BlobMissing) => {
            ("the call's body was still missing from the blob store after 15 minutes".to_owned(), None)
        }
        Err(Unmade::Unreadable(cause)) => (format!("the stored call cannot be read: {cause}"), None),
    };
    let refusal = ApiError::conflict("INPUT_UNAVAILABLE", &error);
    let outcome = if retry_at.is_some() { Outcome::Deferred { error } } else { Outcome::Error { error } };
    finish::record(cx, run, &Report { attempt, outcome, usage: Usage::default() }, retry_at).await?;
    Err(refusal)
}

fn respond(prompt: &Prompt, event: Event, room: Option<Room>) -> Result<Response, ApiError> {
    let opening = format!(r#"{{"prompt":{},"event":"#, serde_json::to_string(prompt).map_err(ApiError::internal)?);
    let pieces = std::iter::once(opening.into()).chain(event.into_json()).chain([Bytes::from_static(b"}")]);
    let pieces = pieces.map(move |piece| {
        let _held_until_sent = &room;
        Ok::<_, Infallible>(piece)
    });
    let body = Body::from_stream(futures_util::stream::iter(pieces));
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}
