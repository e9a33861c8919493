//! A sample of the calls that were refused, for the operator alone.
//!
//! Anyone can make such a call, so they share a few slots, and a slot is written only every few minutes.

use std::time::Duration;

use axum::http::StatusCode;
use hookwake_core::ids::ConnectorId;
use hookwake_core::ports::StoreError;
use hookwake_core::text::head;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::Deserialize;

const SLOTS: u32 = 12;
const GUARD: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
pub struct Refusal {
    pub at: Timestamp,
    pub connector: ConnectorId,
    pub status: u16,
    pub reason: String,
}

pub(crate) async fn note(cx: &Context, connector: &ConnectorId, error: &ApiError) {
    // A caller chooses an unknown id, and can vary a message, but not a proof's cause.
    let kind = match error.status() {
        // Other errors of ours may be the store's own, which could not note them.
        status if !status.is_client_error() && error.code() != "QUEUE_FULL" => return,
        StatusCode::NOT_FOUND => "unknown".to_owned(),
        status => format!("{connector} {} {}", status.as_u16(), head(error.cause().unwrap_or_default(), 48)),
    };
    let reason = error.cause().map_or_else(|| error.to_string(), str::to_owned);
    let params = params!(
        connector = connector,
        kind = kind,
        status = error.status().as_u16(),
        reason = head(&reason, 300),
        now = cx.now(),
        stale = cx.now() - GUARD,
    );
    let slot = format!(
        "SELECT coalesce(
             (SELECT count(*) FROM refusals HAVING count(*) < {SLOTS}),
             (SELECT slot FROM refusals WHERE at <= :stale ORDER BY at LIMIT 1)
         ) AS free WHERE NOT EXISTS (SELECT 1 FROM refusals WHERE kind = :kind AND at > :stale)"
    );
    let write = format!(
        "INSERT OR REPLACE INTO refusals SELECT free, :now, :connector, :kind, :status, :reason FROM ({slot}) WHERE free IS NOT NULL"
    );
    // A flood then costs reads, and never waits for the writer.
    let noted = async {
        if cx.store().read(params.bind(&slot)).await?.value::<u32>()?.is_some() {
            let [] = cx.store().write(vec![params.bind(&write)]).await?;
        }
        Ok::<_, StoreError>(())
    };
    if let Err(error) = noted.await {
        tracing::warn!(%error, "a refusal is not noted");
    }
}

/// Newest first.
pub async fn list(cx: &Context) -> Result<Vec<Refusal>, StoreError> {
    cx.store().read("SELECT * FROM refusals ORDER BY at DESC").await?.all()
}
