//! ahpd's webhook connector: one call, from its bytes to its answer.

mod bot;
mod callback;
mod config;

use std::time::Duration;

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hookwake_core::ids::{AgentName, ConnectorId, MessageId, Owner};
use hookwake_core::prompt::Prompt;
use hookwake_core::template::{Occasion, Template};
use hookwake_core::{ApiError, Context};
use hookwake_senders::{Call, Handshake, Sender};
use serde_json::{Value, json};

use bot::{BotCall, Reply};
use callback::Prefix;
pub use callback::callback_letter;

use crate::accept::{self, Arrival, Stored};
use crate::automation::Automation;
use crate::connector::{Adapter, Policy, SecretPair};
use crate::filter::Filter;
use crate::intake::{Intake, check_method, shake_hands};
use crate::plan::{Plan, channel_for};

pub(crate) struct Webhook {
    id: ConnectorId,
    owner: Owner,
    sender: Box<dyn Sender>,
    secrets: SecretPair,
    /// The sender signs its body before it compresses it.
    signs_inflated: bool,
    filter: Filter,
    thread: Option<Template>,
    target: Target,
    policy: Policy,
    dedupe_window: Duration,
    max_body_bytes: usize,
}

enum Target {
    Bot {
        agent: AgentName,
        reply: Reply,
        callback_prefix: Option<Prefix>,
    },
    Automation(Automation),
    /// The automations that have a trigger on this connector.
    Trigger(Vec<Automation>),
}

/// A call that has been dealt with, except for any wait for its run.
enum Receipt {
    Final(Response),
    Turn { call: BotCall, message: MessageId, reply: Reply, repeat: Repeat },
}

/// What a later try of the same call gets.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    /// It is called a duplicate, unless this one has failed.
    Redelivery,
    /// It gets this run's answer. The flag says whether this call is such a try.
    Idempotent { is_retry: bool },
}

