//! Converts axum's responses to the Workers runtime's.

use axum::body::{HttpBody, to_bytes};
use axum::response::Response;
use futures_util::TryStreamExt;
use hookwake_core::body::declared_length;
use worker::{FixedLengthStream, ResponseBody, ResponseBuilder, web_sys, worker_sys};

use crate::headers;

pub(crate) async fn to_web(response: Response) -> worker::Result<web_sys::Response> {
    let (head, body) = response.into_parts();
    let body = match (body.size_hint().exact(), declared_length(&head.headers)) {
        (Some(1..), _) => {
            ResponseBody::Body(to_bytes(body, usize::MAX).await.map_err(|error| error.to_string())?.into())
        }
        // The runtime drops the `Content-Length` of any stream but one of its own kind.
        (None, Some(length)) => {
            let chunks = body.into_data_stream().map_ok(Vec::from).map_err(|error| error.to_string().into());
            ResponseBody::Stream(
                worker_sys::FixedLengthStream::from(FixedLengthStream::wrap(chunks, length)).readable(),
            )
        }
        _ => return worker::response_to_wasm(Response::from_parts(head, body)),
    };
    let headers = headers::to_web(&head.headers)?;
    Ok(ResponseBuilder::new().with_status(head.status.as_u16()).with_headers(headers).body(body).into())
}
