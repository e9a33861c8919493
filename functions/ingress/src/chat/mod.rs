//! Chat connectors: what a platform's event starts.

mod approval;
mod bridge;

use std::time::Duration;

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hookwake_attachments::{File, LARGEST, MOST_A_MESSAGE};
use hookwake_chats::{ParsedMessage, RemoteFile, Rules};
use hookwake_connectors::adapters::chat::{ChatConnector, Target};
use hookwake_core::event::Event;
use hookwake_core::extract::InboxOrigin;
use hookwake_core::ids::ChannelId;
use hookwake_core::text::head;
use hookwake_core::{ApiError, Context, limits};
use hookwake_delivery::{ChatAction, ChatJob};
use hookwake_senders::{Call, Handshake};
use hookwake_store::messages::accept::OnPlatform;
use hookwake_store::messages::allowlist::MAX_FIELD_BYTES;
use hookwake_store::messages::dedupe::DEDUPE_WINDOW;
use hookwake_store::messages::lookup;
use serde_json::json;

pub use bridge::Api as BridgeApi;
pub(crate) use bridge::routes as bridge_router;

use crate::accept::{Arrival, Stored};
use crate::intake::{Intake, answer_handshake, check_method};
use crate::plan::{Chat, Plan};

/// A run starts after this even if its message's files have neither come nor been given up.
const LONGEST_WAIT_FOR_FILES: Duration = Duration::from_secs(180);

pub(crate) async fn receive(chat: &ChatConnector, cx: &Context, request: Request) -> Result<Response, ApiError> {
    let link = chat.link.as_ref().ok_or_else(hookwake_connectors::not_found)?;
    let (sender, (request, stream)) = (link.api.sender(), request.into_parts());
    check_method(&request, false)?;
    let (mut intake, bytes) = Intake::read(cx, &request, stream, limits::DEFAULT_BODY_BYTES).await?;
    let proved = link.secrets.prove(Call::new(&chat.id, &request, bytes, cx.now())?, sender)?;
    let (event, body) = intake.parse(proved.into_parts()).await?;
    let heard = match sender.handshake(&event) {
        None => take(chat, cx, &event).await?,
        Some(Handshake::Skip(reason)) => Err(reason.to_owned()),
        Some(handshake) => return answer_handshake(&chat.id, handshake),
    };
    let (arrival, mut plan) = plan(chat, Arrival::new(cx, event, body), heard, Vec::new());
    plan.note_origin(&InboxOrigin::of(&request));
    let is_skipped = plan.skipped.is_some();
    let answer = match arrival.accept(cx, plan).await? {
        Stored::New(message) if !is_skipped => json!({ "connector": chat.id, "queuedMessageId": message }),
        Stored::Withheld { is_quarantined: true } => json!({ "quarantined": true }),
        Stored::Duplicate(_) => json!({ "duplicate": true }),
        _ => json!({ "skipped": true }),
    };
    Ok(match sender.accepted_status() {
        StatusCode::ACCEPTED => (StatusCode::ACCEPTED, Json(answer)).into_response(),
        // Telegram would read a body as a call to its API.
        status => status.into_response(),
    })
}

/// As [`hear`], and acts on an approver's answer.
async fn take(chat: &ChatConnector, cx: &Context, event: &Event) -> Result<Result<ParsedMessage, String>, ApiError> {
    Ok(match hear(chat, cx, event).await? {
        Ok(heard) => approval::take_answer(chat, cx, &heard).await?.map_or(Ok(heard), Err),
        skipped => skipped,
    })
}

/// What an event says, or why it is skipped.
pub(crate) async fn hear(
    chat: &ChatConnector,
    cx: &Context,
    event: &Event,
) -> Result<Result<ParsedMessage, String>, ApiError> {
    if let Some(reason) = chat.filter.mismatch(event) {
        return Ok(Err(reason));
    }
    let rules = Rules {
        mention: chat.mention.as_deref(),
        matched: chat.filter.paths(),
        starts_an_automation: matches!(chat.target, Some(Target::Automation(_))),
    };
    let heard = match chat.platform.parse(event, &rules) {
        Ok(heard) if heard.needs_history => heard,
        heard => return Ok(heard.map_err(str::to_owned)),
    };
    let has_history = match heard.channel.as_deref().map(str::parse) {
        Some(Ok(channel)) => lookup::has_history(cx, &channel).await?,
        _ => false,
    };
    Ok(has_history.then_some(heard).ok_or_else(|| "it is in a thread where we were never mentioned".to_owned()))
}

/// `files` are those that a bridge has uploaded.
pub(crate) fn plan(
    chat: &ChatConnector,
    arrival: Arrival,
    heard: Result<ParsedMessage, String>,
    mut files: Vec<File>,
) -> (Arrival, Plan) {
    let planned = heard.and_then(|heard| {
        // Events outside any conversation share a channel only to be merged.
        let shared = chat.policy.merges().then(|| chat.platform.channel(&chat.id, "events"));
        let channel = heard.channel.clone().or(shared).map_or_else(|| Ok(arrival.lone_channel()), ChannelId::try_from);
        let channel = channel.map_err(|error| error.to_string())?;
        Ok((chat.run_in(&channel)?, channel, heard))
    });
    let (mut run, channel, heard) = match planned {
        Ok(planned) => planned,
        Err(reason) => {
            let plan = arrival.skipping(reason);
            return (arrival, plan);
        }
    };
    let downloads = plan_downloads(chat, &arrival, &channel, heard.files, &mut files);
    if let (Some(run), false) = (&mut run, downloads.is_empty()) {
        run.not_before = Some(arrival.received_at + LONGEST_WAIT_FOR_FILES);
    }
    let label = |text: String| head(&text, MAX_FIELD_BYTES).to_owned();
    // An event outside any conversation has nowhere to be answered.
    let id = if heard.channel.is_some() { label(heard.platform_id) } else { String::new() };
    let details = Chat {
        source: chat.source,
        channel_type: heard.channel_type,
        sender_name: heard.sender_name.map(label),
        person: None,
        standing: heard.standing,
        on_platform: Some(OnPlatform {
            id,
            parent: heard.parent.map(label),
            alias: heard.alias.map(label),
            files,
            downloads,
            origin: None,
        }),
    };
    let plan = Plan {
        text: heard.text.map(|text| head(&text, limits::PROMPT_BYTES + 4).to_owned()),
        sender: Some(label(heard.sender)),
        chat: Some(details),
        ..Plan::new(channel, Vec::from_iter(run))
    };
    (arrival.deduplicated(heard.key, DEDUPE_WINDOW), plan)
}

/// Adds the files that are worth copying to `listed`, and returns a job that downloads each.
fn plan_downloads(
    chat: &ChatConnector,
    arrival: &Arrival,
    channel: &ChannelId,
    remote: Vec<RemoteFile>,
    listed: &mut Vec<File>,
) -> Vec<ChatJob> {
    // A replay has the files of its original.
    if !listed.is_empty() {
        return Vec::new();
    }
    let now = arrival.received_at;
    let wanted = remote.into_iter().filter(|file| file.size <= Some(LARGEST)).take(MOST_A_MESSAGE);
    let download = |RemoteFile { source, name, mime, size }| {
        let file = File::expected(now, mime, size.unwrap_or(0));
        let job = ChatJob { to: chat.place(channel), action: ChatAction::File { id: file.id.clone(), source, name } };
        listed.push(file);
        job
    };
    wanted.map(download).collect()
}
