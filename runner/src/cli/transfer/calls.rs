//! The many calls of a transfer. Each is safe to repeat, so one hiccup does not end it.

use std::time::Duration;

use bytes::Bytes;
use hookwake_client::backoff::Backoff;
use hookwake_client::{CallError, Client};
use http::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// This is long enough for the largest blob on a slow connection.
const TIMEOUT: Duration = Duration::from_secs(300);
const RETRIES: usize = 4;

pub(super) async fn post<T: DeserializeOwned>(
    client: &Client,
    path: &str,
    body: &impl Serialize,
) -> Result<T, CallError> {
    call_with_retries(async || client.post(path, body, TIMEOUT).await).await
}

pub(super) async fn get_blob(client: &Client, key: &str) -> Result<Option<Bytes>, CallError> {
    call_with_retries(async || match client.exchange(Method::GET, &route_of(key), TIMEOUT, |request| request).await? {
        (StatusCode::OK, bytes) => Ok(Some(bytes)),
        (StatusCode::NOT_FOUND, _) => Ok(None),
        (status, body) => client.read(status, &body).map(|()| None),
    })
    .await
}

pub(super) async fn put_blob(client: &Client, key: &str, bytes: Bytes) -> Result<(), CallError> {
    call_with_retries(async || {
        client.call(Method::PUT, &route_of(key), TIMEOUT, |request| request.body(bytes.clone())).await
    })
    .await
}

pub(super) async fn call_with_retries<T>(call: impl AsyncFn() -> Result<T, CallError>) -> Result<T, CallError> {
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));
    for _ in 0..RETRIES {
        match call().await {
            Err(error) if may_pass(&error) => tracing::warn!("trying again: {error}"),
            result => return result,
        }
        tokio::time::sleep(backoff.next_pause()).await;
    }
    call().await
}

fn may_pass(error: &CallError) -> bool {
    match error {
        CallError::Unreachable { .. } | CallError::Garbled { .. } => true,
        CallError::Refused { status, .. } => status.is_server_error(),
        CallError::Token(_) => false,
    }
}

fn route_of(key: &str) -> String {
    format!("/admin/blobs/{key}")
}
