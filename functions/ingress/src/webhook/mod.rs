//! A call to a webhook connector, from its bytes to its answer. The wire format is ahpd's (`docs/compatibility.md`).

mod bot;

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hookwake_connectors::Adapter;
use hookwake_connectors::adapters::webhook::{Reply, Target, WebhookConnector};
use hookwake_connectors::automation;
use hookwake_core::ids::MessageId;
use hookwake_core::prompt::Prompt;
use hookwake_core::template::Occasion;
use hookwake_core::{ApiError, Context};
use hookwake_senders::{Call, Handshake};
use hookwake_store::messages::dedupe::{self, DEDUPE_WINDOW};
use serde_json::{Value, json};

use bot::BotCall;

use crate::accept::{Arrival, Stored};
use crate::intake::{Intake, answer_handshake, check_method};
use crate::plan::{Plan, channel_for};

/// A call that has been dealt with, except for any wait for its run.
enum Receipt {
    Final(Response),
    Turn { call: BotCall, message: MessageId, reply: Reply, repeat: Repeat },
}

/// What a later try of the same call gets.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    /// The later try is answered as a duplicate, unless this call's run has failed.
    Redelivery,
    /// The later try gets the answer of the first one's run. `is_retry` says whether this call is such a try.
    Idempotent { is_retry: bool },
}

pub(crate) async fn receive(webhook: &WebhookConnector, cx: &Context, request: Request) -> Result<Response, ApiError> {
    // `store_call` frees the body, so that waiting for an answer holds no memory.
    let mut response = match store_call(webhook, cx, request).await? {
        Receipt::Final(response) => response,
        Receipt::Turn { call, message, reply, repeat } => {
            let mut answer = call.answer(cx, message.clone(), reply).await;
            answer.duplicate = repeat == Repeat::Idempotent { is_retry: true };
            if answer.status == hookwake_delivery::Status::Error && repeat == Repeat::Redelivery {
                dedupe::forget_delivery(cx, &message).await?;
            }
            crate::answer::respond(cx, answer)
        }
    };
    if response.status() == StatusCode::ACCEPTED {
        *response.status_mut() = webhook.sender.accepted_status();
    }
    Ok(response)
}

async fn store_call(webhook: &WebhookConnector, cx: &Context, request: Request) -> Result<Receipt, ApiError> {
    let (request, stream) = request.into_parts();
    check_method(&request, webhook.sender.takes_get())?;
    let (mut intake, mut bytes) = Intake::read(cx, &request, stream, webhook.max_body_bytes).await?;
    if webhook.signs_inflated {
        bytes = intake.inflate(bytes).await?;
    }
    let call = Call::new(&webhook.id, &request, bytes, cx.now())?;
    if let Some(handshake) = webhook.sender.unproved_handshake(&call, webhook.secrets.current()) {
        return answer_handshake(&webhook.id, handshake).map(Receipt::Final);
    }
    let (event, body) = intake.parse(webhook.secrets.prove(call, &*webhook.sender)?.into_parts()).await?;

    let delivery = webhook.sender.delivery_id(&event).filter(|id| !id.is_empty());
    let key = event.head().headers.get("idempotency-key").filter(|key| delivery.is_none() && !key.is_empty());
    let key = key.map(|key| format!("idempotency-key:{key}"));
    let has_key = key.is_some();
    let arrival =
        Arrival::new(cx, event, body).deduplicated(delivery.or(key), webhook.dedupe_window.unwrap_or(DEDUPE_WINDOW));
    let thread = thread_of(webhook, &arrival);
    let arrival = if has_key { arrival.fingerprinted(thread.as_deref()) } else { arrival };
    let (plan, call) = match webhook.sender.handshake(&arrival.event) {
        Some(Handshake::Skip(reason)) => (arrival.skipping(reason.to_owned()), None),
        Some(handshake) => return answer_handshake(&webhook.id, handshake).map(Receipt::Final),
        None => plan_in(webhook, &arrival, thread)?,
    };
    // A skipped call gets a 2xx, or its sender would send it again.
    let if_new = match &webhook.target {
        _ if plan.skipped.is_some() => json!({ "skipped": true }),
        Target::Automation(automation) => {
            json!({ "connector": webhook.id, "endpoint": webhook.id, "automation": automation.id })
        }
        _ => json!({ "connector": webhook.id, "endpoint": webhook.id }),
    };
    let stored = refuse_reused_key(arrival.accept(cx, plan).await?, has_key)?;
    let (Some(call), Target::Bot { reply, .. }) = (call, &webhook.target) else { return Ok(receipt(&stored, if_new)) };
    let (message, is_retry) = match stored {
        Stored::New(message) => (message, false),
        Stored::Duplicate(holder) if has_key => (holder.id, true),
        stored => return Ok(receipt(&stored, if_new)),
    };
    let repeat = if has_key { Repeat::Idempotent { is_retry } } else { Repeat::Redelivery };
    Ok(Receipt::Turn { call, message, reply: *reply, repeat })
}

