//! Recording how an attempt went, and deciding what comes next.

use std::fmt::Display;
use std::time::Duration;

use hookwake_core::ports::StoreError;
use hookwake_core::sql::{Params, Statement};
use hookwake_core::text::head;
use hookwake_core::{Context, Timestamp, limits, params};

use crate::{Delivery, IS_OPEN, Kind, NEXT_DUE, State, offer, subscription};

pub(crate) const KEPT_OF_AN_ANSWER: usize = limits::KIB;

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
    /// SQL that is true unless a later attempt has begun, and its parameters.
    pub fn fence(&self) -> (&'static str, Params) {
        (
            "EXISTS (SELECT 1 FROM deliveries WHERE key = :key AND attempt = :attempt)",
            params!(key = self.key, attempt = self.attempt),
        )
    }

    /// When it is too late to begin.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.expires_at.filter(|_| self.progress == 0)
    }

    /// The state that follows, and when it is due.
    fn after(&self, next: Next, now: Timestamp) -> (State, Option<Timestamp>) {
        let due = match next {
            Next::Done { .. } => return (State::Delivered, None),
            Next::NextPart { pause } => return (State::Pending, Some(now + pause)),
            Next::Offer => return (State::Offered, self.deadline().into_iter().chain([now + offer::LASTS]).min()),
            Next::Wait { until } => Some(until),
            Next::Retry { not_before } => {
                let wait = self.kind.contract().waits.get(self.failures);
                wait.and_then(|seconds| not_before.max(Some(now + Duration::from_secs(*seconds))))
            }
            Next::GiveUp => None,
        };
        match due.filter(|due| self.deadline().is_none_or(|deadline| *due < deadline)) {
            Some(due) => (State::Pending, Some(due)),
            None => (State::Dead, None),
        }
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
    let (state, due_at) = delivery.after(next, now);
    let (is_out, failures) = match next {
        Next::Done { .. } => (true, delivery.failures),
        Next::NextPart { .. } => (true, 0),
        Next::Offer | Next::Wait { .. } => (false, delivery.failures),
        Next::Retry { .. } | Next::GiveUp => (false, delivery.failures + 1),
    };
    let params = params!(
        key = delivery.key,
        attempt = delivery.attempt,
        endpoint = delivery.endpoint,
        state = state,
        due_at = due_at,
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
    let is_current = "key = :key AND attempt = :attempt AND state IN ('sending', 'parked')";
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
    batch.push(params.bind(&format!(
        "UPDATE deliveries SET state = :state, due_at = :due_at, failures = :failures, progress = progress + :is_out,
                               fault = coalesce(:fault, fault)
         WHERE {is_current}"
    )));
    batch.extend(also(state));
    batch.push(NEXT_DUE.into());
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

/// Lets the oldest go that is parked at `:endpoint`, besides `:key`, at `:next_at`.
pub(crate) fn unpark_next(params: &Params, guard: &str) -> Statement {
    params.bind(&format!(
        "UPDATE deliveries SET state = 'pending', due_at = :next_at WHERE {guard} AND key = (
             SELECT min(key) FROM deliveries INDEXED BY deliveries_open
             WHERE {IS_OPEN} AND state = 'parked' AND endpoint = :endpoint AND key != :key
         )"
    ))
}
