//! Recording how an attempt went, and deciding what comes next.

use std::fmt::Display;
use std::time::Duration;

use crate::HasStore;
use crate::params;
use crate::sql::Params;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::text::head;
use hookwake_core::{Context, Timestamp, limits};

use super::claim::next_claim;
use super::{Delivery, IS_OPEN, Kind, State, schedule, subscription};

pub const KEPT_OF_AN_ANSWER: usize = limits::KIB;
/// Between the attempts of a delivery whose secret does not open.
const MAX_WAIT_FOR_KEY: Duration = Duration::from_mins(15);
/// About 30 days of those. A key that is still not back is lost.
const MAX_ATTEMPTS_FOR_KEY: u32 = 30 * 24 * 4;

#[derive(Clone, Copy)]
pub enum Next {
    /// `pause` is for the next delivery at its endpoint.
    Done {
        pause: Duration,
    },
    NextPart {
        pause: Duration,
    },
    /// Its bridge is to collect it.
    Offer,
    /// This is no failure, and uses nothing of its schedule.
    Wait {
        until: Timestamp,
    },
    Retry {
        not_before: Option<Timestamp>,
    },
    GiveUp,
}

pub struct Outcome {
    pub next: Next,
    pub status: Option<u16>,
    pub answer: Option<String>,
    pub error: Option<String>,
    /// The kind of the error, for whoever waits for the delivery.
    pub fault: Option<serde_json::Value>,
}

impl Outcome {
    pub fn of(next: Next) -> Self {
        Self { next, status: None, answer: None, error: None, fault: None }
    }

    pub fn failed(next: Next, error: impl Display) -> Self {
        Self { error: Some(error.to_string()), ..Self::of(next) }
    }
}

impl Delivery {
    /// A fault of our own counts like any other, or a delivery that meets it each time would never end.
    /// A wrong vault key does not: the delivery first waits for the right one.
    pub fn own_fault(&self, error: StoreError, now: Timestamp) -> Outcome {
        let next = match error {
            StoreError::VaultKey(_) if self.attempt < MAX_ATTEMPTS_FOR_KEY => {
                let wait = Duration::from_secs(2_u64.saturating_pow(self.attempt)).min(MAX_WAIT_FOR_KEY);
                Next::Wait { until: now + wait }
            }
            _ => Next::Retry { not_before: None },
        };
        Outcome::failed(next, error)
    }

    /// The outcome to record in place of an attempt, if it was claimed only because its last one was lost.
    pub fn lost_outcome(&self) -> Option<Outcome> {
        let cause = "the attempt was cut short before its outcome was stored";
        self.lost_attempt_at.map(|_| Outcome::failed(Next::Retry { not_before: None }, cause))
    }

    /// SQL that is true unless a later attempt has begun, and its parameters.
    pub fn fence(&self) -> (&'static str, Params) {
        (
            "EXISTS (SELECT 1 FROM deliveries WHERE key = :key AND attempt = :attempt)",
            params!(key = self.key, attempt = self.attempt),
        )
    }
}

/// `also` gives statements for the end of the same batch, by the state that follows. Returns that state.
pub async fn conclude(
    cx: &Context,
    delivery: &Delivery,
    outcome: Outcome,
    also: impl FnOnce(State) -> Vec<Statement>,
) -> Result<State, StoreError> {
    let now = cx.now();
    let Outcome { next, status, answer, error, fault } = outcome;
    let (step, failures) = delivery.after(next, now);
    let (state, is_out) = (step.state(), matches!(next, Next::Done { .. } | Next::NextPart { .. }));
    let params = params!(
        key = delivery.key,
        attempt = delivery.attempt,
        claim = delivery.claim_id,
        endpoint = delivery.endpoint,
        share = delivery.share,
        state = state,
        due_at = step.due_at(),
        failures = failures,
        is_out = is_out,
        fault = fault,
        status = status,
        answer = answer,
        error = error.as_deref().map(|error| head(error, KEPT_OF_AN_ANSWER)),
        // The oldest comes first, ahead of any that fell due meanwhile.
        next_at = if let Next::Done { pause } = next
            && !pause.is_zero()
        {
            (now + pause).millis()
        } else {
            0
        },
        now = now,
    );
    let is_current = "key = :key AND attempt = :attempt AND claim_id = :claim AND state = 'sending'";
    let while_current = format!("EXISTS (SELECT 1 FROM deliveries WHERE {is_current})");
    let mut batch = vec![params.bind(
        "UPDATE delivery_attempts SET status = :status, answer = :answer, error = :error
         WHERE delivery = :key AND number = :attempt",
    )];
    if state.is_final() || delivery.kind != Kind::Chat {
        batch.push(unpark_next(&params, &while_current));
    }
    if delivery.kind == Kind::Swarm && state.is_final() {
        batch.push(subscription::count(state, &params, &while_current));
    }
    if delivery.kind == Kind::Chat && is_out && delivery.failures > 0 {
        batch.push(params.bind(&schedule::resume_posts(&while_current)));
    }
    batch.push(params.bind(&format!(
        "UPDATE deliveries SET state = :state, failures = :failures, progress = progress + :is_out,
                               fault = coalesce(:fault, fault), {}
         WHERE {is_current}",
        step.assignments()
    )));
    batch.extend(also(state));
    batch.push(next_claim());
    let [next] = cx.store().write(batch).await?;

    let (id, attempt) = (&delivery.id, delivery.attempt);
    match state {
        State::Delivered => tracing::info!(delivery = %id, attempt, status, "delivered"),
        State::Dead => tracing::error!(delivery = %id, attempt, status, error, "delivery given up"),
        _ if is_out || state == State::Offered => {}
        _ => tracing::warn!(delivery = %id, attempt, status, error, "delivery failed, and will be tried again"),
    }
    next.value()?.inspect(|next| cx.bell().tick_at(*next));
    Ok(state)
}

/// Lets the oldest go that `:endpoint` holds back, besides `:key`, at `:next_at`.
pub fn unpark_next(params: &Params, guard: &str) -> Statement {
    params.bind(&format!(
        "UPDATE deliveries SET state = 'pending', due_at = :next_at WHERE {guard} AND key = (
             SELECT min(key) FROM deliveries INDEXED BY deliveries_open
             WHERE {IS_OPEN} AND state = 'parked' AND NOT needs_slot AND endpoint = :endpoint AND key != :key
         )"
    ))
}
