//! Taking in a call's bytes, within its limits of size, time and memory.

use std::io::Read;

use axum::body::Body;
use axum::http::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use futures_util::{StreamExt, stream};
use hookwake_core::event::{CallHead, Event};
use hookwake_core::ids::ConnectorId;
use hookwake_core::text::quoted;
use hookwake_core::{ApiError, Context, Room, body, limits};
use hookwake_senders::Handshake;

pub(crate) fn check_method(request: &Parts, takes_get: bool) -> Result<(), ApiError> {
    if request.method == Method::POST || takes_get && request.method == Method::GET {
        return Ok(());
    }
    let allowed = HeaderValue::from_static(if takes_get { "GET, POST" } else { "POST" });
    Err(ApiError::method_not_allowed().with_header(ALLOW, allowed))
}

/// Answers a sender that is checking a connector's URL.
pub(crate) fn shake_hands(connector: &ConnectorId, handshake: Handshake) -> Result<Response, ApiError> {
    let response = match handshake {
        // The text is a stranger's, so no browser may take it for a page.
        Handshake::Echo(text) => {
            ([(CONTENT_TYPE, "text/plain; charset=utf-8"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], text).into_response()
        }
        Handshake::Header(name, value) => [(name, value)].into_response(),
        Handshake::Skip(_) => StatusCode::OK.into_response(),
        Handshake::Forbid(reason) => return Err(ApiError::forbidden(reason)),
    };
    tracing::info!(%connector, "handshake answered");
    Ok(response)
}

/// One call's share of memory. It is to be dropped once the call is stored.
pub(crate) struct Intake<'a> {
    cx: &'a Context,
    limit: usize,
    is_gzipped: bool,
    room: Option<Room>,
}

impl<'a> Intake<'a> {
    /// Returns the bytes as they came.
    pub(crate) async fn read(
        cx: &'a Context,
        request: &Parts,
        stream: Body,
        limit: usize,
    ) -> Result<(Self, Bytes), ApiError> {
        check_head_size(request)?;
        let mut intake = Self { cx, limit, is_gzipped: is_gzipped(request)?, room: None };
        let bytes = body::in_time(cx, intake.read_all(request, stream)).await?;
        Ok((intake, bytes))
    }

    /// Room is taken only once a body has shown itself large, so that claiming to be costs nothing.
    async fn read_all(&mut self, request: &Parts, stream: Body) -> Result<Bytes, ApiError> {
        let declared = body::declared_length(&request.headers).map(|length| length.try_into().unwrap_or(usize::MAX));
        if declared.is_some_and(|declared| declared > self.limit) {
            return Err(body::too_large(self.limit));
        }
        let (mut chunks, mut start, mut length) = (stream.into_data_stream().fuse(), Vec::new(), 0);
        while length <= limits::INLINE_BODY_BYTES.min(self.limit)
            && let Some(chunk) = chunks.next().await
        {
            let is_broken = chunk.as_ref().map(|chunk| length += chunk.len()).is_err();
            start.push(chunk);
            if is_broken {
                break;
            }
        }
        if length > limits::INLINE_BODY_BYTES {
            self.room = self.cx.make_room(declared.unwrap_or(self.limit)).await?;
            length = declared.unwrap_or(self.limit);
        }
        body::collect(Body::from_stream(stream::iter(start).chain(chunks)), length.min(self.limit), self.limit).await
    }

    /// Undoes the body's content encoding, once. What comes out is held to the same limit.
    pub(crate) async fn inflate(&mut self, bytes: Bytes) -> Result<Bytes, ApiError> {
        if !std::mem::take(&mut self.is_gzipped) {
            return Ok(bytes);
        }
        let corrupt =
            |error| ApiError::invalid(format!("the content encoding says gzip, and the body is not: {error}"));
        // Measured first, so that a bomb costs no memory.
        let size = std::io::copy(&mut MultiGzDecoder::new(&*bytes).take(self.limit as u64 + 1), &mut std::io::sink());
        let size = usize::try_from(size.map_err(corrupt)?).unwrap_or(usize::MAX);
        if size > self.limit {
            return Err(ApiError::too_large(format!("the body inflates past the limit of {} bytes", self.limit)));
        }
        self.room = None;
        self.room = self.cx.make_room(size).await?;
        let mut inflated = Vec::with_capacity(size);
        MultiGzDecoder::new(&*bytes).read_to_end(&mut inflated).map_err(corrupt)?;
        Ok(inflated.into())
    }

    /// The event data of a proved call, and the bytes to store for it.
    pub(crate) async fn parse(&mut self, (mut head, bytes): (CallHead, Bytes)) -> Result<(Event, Bytes), ApiError> {
        let bytes = self.inflate(bytes).await?;
        head.headers.remove(CONTENT_ENCODING.as_str());
        Ok((Event::parse(head, &bytes)?, bytes))
    }
}

fn check_head_size(request: &Parts) -> Result<(), ApiError> {
    let headers: usize = request.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if headers + request.uri.query().map_or(0, str::len) > limits::CALL_HEAD_BYTES {
        let message = format!("the headers and query are larger than the limit of {} bytes", limits::CALL_HEAD_BYTES);
        return Err(ApiError::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "HEADERS_TOO_LARGE", message));
    }
    Ok(())
}

fn is_gzipped(request: &Parts) -> Result<bool, ApiError> {
    let Some(encoding) = request.headers.get(CONTENT_ENCODING) else { return Ok(false) };
    match String::from_utf8_lossy(encoding.as_bytes()).trim().to_ascii_lowercase().as_str() {
        "gzip" | "x-gzip" => Ok(true),
        // Some clients put their charset here.
        "" | "identity" | "utf-8" => Ok(false),
        other => {
            Err(ApiError::unsupported_media(format!("the content encoding {} is not gzip or identity", quoted(other))))
        }
    }
}
