//! Deliveries as an operator sees them.

use hookwake_core::ids::{DeliveryId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{ApiError, Context, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::schedule::TRY_EARLY;
use super::{IS_OPEN, Kind, State};
use crate::{HasStore, keys, params};

const SELECT: &str = "
    SELECT id, kind, message, endpoint, state, attempt, CASE state WHEN 'pending' THEN nullif(due_at, 0) END AS due_at, (
        SELECT coalesce('status ' || status, error, answer) FROM delivery_attempts
        WHERE delivery = key AND coalesce(status, error, answer) IS NOT NULL ORDER BY number DESC LIMIT 1
    ) AS last_outcome
    FROM deliveries";

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(as = Delivery, rename_all = "camelCase")]
pub struct Summary {
    pub id: DeliveryId,
    pub kind: Kind,
    message: MessageId,
    /// A callback's origin and connector, `amc`, a subscriber, or a chat's channel and connector.
    pub endpoint: String,
    pub state: State,
    /// How many attempts have been made.
    pub attempt: u32,
    #[serde(serialize_with = "Timestamp::optional_rfc3339")]
    pub due_at: Option<Timestamp>,
    pub last_outcome: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DeliveryDetail)]
pub struct Detail {
    #[serde(flatten)]
    pub summary: Summary,
    pub attempts: Vec<Attempt>,
}

/// An attempt with no status, error or answer is under way, or was an offer that no bridge collected.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(rename_all = "camelCase")]
pub struct Attempt {
    #[serde(default, skip_serializing)]
    of: Option<DeliveryId>,
    pub number: u32,
    #[serde(serialize_with = "Timestamp::rfc3339")]
    pub started_at: Timestamp,
    pub status: Option<u16>,
    pub error: Option<String>,
    /// The first KiB of the endpoint's answer.
    pub answer: Option<String>,
}

/// Counts the deliveries to the push URL.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Backlog {
    pending: u32,
    dead: u32,
}

/// Lists deliveries, newest first.
pub async fn list(
    cx: &Context,
    state: Option<State>,
    before: Option<DeliveryId>,
    limit: u32,
) -> Result<Vec<Summary>, StoreError> {
    let of_state = match state {
        None => "1".to_owned(),
        Some(State::Delivered) => "state = :state".to_owned(),
        Some(_) => {
            format!("key IN (SELECT key FROM deliveries INDEXED BY deliveries_open WHERE {IS_OPEN} AND state = :state)")
        }
    };
    let older = if before.is_some() { "AND key < (SELECT key FROM deliveries WHERE id = :before)" } else { "" };
    let page = format!("{SELECT} WHERE {of_state} {older} ORDER BY key DESC LIMIT :limit");
    cx.store().read(params!(state = state, before = before, limit = limit).bind(&page)).await?.all()
}

pub async fn get(cx: &Context, id: &DeliveryId) -> Result<Detail, ApiError> {
    let params = params!(id = id);
    let attempts =
        "SELECT * FROM delivery_attempts WHERE delivery = (SELECT key FROM deliveries WHERE id = :id) ORDER BY number";
    let mut batch = cx.store().batch();
    let summary = batch.query(params.bind(&format!("{SELECT} WHERE id = :id")), Rows::first);
    let attempts = batch.query(params.bind(attempts), Rows::all);
    let mut results = batch.read().await?;
    let summary = results
        .take(summary)?
        .ok_or_else(|| ApiError::not_found("DELIVERY_NOT_FOUND", format!("there is no delivery {id}")))?;
    Ok(Detail { summary, attempts: results.take(attempts)? })
}

/// The deliveries of a message, each with its last attempts.
pub async fn of_message(cx: &Context, message: &MessageId) -> Result<Vec<Detail>, StoreError> {
    let params = params!(message = message);
    let is_its_own = keys::is_delivery_of("id", ":message");
    let chosen = format!("SELECT key FROM deliveries WHERE {is_its_own} AND kind != 'typing' LIMIT 50");
    let attempts = format!(
        "SELECT id AS \"of\", delivery_attempts.* FROM deliveries JOIN delivery_attempts ON delivery = key
         WHERE key IN ({chosen}) AND number > attempt - 20 ORDER BY key, number"
    );
    let mut batch = cx.store().batch();
    let summaries = batch.query(params.bind(&format!("{SELECT} WHERE key IN ({chosen}) ORDER BY key")), Rows::all);
    let attempts = batch.query(params.bind(&attempts), Rows::all::<Attempt>);
    let mut results = batch.read().await?;
    let mut attempts = results.take(attempts)?;
    let detail = |summary: Summary| Detail {
        attempts: attempts.extract_if(.., |attempt| attempt.of.as_ref() == Some(&summary.id)).collect(),
        summary,
    };
    Ok(results.take(summaries)?.into_iter().map(detail).collect())
}

/// Makes the next attempt now, under the same id. Only a dead delivery starts its schedule again.
///
/// With `after_attempt`, it is refused if a later attempt has begun.
pub async fn retry(cx: &Context, id: &DeliveryId, after_attempt: Option<u32>) -> Result<Detail, ApiError> {
    let Summary { state, attempt, .. } = get(cx, id).await?.summary;
    if after_attempt.is_some_and(|seen| seen != attempt) {
        return Err(ApiError::conflict("NOT_RETRYABLE", format!("{id} has had another attempt meanwhile")));
    }
    if !matches!(state, State::Dead | State::Pending) {
        return Err(ApiError::conflict(
            "NOT_RETRYABLE",
            format!("{id} is neither dead nor waiting for its next attempt"),
        ));
    }
    if id.as_str().ends_with("_send") && state == State::Dead {
        return Err(ApiError::conflict("NOT_RETRYABLE", format!("the sender of {id} was told that it failed")));
    }
    let (from, change) = match state {
        State::Dead => ("dead", "state = 'pending', due_at = :now, failures = 0, waited_ms = 0"),
        _ => ("pending", TRY_EARLY),
    };
    let again = params!(id = id, attempt = attempt, now = cx.now())
        .bind(&format!("UPDATE deliveries SET {change} WHERE id = :id AND attempt = :attempt AND state = '{from}'"));
    let mut batch = cx.store().batch();
    batch.push(again);
    batch.tick_at(cx.now());
    batch.commit().await?;
    get(cx, id).await
}

pub async fn backlog(cx: &Context) -> Result<Option<Backlog>, StoreError> {
    let counts = format!(
        "SELECT count(*) FILTER (WHERE state != 'dead') AS pending, count(*) FILTER (WHERE state = 'dead') AS dead
         FROM deliveries INDEXED BY deliveries_open
         WHERE {IS_OPEN} AND state IN ('pending', 'parked', 'sending', 'dead') AND endpoint = 'amc'"
    );
    cx.store().read(counts).await?.first()
}
