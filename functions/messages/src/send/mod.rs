//! Answering in a channel.

mod bucket;
mod draft;
mod key;
mod route;
pub(crate) mod typing;

use std::time::Duration;

use axum::Json;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use hookwake_access::Reach;
use hookwake_attachments::File;
use hookwake_core::extract::{self, JsonBody};
use hookwake_core::ids::MessageId;
use hookwake_core::sql::Statement;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::messages::{DATE, NEXT_DATE, NEXT_SEQ};
use hookwake_store::sql::Params;
use hookwake_store::{Settings, params};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use draft::Draft;
pub use draft::{Attached, SEND_BYTES};
use key::Key;
use route::Route;

use crate::not_found;

#[derive(Serialize, ToSchema)]
pub(crate) struct Sent {
    message_id: MessageId,
    #[serde(serialize_with = "Timestamp::rfc3339")]
    sent_at: Timestamp,
}

/// Send a message
///
/// To a channel that has had a message, else 404 `CHANNEL_NOT_FOUND`. Past the channel's rate, 429
/// `RATE_LIMITED` with `Retry-After`. For 24 hours, the same `Idempotency-Key` gets the same answer
/// for the same body, and 422 `IDEMPOTENCY_KEY_REUSE` for another. In a chat it waits for the platform,
/// and fails with 502 `PLATFORM_AUTH` or `PLATFORM_SEND_FAILED`.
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
    // A run never sees the quarantine.
    let visible = if reach.run().is_some() { "'accepted'" } else { "'accepted', 'quarantined'" };
    let in_channel = format!("WHERE channel = :channel AND disposition IN ({visible})");
    let [holder, route, parent, settings] = cx
        .store()
        .read_together([
            params.bind(key::HOLDER),
            Route::query(&params),
            params.bind(&format!("SELECT id FROM messages INDEXED BY messages_by_id {in_channel} AND id = :reply_to")),
            Settings::query(),
        ])
        .await?;
    if let Some(sent) = key.replay(holder)? {
        return replayed(&cx, sent).await;
    }
    let draft = draft?;
    let attachments = draft.check()?;
    reach.check(&draft.channel_id)?;
    let route = match route.first()? {
        Some(route) => Some(route),
        None => Route::in_quarantine(&cx, &draft.channel_id).await?,
    };
    let route = route
        .ok_or_else(|| ApiError::not_found("CHANNEL_NOT_FOUND", "Channel not registered: no message has come in it"))?;
    if draft.reply_to.is_some() && parent.is_empty() {
        return Err(not_found().with_detail("field", "reply_to"));
    }
    let files = hookwake_attachments::files(&cx, &reach, &attachments).await?;
    route.check(&draft.text, &files)?;

    let id = MessageId::generate(cx.now());
    let params = params.and(bucket::params(&Settings::of(settings)?));
    let mut batch = storing(&id, &params, &reach, &route, &draft.text, &files);
    batch.extend(route.owe_post(&id, cx.now()));
    let (params, wait) = (params.and(params!(id = id)), format!("SELECT {} AS wait", bucket::WAIT));
    batch.extend(
        [&format!("SELECT {DATE} FROM messages WHERE id = :id"), key::HOLDER, &wait].map(|sql| params.bind(sql)),
    );
    let [stored, holder, wait] = cx.store().write(batch).await?;
    if let Some(sent_at) = stored.value()? {
        if route.platform().is_some() {
            cx.bell().tick_at(cx.now());
            route::see_posted(&cx, &id).await?;
        }
        tracing::info!(%id, channel = %draft.channel_id, "message sent");
        return Ok(Json(Sent { message_id: id, sent_at }).into_response());
    }
    reach.confirm(&cx).await?;
    let wait = Duration::from_millis(wait.value::<i64>()?.unwrap_or_default().max(0).unsigned_abs());
    replayed(&cx, key.replay(holder)?.ok_or_else(|| bucket::empty(wait))?).await
}

/// Stores the reply with all that follows from it, unless its key is taken, its bucket is empty or its run is over.
fn storing(
    id: &MessageId,
    params: &Params,
    reach: &Reach,
    route: &Route,
    text: &str,
    files: &[File],
) -> Vec<Statement> {
    let (is_allowed, of_caller) = hookwake_store::runs::still_holds(reach.run());
    let params = params.clone().and(of_caller).and(params!(
        id = id,
        connector = route.connector,
        source = route.source,
        channel_type = route.channel_type,
        agent = reach.run().map(|run| &run.agent),
        run = reach.run().map(|run| &run.run),
        platform_id = route.platform().map(|_| ""),
        text = text,
        files = files,
    ));
    let insert = format!(
        "INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition, received_at,
                               send_key, dedupe_until, fingerprint, sender, sender_name, reply_to, attachments,
                               method, body_size, body_storage, headers, query, text, run, platform_id, dated_at)
         SELECT {NEXT_SEQ}, :id, :connector, :source, :channel, :channel_type, 'outbound', 'accepted', :now,
                :key, :key_until, :fingerprint, 'agent', :agent, :reply_to, :files, 'POST', 0, 'text', '{{}}', '{{}}', :text,
                :run, :platform_id, {NEXT_DATE}
         WHERE {} <= 0 AND {is_allowed}
         ON CONFLICT DO NOTHING",
        bucket::WAIT
    );
    let mut batch = Vec::from([key::LAPSE, &insert, bucket::CHARGE].map(|sql| params.bind(sql)));
    batch.push(hookwake_attachments::share(id));
    batch.extend(reach.run().map(|run| hookwake_runs::note_reply(&run.run, id)));
    batch
}

/// The first try may still be waiting for its platform.
async fn replayed(cx: &Context, sent: Sent) -> Result<Response, ApiError> {
    route::see_posted(cx, &sent.message_id).await?;
    Ok(([("idempotency-replayed", "true")], Json(sent)).into_response())
}
