//! Chat messages from senders who are not on the allowlist.

use axum::Json;
use hookwake_core::access::Reach;
use hookwake_core::extract::{Origin, QueryParams};
use hookwake_core::ids::MessageId;
use hookwake_core::message::NEXT_SEQ;
use hookwake_core::ports::Topic;
use hookwake_core::{ApiError, Context, params};
use hookwake_runs::NewRun;

use crate::envelope::Extent;
use crate::page::{Page, Paging};

/// List quarantined messages
///
/// Newest first. No run's token can.
#[utoipa::path(get, path = "/messages/quarantine", operation_id = "list_quarantined", params(Paging), responses((status = 200, body = Page)))]
pub(crate) async fn list(
    reach: Reach,
    cx: Context,
    origin: Origin,
    QueryParams(paging): QueryParams<Paging>,
) -> Result<Json<Page>, ApiError> {
    if let Some(own) = reach.channel() {
        return Err(Reach::refusal(own));
    }
    let since = paging.since()?;
    let newest = "SELECT seq FROM messages INDEXED BY messages_quarantined
                  WHERE disposition = 'quarantined' AND seq > coalesce(:since, 0) ORDER BY seq DESC LIMIT :limit";
    let rows =
        cx.store().read(params!(since = since, limit = paging.limit()?).bind(&Extent::LISTED.select(newest))).await?;
    let mut messages = Extent::LISTED.envelopes(&cx, &origin, rows).await?;
    messages.reverse();
    Ok(Json(Page::of(messages, since)))
}

/// Lets a quarantined message in as the newest, so that no reader has paged past it, and starts `runs`.
pub async fn release(cx: &Context, message: &MessageId, runs: &[NewRun]) -> Result<(), ApiError> {
    let now = cx.now();
    let admit = params!(id = message, now = now).bind(&format!(
        "UPDATE messages SET disposition = 'accepted', reason = NULL, seq = {NEXT_SEQ}
         WHERE id = :id AND disposition = 'quarantined'"
    ));
    let [] = cx.store().write([admit].into_iter().chain(hookwake_runs::enqueue(message, runs, now)).collect()).await?;
    tracing::info!(id = %message, "message released");
    cx.bell().ring(&Topic::Work);
    Ok(())
}
