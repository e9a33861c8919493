//! One attempt: send, record, and decide what comes next.

use std::time::Duration;

use hookwake_core::ports::{HttpAnswer, HttpCall, HttpError, StoreError};
use hookwake_core::text::head;
use hookwake_core::{Context, Timestamp, limits, params};
use http::header::RETRY_AFTER;

use crate::{Delivery, IS_OPEN, Kind, Letter, NEXT_DUE, State, Unwritten, subscription};

const KEPT_OF_AN_ANSWER: usize = limits::KIB;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);

enum Outcome {
    Answered(HttpAnswer),
    Unanswered(HttpError),
    Unsendable(String),
}

/// If the store fails, the attempt's lease runs out and it is made again.
pub async fn attempt(cx: &Context, delivery: &Delivery, letter: Result<Letter, Unwritten>) {
    let recorded = match letter {
        Ok(letter) => record(cx, delivery, send(cx, delivery, letter).await).await,
        Err(Unwritten::Impossible(reason)) => record(cx, delivery, Outcome::Unsendable(reason)).await,
        Err(Unwritten::Store(error)) => Err(error),
    };
    if let Err(error) = recorded {
        tracing::error!(delivery = %delivery.id, %error, "an attempt is lost");
    }
}

async fn send(cx: &Context, delivery: &Delivery, letter: Letter) -> Outcome {
    let contract = delivery.kind.contract();
    let headers = (contract.headers)(delivery, &letter, cx.now());
    let mut call = HttpCall::post_json(letter.to, letter.body, contract.patience, KEPT_OF_AN_ANSWER);
    for (name, value) in headers {
        value.try_into().ok().map(|value| call.headers.insert(name, value));
    }
    match cx.http().send(call).await {
        Ok(answer) => Outcome::Answered(answer),
        Err(error @ HttpError::NotPublic) => Outcome::Unsendable(error.to_string()),
        Err(error) => Outcome::Unanswered(error),
    }
}

/// The state that an outcome leads to, and when a pending one is due.
fn verdict(delivery: &Delivery, outcome: &Outcome, now: Timestamp) -> (State, Option<Timestamp>) {
    let contract = delivery.kind.contract();
    let asked_for = match outcome {
        Outcome::Answered(answer) if answer.status.is_success() => return (State::Delivered, None),
        Outcome::Answered(answer) if (contract.is_final)(answer.status) => return (State::Dead, None),
        Outcome::Unsendable(_) => return (State::Dead, None),
        Outcome::Answered(answer) => retry_after(answer, now).filter(|_| contract.obeys_retry_after),
        Outcome::Unanswered(_) => None,
    };
    match contract.waits.get(delivery.failures) {
        Some(seconds) => (State::Pending, asked_for.max(Some(now + Duration::from_secs(*seconds)))),
        None => (State::Dead, None),
    }
}

fn retry_after(answer: &HttpAnswer, now: Timestamp) -> Option<Timestamp> {
    let given = answer.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let at = given
        .parse()
        .ok()
        .map(|seconds| now + Duration::from_secs(seconds))
        .or_else(|| Timestamp::parse_http_date(given));
    at.map(|at| at.min(now + LONGEST_RETRY_AFTER))
}

async fn record(cx: &Context, delivery: &Delivery, outcome: Outcome) -> Result<(), StoreError> {
    let now = cx.now();
    let (state, due_at) = verdict(delivery, &outcome, now);
    let (status, answer, error) = match outcome {
        Outcome::Answered(answer) => {
            (Some(answer.status.as_u16()), Some(String::from_utf8_lossy(&answer.body).replace('\0', "")), None)
        }
        Outcome::Unanswered(error) => (None, None, Some(error.to_string())),
        Outcome::Unsendable(reason) => (None, None, Some(reason)),
    };
    let params = params!(
        key = delivery.key,
        attempt = delivery.attempt,
        endpoint = delivery.endpoint,
        state = state,
        due_at = due_at,
        status = status,
        answer = answer,
        error = error.as_deref().map(|error| head(error, KEPT_OF_AN_ANSWER)),
        now = now,
    );
    let is_current = "key = :key AND attempt = :attempt AND state IN ('sending', 'parked')";
    let while_current = format!("EXISTS (SELECT 1 FROM deliveries WHERE {is_current})");
    let mut batch = vec![
        params.bind(
            "UPDATE delivery_attempts SET status = :status, answer = :answer, error = :error
             WHERE delivery = :key AND number = :attempt",
        ),
        params.bind(&format!(
            "UPDATE deliveries SET state = 'pending', due_at = 0 WHERE {while_current} AND key = (
                 SELECT min(key) FROM deliveries INDEXED BY deliveries_open
                 WHERE {IS_OPEN} AND state = 'parked' AND endpoint = :endpoint AND key != :key
             )"
        )),
    ];
    if delivery.kind == Kind::Swarm && state != State::Pending {
        batch.push(subscription::count(state, &params, &while_current));
    }
    batch.push(params.bind(&format!(
        "UPDATE deliveries SET state = :state, due_at = :due_at, failures = failures + (:state != 'delivered')
         WHERE {is_current}"
    )));
    batch.push(NEXT_DUE.into());
    let [next] = cx.store().write(batch).await?;

    let (id, attempt) = (&delivery.id, delivery.attempt);
    match state {
        State::Delivered => tracing::info!(delivery = %id, attempt, status, "delivered"),
        State::Dead => tracing::error!(delivery = %id, attempt, status, error, "delivery given up"),
        _ => tracing::warn!(delivery = %id, attempt, status, error, "delivery failed, and will be tried again"),
    }
    next.value()?.inspect(|next| cx.bell().tick_at(*next));
    Ok(())
}