pub(crate) fn plan(webhook: &WebhookConnector, arrival: &Arrival) -> Result<Plan, ApiError> {
    plan_in(webhook, arrival, thread_of(webhook, arrival)).map(|(plan, _)| plan)
}

fn plan_in(
    webhook: &WebhookConnector,
    arrival: &Arrival,
    thread: Option<String>,
) -> Result<(Plan, Option<BotCall>), ApiError> {
    if let Some(reason) = webhook.filter.mismatch(&arrival.event) {
        return Ok((arrival.skipping(reason), None));
    }
    let runs = match &webhook.target {
        Target::Bot { agent, callback_prefix, .. } => {
            let (call, plan) = BotCall::read(&arrival.event, thread, agent, callback_prefix.as_ref())?;
            return Ok((plan.under(&webhook.policy), Some(call)));
        }
        Target::Automation(automation) => match automation::run_for(automation, &webhook.id, &webhook.owner) {
            Ok(run) => vec![run],
            Err(reason) => return Ok((arrival.skipping(reason), None)),
        },
        Target::Trigger(automations) => automation::fire(automations, &webhook.id, &webhook.owner, &arrival.event),
    };
    let channel = match thread {
        Some(thread) => channel_for(Adapter::Webhook, &webhook.id, &thread)?,
        // Only calls in one channel can be merged, so a connector that debounces gives them a shared one.
        None if webhook.policy.merges() => channel_for(Adapter::Webhook, &webhook.id, webhook.id.as_str())?,
        None => arrival.lone_channel(),
    };
    Ok((Plan::new(channel, runs).under(&webhook.policy), None))
}

/// Renders the connector's `thread` template. A call that has none of its fields belongs to no thread.
fn thread_of(webhook: &WebhookConnector, arrival: &Arrival) -> Option<String> {
    let template = webhook.thread.as_ref()?;
    let mut thread = Prompt::default();
    template.render(
        &mut thread,
        &arrival.event,
        &Occasion { received_at: arrival.received_at, trigger_title: "", count: 1 },
    );
    let thread = thread.plain_text();
    (template.with_empty_fields().as_ref() != Some(&thread)).then_some(thread)
}

/// Refuses a call that reuses the `Idempotency-Key` of a different call. Treating it as a duplicate would lose it silently.
fn refuse_reused_key(stored: Stored, has_key: bool) -> Result<Stored, ApiError> {
    match stored {
        Stored::Duplicate(holder) if has_key && !holder.is_same_call => Err(ApiError::key_reused()),
        stored => Ok(stored),
    }
}

fn receipt(stored: &Stored, if_new: Value) -> Receipt {
    let body = if matches!(stored, Stored::New(_)) { if_new } else { json!({ "duplicate": true }) };
    Receipt::Final((StatusCode::ACCEPTED, Json(body)).into_response())
}
