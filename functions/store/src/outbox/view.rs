//! Deliveries as an operator sees them.

use crate::HasStore;
use crate::params;
use hookwake_core::ids::{DeliveryId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::schedule::TRY_EARLY;
use super::{IS_OPEN, Kind};

const SELECT: &str = "
    SELECT id, kind, message, endpoint, state, attempt, CASE state WHEN 'pending' THEN nullif(due_at, 0) END AS due_at, (
        SELECT coalesce('status ' || status, error, answer) FROM delivery_attempts
        WHERE delivery = key AND coalesce(status, error, answer) IS NOT NULL ORDER BY number DESC LIMIT 1
    ) AS last_outcome
    FROM deliveries";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = DeliveryState)]
pub enum State {
    /// Until its run ends.
    Held,
    Pending,
    /// Behind other attempts at its endpoint, its origin or its chat connector.
    Parked,
    /// Until a runner's bridge collects it.
    Offered,
    Sending,
    Delivered,
    Dead,
}

impl State {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Delivered | Self::Dead)
    }
}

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
    /// How many have been made.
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

/// With no status, error or answer, it is under way, or no bridge collected it.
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
    /// Its first KiB.
    pub answer: Option<String>,
}

/// Of AMC's pushes.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Backlog {
    pending: u32,
    dead: u32,
}

/// Newest first.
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
    let [summary, attempts] =
        cx.store().read_together([params.bind(&format!("{SELECT} WHERE id = :id")), params.bind(attempts)]).await?;
    let summary = summary
        .first()?
        .ok_or_else(|| ApiError::not_found("DELIVERY_NOT_FOUND", format!("there is no delivery {id}")))?;
    Ok(Detail { summary, attempts: attempts.all()? })
}

/// All that is owed for a message, each with its last attempts.
pub async fn of_message(cx: &Context, message: &MessageId) -> Result<Vec<Detail>, StoreError> {
    let params = params!(first = format!("dlv_{}_", message.ulid()), last = format!("dlv_{}~", message.ulid()));
    let chosen = "SELECT key FROM deliveries WHERE id BETWEEN :first AND :last AND kind != 'typing' LIMIT 50";
    let attempts = format!(
        "SELECT id AS \"of\", delivery_attempts.* FROM deliveries JOIN delivery_attempts ON delivery = key
         WHERE key IN ({chosen}) AND number > attempt - 20 ORDER BY key, number"
    );
    let all = format!("{SELECT} WHERE key IN ({chosen}) ORDER BY key");
    let [all, attempts] = cx.store().read_together([params.bind(&all), params.bind(&attempts)]).await?;
    let mut attempts: Vec<Attempt> = attempts.all()?;
    let detail = |summary: Summary| Detail {
        attempts: attempts.extract_if(.., |attempt| attempt.of.as_ref() == Some(&summary.id)).collect(),
        summary,
    };
    Ok(all.all()?.into_iter().map(detail).collect())
}

/// Makes the next attempt now, under the same id. A dead one starts its schedule again, and any other keeps its own.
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
    let [] = cx.store().write(vec![again]).await?;
    cx.bell().tick_at(cx.now());
    get(cx, id).await
}

pub async fn backlog(cx: &Context) -> Result<Option<Backlog>, StoreError> {
    let counts = format!(
        "SELECT count(*) FILTER (WHERE state != 'dead') AS pending, count(*) FILTER (WHERE state = 'dead') AS dead
         FROM deliveries INDEXED BY deliveries_open
         WHERE {IS_OPEN} AND state IN ('pending', 'parked', 'sending', 'dead') AND endpoint = 'amc'"
    );
    cx.store().read(counts.as_str()).await?.first()
}