impl Webhook {
    pub(crate) fn warning(&self) -> Option<&'static str> {
        self.sender.secret_problem(self.secrets.current())
    }

    pub(crate) async fn receive(&self, cx: &Context, request: Request) -> Result<Response, ApiError> {
        // The body is out of memory by the time that the wait begins.
        let mut response = match self.take(cx, request).await? {
            Receipt::Final(response) => response,
            Receipt::Turn { call, message, reply, repeat } => {
                let mut answer = call.answer(cx, message.clone(), reply).await;
                answer.duplicate = repeat == Repeat::Idempotent { is_retry: true };
                if answer.is_failure() && repeat == Repeat::Redelivery {
                    accept::forget_delivery(cx, &message).await?;
                }
                answer.respond(cx)
            }
        };
        if response.status() == StatusCode::ACCEPTED {
            *response.status_mut() = self.sender.accepted_status();
        }
        Ok(response)
    }

    async fn take(&self, cx: &Context, request: Request) -> Result<Receipt, ApiError> {
        let (request, stream) = request.into_parts();
        check_method(&request, self.sender.takes_get())?;
        let (mut intake, mut bytes) = Intake::read(cx, &request, stream, self.max_body_bytes).await?;
        if self.signs_inflated {
            bytes = intake.inflate(bytes).await?;
        }
        let call = Call::new(&self.id, &request, bytes, cx.now())?;
        if let Some(handshake) = self.sender.unproved_handshake(&call, self.secrets.current()) {
            return shake_hands(&self.id, handshake).map(Receipt::Final);
        }
        let (event, body) = intake.parse(self.secrets.prove(call, &*self.sender)?.into_parts()).await?;

        let delivery = self.sender.delivery_id(&event).filter(|id| !id.is_empty());
        let key = event.head().headers.get("idempotency-key").filter(|key| delivery.is_none() && !key.is_empty());
        let key = key.map(|key| format!("idempotency-key:{key}"));
        let has_key = key.is_some();
        let arrival = Arrival::new(cx, event, body).deduplicated(delivery.or(key), self.dedupe_window);
        let thread = self.thread_of(&arrival);
        let arrival = if has_key { arrival.fingerprinted(thread.as_deref()) } else { arrival };
        let (plan, call) = match self.sender.handshake(&arrival.event) {
            Some(Handshake::Skip(reason)) => (arrival.skipping(reason.to_owned()), None),
            Some(handshake) => return shake_hands(&self.id, handshake).map(Receipt::Final),
            None => self.plan_in(&arrival, thread)?,
        };
        // A skipped call gets a 2xx, or its sender would send it again.
        let if_new = match &self.target {
            _ if plan.skipped.is_some() => json!({ "skipped": true }),
            Target::Automation(automation) => {
                json!({ "connector": self.id, "endpoint": self.id, "automation": automation.id })
            }
            _ => json!({ "connector": self.id, "endpoint": self.id }),
        };
        let stored = checked(arrival.accept(cx, plan).await?, has_key)?;
        let (Some(call), Target::Bot { reply, .. }) = (call, &self.target) else { return Ok(receipt(&stored, if_new)) };
        let (message, is_retry) = match stored {
            Stored::New(message) => (message, false),
            Stored::Duplicate(holder) if has_key => (holder.id, true),
            stored => return Ok(receipt(&stored, if_new)),
        };
        let repeat = if has_key { Repeat::Idempotent { is_retry } } else { Repeat::Redelivery };
        Ok(Receipt::Turn { call, message, reply: *reply, repeat })
    }

    pub(crate) fn plan(&self, arrival: &Arrival) -> Result<Plan, ApiError> {
        self.plan_in(arrival, self.thread_of(arrival)).map(|(plan, _)| plan)
    }

    /// Whether each call has to name its thread.
    pub(crate) fn needs_thread(&self) -> bool {
        matches!(self.target, Target::Bot { .. }) && self.thread.is_none()
    }

    fn plan_in(&self, arrival: &Arrival, thread: Option<String>) -> Result<(Plan, Option<BotCall>), ApiError> {
        if let Some(reason) = self.filter.mismatch(&arrival.event) {
            return Ok((arrival.skipping(reason), None));
        }
        let runs = match &self.target {
            Target::Bot { agent, callback_prefix, .. } => {
                let (call, plan) = BotCall::read(&arrival.event, thread, agent, callback_prefix.as_ref())?;
                return Ok((plan.under(&self.policy), Some(call)));
            }
            Target::Automation(automation) => match automation.run_for(&self.id, &self.owner) {
                Ok(run) => vec![run],
                Err(reason) => return Ok((arrival.skipping(reason), None)),
            },
            Target::Trigger(automations) => Automation::fire(automations, &self.id, &self.owner, &arrival.event),
        };
        let channel = match thread {
            Some(thread) => channel_for(Adapter::Webhook, &self.id, &thread)?,
            // Calls that each had a channel of their own would never merge.
            None if self.policy.merges() => channel_for(Adapter::Webhook, &self.id, self.id.as_str())?,
            None => arrival.lone_channel(),
        };
        Ok((Plan::new(channel, runs).under(&self.policy), None))
    }

    /// A call that has none of the template's fields belongs to no conversation.
    fn thread_of(&self, arrival: &Arrival) -> Option<String> {
        let template = self.thread.as_ref()?;
        let mut thread = Prompt::default();
        template.render(
            &mut thread,
            &arrival.event,
            &Occasion { received_at: arrival.received_at, trigger_title: "", count: 1 },
        );
        let thread = thread.plain_text();
        (template.with_empty_fields().as_ref() != Some(&thread)).then_some(thread)
    }
}

/// To call another call a duplicate would lose it without a word.
fn checked(stored: Stored, has_key: bool) -> Result<Stored, ApiError> {
    match stored {
        Stored::Duplicate(holder) if has_key && !holder.is_same_call => Err(ApiError::key_reused()),
        stored => Ok(stored),
    }
}

fn receipt(stored: &Stored, if_new: Value) -> Receipt {
    let body = if matches!(stored, Stored::New(_)) { if_new } else { json!({ "duplicate": true }) };
    Receipt::Final((StatusCode::ACCEPTED, Json(body)).into_response())
}
