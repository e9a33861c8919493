//! One attempt at a signed POST.

use std::time::Duration;

use hookwake_core::ports::{HttpAnswer, HttpCall, HttpError};
use hookwake_core::{Context, Timestamp};
use http::header::RETRY_AFTER;

use crate::outcome::{KEPT_OF_AN_ANSWER, Next, Outcome, conclude};
use crate::{Delivery, OutgoingRequest, RequestError};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// If the outcome cannot be stored, the attempt's lease runs out and it counts as lost.
pub async fn attempt(
    cx: &Context,
    delivery: &Delivery,
    letter: impl Future<Output = Result<OutgoingRequest, RequestError>>,
) {
    let outcome = match delivery.lost_outcome() {
        Some(lost) => lost,
        None => match letter.await {
            Ok(letter) => send(cx, delivery, letter).await,
            Err(RequestError::Impossible(reason)) => Outcome::failed(Next::GiveUp, reason),
            Err(RequestError::Store(error)) => delivery.own_fault(error, cx.now()),
        },
    };
    if let Err(error) = conclude(cx, delivery, outcome, |_| Vec::new()).await {
        tracing::error!(delivery = %delivery.id, %error, "an attempt is lost");
    }
}

async fn send(cx: &Context, delivery: &Delivery, letter: OutgoingRequest) -> Outcome {
    let contract = delivery.kind.contract();
    let headers = (contract.headers)(delivery, &letter, cx.now());
    let mut call = HttpCall::post_json(letter.to, letter.body, contract.patience, KEPT_OF_AN_ANSWER);
    for (name, value) in headers {
        value.try_into().ok().map(|value| call.headers.insert(name, value));
    }
    let answer = match cx.http().send(call).await {
        Ok(answer) => answer,
        Err(error @ HttpError::NotPublic) => return Outcome::failed(Next::GiveUp, error),
        Err(error) => return Outcome::failed(Next::Retry { not_before: None }, error),
    };
    let next = match answer.status {
        status if status.is_success() => Next::Done { pause: Duration::ZERO },
        status if (contract.is_final)(status) => Next::GiveUp,
        _ => Next::Retry { not_before: retry_after(&answer, cx.now()).filter(|_| contract.obeys_retry_after) },
    };
    let said = String::from_utf8_lossy(&answer.body).replace('\0', "");
    Outcome { status: Some(answer.status.as_u16()), answer: Some(said), ..Outcome::of(next) }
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
