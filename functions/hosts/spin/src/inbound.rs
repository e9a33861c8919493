//! Converts requests and responses between WASI and axum. Bodies stream both ways.

use std::io;
use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use hookwake_core::ClientAddress;
use http::header::HOST;
use send_wrapper::SendWrapper;
use spin_sdk::http::{Headers, IncomingRequest, OutgoingResponse, ResponseOutparam};

/// The request as its sender made it: Spin adds headers of its own, and takes `host` away.
pub(crate) fn request(incoming: IncomingRequest) -> Result<Request, http::Error> {
    let target = incoming.path_with_query().unwrap_or_else(|| "/".to_owned());
    let mut request = Request::builder().method(incoming.method().to_string().as_str()).uri(target);
    if let Some(authority) = incoming.authority() {
        request = request.header(HOST, authority);
    }
    for (name, value) in incoming.headers().entries() {
        // Spin puts the true address after any that the caller sent, so the last one counts.
        if name == "spin-client-addr"
            && let Ok(peer) = String::from_utf8_lossy(&value).parse::<SocketAddr>()
        {
            request = request.extension(ClientAddress(peer.ip()));
        }
        if !name.starts_with("spin-") && name != HOST.as_str() {
            request = request.header(name, value);
        }
    }
    let chunks = incoming.into_body_stream().map_err(|error| io::Error::other(error.to_debug_string()));
    request.body(Body::from_stream(SendWrapper::new(chunks)))
}

/// Returns when the whole response has been handed over, or its caller has gone.
pub(crate) async fn respond(reply: ResponseOutparam, response: Response) {
    let (head, body) = response.into_parts();
    let headers = Headers::new();
    for (name, value) in &head.headers {
        // Spin refuses headers that belong to the connection, and sets them itself.
        let _ = headers.append(name.as_str(), value.as_bytes());
    }
    let outgoing = OutgoingResponse::new(headers);
    // WASI takes every status that `http` can hold.
    let _ = outgoing.set_status_code(head.status.as_u16());
    let mut sink = outgoing.take_body();
    reply.set(outgoing);

    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let Ok(chunk) = chunk.inspect_err(|error| tracing::error!(%error, "a response broke off")) else {
            // Dropping the sink would pass the body off as whole.
            return std::mem::forget(sink);
        };
        if sink.send(chunk.into()).await.is_err() {
            return;
        }
    }
}
