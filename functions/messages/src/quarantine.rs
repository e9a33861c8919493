//! Chat messages from senders who are not on the allowlist.

use axum::Json;
use hookwake_access::Reach;
use hookwake_core::extract::{Origin, QueryParams};
use hookwake_core::ids::MessageId;
use hookwake_core::ports::Topic;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_delivery::Announcement;
use hookwake_runs::NewRun;
use hookwake_store::HasStore;
use hookwake_store::messages::{IS_DATED_SINCE, NEXT_DATE, NEXT_SEQ};
use hookwake_store::params;

use crate::envelope::Extent;
use crate::page::{Page, Paging};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Older {
    /// Only messages that came before this one.
    #[param(inline)]
    before: Option<MessageId>,
}

/// List quarantined messages
///
/// Newest first, so `since` tells of new ones and `before` pages back. No run's token can.
#[utoipa::path(get, path = "/messages/quarantine", operation_id = "list_quarantined", params(Paging, Older),
    responses((status = 200, body = Page)))]
pub(crate) async fn list(
    reach: Reach,
    cx: Context,
    origin: Origin,
    QueryParams(paging): QueryParams<Paging>,
    QueryParams(Older { before }): QueryParams<Older>,
) -> Result<Json<Page>, ApiError> {
    if let Some(own) = reach.channel() {
        return Err(Reach::refusal(own));
    }
    let since = paging.since()?;
    let newest = format!(
        "SELECT seq FROM messages INDEXED BY messages_quarantined
                  WHERE disposition = 'quarantined' AND seq > :since AND {IS_DATED_SINCE}
                    AND seq < coalesce((SELECT seq FROM messages WHERE id = :before), 1 << 53)
                  ORDER BY seq DESC LIMIT :limit"
    );
    let params =
        params!(since = since.map_or(0, Timestamp::millis), now = cx.now(), before = before, limit = paging.limit()?);
    let rows = cx.store().read(params.bind(&Extent::LISTED.select(&newest))).await?;
    let mut messages = Extent::LISTED.envelopes(&cx, &origin, rows).await?;
    messages.reverse();
    Ok(Json(Page::of(messages, since)))
}

/// Lets a quarantined message in as the newest, so that no reader has paged past it, and starts `runs`.
pub async fn release(cx: &Context, message: &MessageId, runs: &[NewRun], came_by_push: bool) -> Result<(), ApiError> {
    let now = cx.now();
    let admit = params!(id = message, now = now).bind(&format!(
        "UPDATE messages SET disposition = 'accepted', reason = NULL, seq = {NEXT_SEQ}, dated_at = {NEXT_DATE}
         WHERE id = :id AND disposition = 'quarantined'"
    ));
    let mut batch: Vec<_> = [admit].into_iter().chain(hookwake_runs::enqueue(message, runs, now)).collect();
    batch.extend(hookwake_delivery::announce(
        cx,
        &Announcement { message, starts_a_run: !runs.is_empty(), came_by_push },
    ));
    batch.push(hookwake_delivery::NEXT_DUE.into());
    let [next_delivery] = cx.store().write(batch).await?;
    hookwake_delivery::wake_if_due(cx, next_delivery)?;
    tracing::info!(id = %message, "message released");
    cx.bell().ring(&Topic::Work);
    Ok(())
}
