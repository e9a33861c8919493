//! The `Http` port on Spin's outbound HTTP, for the hosts that spin.toml allows a component.
//!
//! Spin resolves names where a component cannot see. Keeping a public name from leading to a
//! private address takes `block_networks = ["private"]` in the operator's runtime config.

use std::pin::pin;

use async_trait::async_trait;
use futures_util::future::{Either, join, select};
use futures_util::{SinkExt, TryStreamExt};
use hookwake_core::ports::{Clock as _, Http, HttpAnswer, HttpCall, HttpError};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use send_wrapper::SendWrapper;
use spin_sdk::http::{ErrorCode, Headers, IncomingResponse, OutgoingRequest, Scheme, SendError};
use url::Position;

use crate::clock::Clock;

pub(crate) struct Outbound;

#[async_trait]
impl Http for Outbound {
    async fn send(&self, call: HttpCall) -> Result<HttpAnswer, HttpError> {
        match select(pin!(SendWrapper::new(exchange(&call))), Clock.sleep(call.timeout)).await {
            Either::Left((answer, _)) => answer,
            Either::Right(_) => Err(HttpError::TimedOut),
        }
    }
}

async fn exchange(call: &HttpCall) -> Result<HttpAnswer, HttpError> {
    let request = request(call)?;
    let mut sink = request.take_body();
    // If the body cannot be sent, the response says why, or is a refusal that came early.
    let upload = async move { drop(sink.send(call.body.to_vec()).await) };
    let (response, ()) = join(spin_sdk::http::send::<_, IncomingResponse>(request), upload).await;
    let response = response.map_err(classify)?;

    let status = StatusCode::from_u16(response.status()).map_err(HttpError::failed)?;
    let header = |(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
    let headers: HeaderMap = response.headers().entries().into_iter().filter_map(header).collect();
    let chunks = response.take_body_stream().map_err(|error| HttpError::Failed(error.to_debug_string()));
    HttpAnswer::read(status, headers, chunks, call.max_response_bytes).await
}

fn request(call: &HttpCall) -> Result<OutgoingRequest, HttpError> {
    let mut headers = call.headers.clone();
    // Without `content-length` Spin sends the body in chunks, which some receivers refuse.
    if !call.body.is_empty() || !call.method.is_safe() {
        headers.insert(CONTENT_LENGTH, call.body.len().into());
    }
    let entries: Vec<_> = headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
    let request = OutgoingRequest::new(Headers::from_list(&entries).map_err(HttpError::failed)?);
    let url = call.to.url();
    request
        .set_method(&call.method.clone().into())
        .and(request.set_scheme(Some(if url.scheme() == "https" { &Scheme::Https } else { &Scheme::Http })))
        .and(request.set_authority(Some(url.authority())))
        .and(request.set_path_with_query(Some(&url[Position::BeforePath..Position::AfterQuery])))
        .map_err(|()| HttpError::failed("Spin refuses this method or URL"))?;
    Ok(request)
}

fn classify(error: SendError) -> HttpError {
    match error {
        SendError::Http(ErrorCode::DestinationIpProhibited) => HttpError::NotPublic,
        SendError::Http(ErrorCode::HttpRequestDenied) => {
            HttpError::failed("spin.toml does not let this component call that host")
        }
        error => HttpError::failed(error),
    }
}
