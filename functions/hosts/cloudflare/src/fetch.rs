//! The `Http` port on `fetch`. A Worker sees no addresses, and needs to check none: whatever a name
//! resolves to, Cloudflare's network gives it no way into a private one.

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use hookwake_core::ports::{Http, HttpAnswer, HttpCall, HttpError};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use worker::js_sys::Uint8Array;
use worker::send::IntoSendFuture;
use worker::{AbortController, AbortSignal, Request, RequestInit, RequestRedirect};

use crate::clock::timeout;
use crate::headers;

pub(crate) struct Fetch;

#[async_trait]
impl Http for Fetch {
    async fn send(&self, call: HttpCall) -> Result<HttpAnswer, HttpError> {
        let bounded = async {
            let controller = AbortController::default();
            let answer = timeout(call.timeout, exchange(&call, &controller.signal())).await;
            // A call that is late or cut would keep one of the invocation's six connections.
            controller.abort();
            answer.unwrap_or(Err(HttpError::TimedOut))
        };
        bounded.into_send().await
    }
}

async fn exchange(call: &HttpCall, signal: &AbortSignal) -> Result<HttpAnswer, HttpError> {
    let fetch = worker::Fetch::Request(request(call).map_err(HttpError::failed)?);
    let mut response = fetch.send_with_signal(signal).await.map_err(HttpError::failed)?;
    let status = StatusCode::from_u16(response.status_code()).map_err(HttpError::failed)?;
    let header = |(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
    let headers: HeaderMap = response.headers().entries().filter_map(header).collect();
    // An answer without a body has no stream.
    let chunks = stream::iter(response.stream().ok()).flatten().map_err(HttpError::failed);
    HttpAnswer::read(status, headers, chunks, call.max_response_bytes).await
}

fn request(call: &HttpCall) -> worker::Result<Request> {
    let mut init = RequestInit::new();
    init.with_method(call.method.to_string().into())
        .with_headers(headers::to_web(&call.headers)?)
        .with_redirect(RequestRedirect::Manual)
        .with_body((!call.body.is_empty()).then(|| Uint8Array::from(&*call.body).into()));
    Request::new_with_init(call.to.url().as_str(), &init)
}
