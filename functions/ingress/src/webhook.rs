//! One call to a webhook connector, from its bytes to its answer.

use axum::Json;
use axum::extract::Request;
use axum::http::header::ALLOW;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use hookwake_core::ids::ChannelId;
use hookwake_core::{ApiError, Context, body, limits};
use hookwake_senders::Call;
use serde_json::{Value, json};

use crate::accept::{Arrival, Plan, Stored};
use crate::bot::BotCall;
use crate::connector::{Connector, Target};

pub(crate) async fn receive(cx: &Context, connector: &Connector, request: Request) -> Result<Response, ApiError> {
    let (request, stream) = request.into_parts();
    check_head(&request)?;
    let bytes = body::read(&request.headers, stream, connector.max_body_bytes).await?;
    let proved = Call::new(&request, bytes)?.prove(&connector.id, &*connector.sender, &connector.secret);
    let proved = proved.inspect_err(|refusal| tracing::info!(connector = %connector.id, "{refusal}"))?;
    let (event, body) = proved.parse()?;
    let delivery = connector.sender.delivery_id(&event);
    let arrival = Arrival::new(cx, event, body).deduplicated(delivery, connector.dedupe_window);

    if let Some(mismatch) = connector.filter.mismatch(&arrival.event) {
        return skip(cx, arrival, mismatch).await;
    }
    match &connector.target {
        Target::Bot { agent, reply } => {
            let call = BotCall::read(&arrival.event)?;
            match arrival.accept(cx, call.plan(agent)).await? {
                Stored::New(message) => call.answer(cx, &message, *reply).await,
                Stored::Duplicate(_) => Ok(duplicate()),
            }
        }
        Target::Automation(automation) => {
            let run = match automation.run_for(&connector.id, &connector.owner) {
                Ok(run) => run,
                Err(reason) => return skip(cx, arrival, reason).await,
            };
            let channel = ChannelId::of_lone_call(&connector.id, &arrival.id);
            Ok(match arrival.accept(cx, Plan { channel, text: None, runs: vec![run] }).await? {
                Stored::New(_) => accepted(
                    json!({ "connector": connector.id, "endpoint": connector.id, "automation": automation.id }),
                ),
                Stored::Duplicate(_) => duplicate(),
            })
        }
    }
}

fn check_head(request: &Parts) -> Result<(), ApiError> {
    if request.method != Method::POST {
        return Err(ApiError::method_not_allowed().with_header(ALLOW, HeaderValue::from_static("POST")));
    }
    let headers: usize = request.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if headers + request.uri.query().map_or(0, str::len) > limits::CALL_HEAD_BYTES {
        let message = format!("the headers and query are larger than the limit of {} bytes", limits::CALL_HEAD_BYTES);
        return Err(ApiError::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "HEADERS_TOO_LARGE", message));
    }
    Ok(())
}

/// A skipped call gets a 2xx, or its sender would send it again.
async fn skip(cx: &Context, arrival: Arrival, reason: String) -> Result<Response, ApiError> {
    Ok(match arrival.skip(cx, reason).await? {
        Stored::New(_) => accepted(json!({ "skipped": true })),
        Stored::Duplicate(_) => duplicate(),
    })
}

fn duplicate() -> Response {
    accepted(json!({ "duplicate": true }))
}

fn accepted(body: Value) -> Response {
    (StatusCode::ACCEPTED, Json(body)).into_response()
}
