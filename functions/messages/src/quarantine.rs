//! Listing the chat messages of people who are not on the allowlist. `ingress/src/quarantine.rs` puts them there.

use axum::Json;
use hookwake_access::Reach;
use hookwake_core::extract::{Origin, QueryParams};
use hookwake_core::ids::MessageId;
use hookwake_core::{ApiError, Context};
use hookwake_store::messages::quarantine;

use crate::envelope::Envelope;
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
    let rows = quarantine::list(&cx, since, before.as_ref(), paging.limit()?).await?;
    Ok(Json(Page::of(Envelope::of_each(&cx, &origin, rows).await?, since)))
}
