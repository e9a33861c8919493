//! `POST /mcp`: Streamable HTTP, with no session and no stream.

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::ORIGIN;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use hookwake_core::access::Reach;
use hookwake_core::extract::Origin;
use hookwake_core::{ApiError, Context, body, limits};
use hookwake_messages::AGENT_ID;
use serde_json::Value;
use tower_service::Service;

use crate::protocol::{Fault, Message};
use crate::{Call, DEFAULT_AGENT_ID, Misuse, RestCall, failure, outcome};

/// JSON can spell one byte of a text with six.
const MESSAGE_BYTES: usize = 7 * limits::ANSWER_BYTES;

/// Use the inbox's tools over MCP
///
/// One JSON-RPC message, in revision 2026-07-28 or with `initialize`. `X-Agent-ID` defaults to `mcp`.
#[utoipa::path(post, path = "/mcp", request_body = Object, responses((status = 200, body = Object), (status = 202), (status = 400, body = Object), (status = 404, body = Object)))]
pub(crate) async fn mcp(
    reach: Reach,
    cx: Context,
    origin: Origin,
    headers: HeaderMap,
    stream: Body,
) -> Result<Response, ApiError> {
    check_page(&headers, &origin)?;
    let mut message = match Message::parse(&body::without_bom(&body::read(&headers, stream, MESSAGE_BYTES).await?)) {
        Ok(message) if message.id.is_none() || message.method.is_none() => {
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        Ok(message) => message,
        Err(fault) => return Ok(fault.answering(None)),
    };
    let id = message.id.take();
    let style = match message.style(&headers) {
        Ok(style) => style,
        Err(fault) => return Ok(fault.answering(id)),
    };
    let result = if message.method.as_deref() == Some("tools/call") {
        let tool = message.param("name").and_then(Value::as_str).unwrap_or_default();
        match Call::parse(tool, message.param("arguments").cloned()) {
            Ok(call) => Ok(carry_out(cx, reach, &origin, &headers, call.into_rest())
                .await
                .unwrap_or_else(|error| failure(&error))),
            Err(Misuse::Arguments(error)) => Ok(failure(&error)),
            Err(Misuse::UnknownTool(problem)) => Err(Fault::unknown_tool(&problem)),
        }
    } else {
        message.describe(style)
    };
    Ok(match result {
        Ok(result) => style.answer(id, result),
        Err(fault) => fault.answering(id),
    })
}

/// A browser names the page that is calling. Only our own may, and tools on the user's machine.
fn check_page(headers: &HeaderMap, Origin(ours): &Origin) -> Result<(), ApiError> {
    let Some(page) = headers.get(ORIGIN) else { return Ok(()) };
    let is_local = |page: Uri| matches!(page.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if page == ours || Uri::try_from(page.as_bytes()).is_ok_and(is_local) {
        return Ok(());
    }
    Err(ApiError::forbidden("a page of that Origin may not call this gateway"))
}

async fn carry_out(
    cx: Context,
    reach: Reach,
    Origin(origin): &Origin,
    headers: &HeaderMap,
    call: RestCall,
) -> Result<Value, ApiError> {
    let request = Request::builder().method(call.method).uri(format!("{origin}{}", call.path));
    let request = request.extension(cx).extension(reach);
    let request =
        request.header(AGENT_ID, headers.get(AGENT_ID).map_or(DEFAULT_AGENT_ID.as_bytes(), |name| name.as_bytes()));
    let request = request.header("idempotency-key", call.idempotency_key.unwrap_or_default());
    let request = request.body(Body::from(call.body)).map_err(ApiError::invalid)?;
    let Ok(response) = hookwake_messages::router().call(request).await;
    let status = response.status();
    Ok(outcome(status, &to_bytes(response.into_body(), usize::MAX).await.map_err(ApiError::internal)?))
}
