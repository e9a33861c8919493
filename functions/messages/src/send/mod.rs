//! Answering in a channel.

mod bucket;
mod draft;
mod key;

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use hookwake_attachments::File;
use hookwake_core::access::Reach;
use hookwake_core::extract::{self, JsonBody};
use hookwake_core::ids::{ConnectorId, MessageId};
use hookwake_core::message::{ChannelType, NEXT_SEQ, Source};
use hookwake_core::sql::{Params, Statement};
use hookwake_core::{ApiError, Context, Settings, Timestamp, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use draft::Draft;
pub use draft::{Attached, SEND_BYTES};
use key::Key;

use crate::not_found;

#[derive(Serialize, ToSchema)]
pub(crate) struct Sent {
    message_id: MessageId,
    #[serde(serialize_with = "Timestamp::rfc3339")]
    sent_at: Timestamp,
}

/// Where a channel's replies go: the way that its last message came.
#[derive(Deserialize)]
struct Route {
    connector: ConnectorId,
    source: Source,
    channel_type: ChannelType,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct Typing {
    #[schema(min_length = 1)]
    channel_id: String,
}

/// Send a message
///
/// To a channel that has had a message, else 404 `CHANNEL_NOT_FOUND`. Past the channel's rate, 429
/// `RATE_LIMITED` with `Retry-After`. For 24 hours, the same `Idempotency-Key` gets the same answer
/// for the same body, and 422 `IDEMPOTENCY_KEY_REUSE` for another.
#[utoipa::path(post, path = "/messages/send", params(("Idempotency-Key" = Option<String>, Header, nullable = false)),
    request_body = Draft, responses((status = 200, body = Sent)))]
pub(crate) async fn send(
    reach: Reach,
    cx: Context,
    headers: HeaderMap,
    JsonBody(mut request): JsonBody<Value, SEND_BYTES>,
) -> Result<Response, ApiError> {
    request.sort_all_objects();
    let key = Key::of(&headers, &reach, &request);
    let draft = extract::decode::<Draft>("", request);
    let (channel, reply_to) = draft.as_ref().map(|draft| (&draft.channel_id, &draft.reply_to)).ok().unzip();
    let params = key.params(cx.now()).and(params!(channel = channel, reply_to = reply_to));
    let in_channel = "WHERE channel = :channel AND disposition = 'accepted'";
    let [holder, route, parent, settings] = cx
        .store()
        .read_together([
            params.bind(key::HOLDER),
            params.bind(&format!(
                "SELECT connector, source, channel_type FROM messages {in_channel} ORDER BY seq DESC LIMIT 1"
            )),
            params.bind(&format!("SELECT id FROM messages INDEXED BY messages_by_id {in_channel} AND id = :reply_to")),
            Settings::query(),
        ])
        .await?;
    if let Some(sent) = key.replay(holder)? {
        return Ok(replayed(sent));
    }
    let draft = draft?;
    let attachments = draft.check()?;
    reach.check(&draft.channel_id)?;
    let route: Route = route
        .first()?
        .ok_or_else(|| ApiError::not_found("CHANNEL_NOT_FOUND", "Channel not registered: no message has come in it"))?;
    if draft.reply_to.is_some() && parent.is_empty() {
        return Err(not_found().with_detail("field", "reply_to"));
    }
    let files = hookwake_attachments::files(&cx, &reach, &attachments).await?;

    let id = MessageId::generate(cx.now());
    let params = params.and(bucket::params(&Settings::of(settings)?));
    let [stored, holder, wait] = cx.store().write(batch(&id, params, &reach, &route, &draft.text, &files)).await?;
    if let Some(sent_at) = stored.value()? {
        tracing::info!(%id, channel = %draft.channel_id, "message sent");
        return Ok(Json(Sent { message_id: id, sent_at }).into_response());
    }
    reach.confirm(&cx).await?;
    let wait = Duration::from_millis(wait.value::<i64>()?.unwrap_or_default().max(0).unsigned_abs());
    key.replay(holder)?.map(replayed).ok_or_else(|| bucket::empty(wait))
}

/// Stores the reply with all that follows from it, unless its key is taken, its bucket is empty or its run is over.
/// It ends by asking for the reply's time, the key's holder and the bucket's wait.
fn batch(id: &MessageId, params: Params, reach: &Reach, route: &Route, text: &str, files: &[File]) -> Vec<Statement> {
    let (is_allowed, of_caller) = reach.still_holds();
    let params = params.and(of_caller).and(params!(
        id = id,
        connector = route.connector,
        source = route.source,
        channel_type = route.channel_type,
        agent = reach.run().map(|run| &run.agent),
        text = text,
        files = files,
    ));
    let insert = format!(
        "INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition, received_at,
                               send_key, dedupe_until, fingerprint, sender, sender_name, reply_to, attachments,
                               method, body_size, body_storage, headers, query, text)
         SELECT {NEXT_SEQ}, :id, :connector, :source, :channel, :channel_type, 'outbound', 'accepted', :now,
                :key, :key_until, :fingerprint, 'agent', :agent, :reply_to, :files, 'POST', 0, 'text', '{{}}', '{{}}', :text
         WHERE {} <= 0 AND {is_allowed}
         ON CONFLICT DO NOTHING",
        bucket::WAIT
    );
    let mut batch = Vec::from([key::LAPSE, &insert, bucket::CHARGE].map(|sql| params.bind(sql)));
    batch.push(hookwake_attachments::share(id));
    batch.extend(reach.run().map(|run| hookwake_runs::note_reply(&run.run, id)));
    let wait = format!("SELECT {} AS wait", bucket::WAIT);
    batch.extend(["SELECT seq FROM messages WHERE id = :id", key::HOLDER, &wait].map(|sql| params.bind(sql)));
    batch
}

fn replayed(sent: Sent) -> Response {
    ([("idempotency-replayed", "true")], Json(sent)).into_response()
}

/// Show that an answer is coming
///
/// It succeeds for any channel. A webhook's has nowhere to show it.
#[utoipa::path(post, path = "/typing", request_body = Typing, responses((status = 204)))]
pub(crate) async fn typing(reach: Reach, JsonBody(typing): JsonBody<Typing>) -> Result<StatusCode, ApiError> {
    if typing.channel_id.is_empty() {
        return Err(ApiError::invalid_field("channel_id", "it is empty"));
    }
    reach.check(&typing.channel_id).map(|()| StatusCode::NO_CONTENT)
}
