//! From axum's responses to the runtime's.

use axum::body::HttpBody;
use axum::response::Response;
use futures_util::TryStreamExt;
use hookwake_core::body::declared_length;
use worker::{FixedLengthStream, Headers, ResponseBody, ResponseBuilder, web_sys, worker_sys};

/// The runtime drops the `Content-Length` of any stream but one of its own kind.
pub(crate) fn to_web(response: Response) -> worker::Result<web_sys::Response> {
    let is_stream = response.body().size_hint().exact().is_none();
    let Some(length) = declared_length(response.headers()).filter(|_| is_stream) else {
        return worker::response_to_wasm(response);
    };
    let (head, body) = response.into_parts();
    let chunks = body.into_data_stream().map_ok(Vec::from).map_err(|error| error.to_string().into());
    let stream = worker_sys::FixedLengthStream::from(FixedLengthStream::wrap(chunks, length));
    let builder = ResponseBuilder::new().with_status(head.status.as_u16()).with_headers(Headers::from(head.headers));
    Ok(builder.body(ResponseBody::Stream(stream.readable())).into())
}
