//! What an attempt is given: its prompt and the event data, made from the stored call.

use std::convert::Infallible;
use std::time::Duration;

use crate::HasStore;
use crate::keys::RUN_KEY;
use crate::messages::{BodyStorage, StoredCall};
use crate::params;
use crate::sql::{Params, json_column};
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hookwake_core::event::Event;
use hookwake_core::ids::RunId;
use hookwake_core::ports::StoreError;
use hookwake_core::prompt::Prompt;
use hookwake_core::template::Occasion;
use hookwake_core::{ApiError, Context, Room};
use serde::Deserialize;

use super::protocol::{Attachment, Input, Outcome, Report};
use super::{finish, lease, merge};

/// How long a blob may take to arrive from where it was put, and how often to look.
const BLOB_PATIENCE: Duration = Duration::from_secs(15 * 60);
const BLOB_RETRY: Duration = Duration::from_secs(10);
/// A clock that leaps ahead ends that wait at once, so a run also gets this many attempts.
const MIN_BLOB_ATTEMPTS: u32 = 10;

/// The columns that an input is made from.
#[derive(Deserialize)]
pub struct Source {
    template: Option<String>,
    trigger_title: Option<String>,
    text: Option<String>,
    /// Set if its connector merges, however many it took.
    merged_up_to: Option<i64>,
    #[serde(deserialize_with = "json_column")]
    attachments: Vec<Attachment>,
    #[serde(flatten)]
    call: StoredCall,
}

enum Unmade {
    BlobMissing,
    Unreadable(String),
    Store(StoreError),
}

impl Source {
    /// The input, unless it is large, merged or has a fault: [`stream`] deals with those.
    pub async fn small_input(mut self, cx: &Context) -> Option<Input> {
        if self.call.body_storage == BodyStorage::Blob || self.merged_up_to.is_some() {
            return None;
        }
        let attachments = std::mem::take(&mut self.attachments);
        let (prompt, events) = make(cx, vec![self]).await.ok()?;
        let event = events.into_iter().flat_map(Event::into_json).collect::<Vec<Bytes>>().concat();
        Some(Input { prompt, event: serde_json::from_slice(&event).ok()?, attachments })
    }
}

async fn make(cx: &Context, sources: Vec<Source>) -> Result<(Prompt, Vec<Event>), Unmade> {
    let (mut prompt, mut events, count) = (Prompt::default(), Vec::new(), sources.len());
    for Source { template, trigger_title, text, call, .. } in sources {
        let occasion =
            Occasion { received_at: call.received_at, trigger_title: &trigger_title.unwrap_or_default(), count };
        let (head, body) = call.open(cx).await.map_err(Unmade::Store)?.ok_or(Unmade::BlobMissing)?;
        let event = Event::parse(head, &body).map_err(|error| Unmade::Unreadable(error.to_string()))?;
        prompt
            .add_call(template.as_deref(), text.as_deref(), &event, &occasion)
            .map_err(|error| Unmade::Unreadable(error.to_string()))?;
        events.push(event);
    }
    Ok((prompt, events))
}

/// The calls of the run that `run` selects, and of those that were merged into it.
async fn sources(cx: &Context, params: &Params, run: &str) -> Result<Vec<Source>, StoreError> {
    let all = format!(
        "SELECT template, trigger_title, text, merged_up_to, attachments, {} FROM runs JOIN messages ON seq = key / 64
         WHERE key IN (SELECT key FROM runs WHERE {run} UNION ALL {}) ORDER BY key",
        StoredCall::COLUMNS,
        merge::ever_merged(run)
    );
    cx.store().read(params.bind(&all)).await?.all()
}

/// What a run was asked, or will be. `None` if its call cannot be read.
pub async fn prompt_of(cx: &Context, run: &RunId) -> Result<Option<Prompt>, ApiError> {
    let (message, slot) = run.parts();
    let sources = sources(cx, &params!(message = message, slot = slot), &format!("key = {RUN_KEY}")).await?;
    let _room = cx.make_room(sources.iter().map(|source| source.call.body_size).sum()).await?;
    Ok(make(cx, sources).await.ok().map(|(prompt, _)| prompt))
}

/// Answers with an [`Input`], or takes the run back from its runner if there can be none.
pub async fn stream(cx: &Context, run: &RunId, attempt: u32) -> Result<Response, ApiError> {
    let (message, slot) = run.parts();
    let params = params!(message = message, slot = slot, attempt = attempt);
    let mut sources =
        sources(cx, &params, &format!("key = {RUN_KEY} AND state = 'running' AND attempt = :attempt")).await?;
    let newest = sources.last().ok_or_else(|| lease::lost(run, attempt))?;
    let is_patient = attempt < MIN_BLOB_ATTEMPTS || cx.now() < newest.call.received_at + BLOB_PATIENCE;
    let is_merged = sources.iter().any(|source| source.merged_up_to.is_some());
    let room = cx.make_room(sources.iter().map(|source| source.call.body_size).sum()).await?;
    let attachments: Vec<_> = sources.iter_mut().flat_map(|source| source.attachments.drain(..)).collect();

    let (error, retry_at) = match make(cx, sources).await {
        Ok((prompt, events)) => return respond(&prompt, &attachments, event_data(events, is_merged), room),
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
    let outcome = if retry_at.is_some() { Outcome::deferred(error) } else { Outcome::Error { error } };
    finish::record(cx, run, &Report::new(attempt, outcome), retry_at).await?;
    Err(refusal)
}

/// For a merged run, the newest call's with all of them under `events`.
fn event_data(mut events: Vec<Event>, is_merged: bool) -> Box<dyn Iterator<Item = Bytes> + Send> {
    let newest = events.pop().into_iter().flat_map(Event::into_json);
    if !is_merged {
        return Box::new(newest);
    }
    let (newest, piece) = (newest.collect::<Vec<_>>(), |text: &'static str| [Bytes::from(text)]);
    let earlier = events.into_iter().flat_map(move |event| event.into_json().chain(piece(",")));
    // Its last piece is the closing brace.
    let unclosed = newest.clone().into_iter().take(newest.len().saturating_sub(1));
    Box::new(unclosed.chain(piece(r#","events":["#)).chain(earlier).chain(newest).chain(piece("]}")))
}

fn respond(
    prompt: &Prompt,
    attachments: &[Attachment],
    event: impl Iterator<Item = Bytes> + Send + 'static,
    room: Option<Room>,
) -> Result<Response, ApiError> {
    let prompt = serde_json::to_string(prompt).map_err(ApiError::internal)?;
    let opening = format!(r#"{{"prompt":{prompt},"attachments":{},"event":"#, serde_json::json!(attachments));
    let pieces = std::iter::once(opening.into()).chain(event).chain([Bytes::from_static(b"}")]);
    let pieces = pieces.map(move |piece| {
        let _held_until_sent = &room;
        Ok::<_, Infallible>(piece)
    });
    let body = Body::from_stream(futures_util::stream::iter(pieces));
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}
