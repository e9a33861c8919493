//! The many calls of a transfer. Each is safe to repeat, so one hiccup does not end it.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backoff::Backoff;
use crate::client::{CallError, Client};

/// For the largest blob on a slow line.
const PATIENCE: Duration = Duration::from_secs(300);
const RETRIES: usize = 4;

pub(super) async fn post<T: DeserializeOwned>(
    client: &Client,
    path: &str,
    body: &impl Serialize,
) -> Result<T, CallError> {
    insist(async || client.post(path, body, PATIENCE).await).await
}

pub(super) async fn get_blob(client: &Client, key: &str) -> Result<Option<Bytes>, CallError> {
    insist(async || match client.exchange(Method::GET, &route_of(key), PATIENCE, |request| request).await? {
        (StatusCode::OK, bytes) => Ok(Some(bytes)),
        (StatusCode::NOT_FOUND, _) => Ok(None),
        (status, body) => client.read(status, &body).map(|()| None),
    })
    .await
}

pub(super) async fn put_blob(client: &Client, key: &str, bytes: Bytes) -> Result<(), CallError> {
    insist(async || client.call(Method::PUT, &route_of(key), PATIENCE, |request| request.body(bytes.clone())).await)
        .await
}

pub(super) async fn insist<T>(call: impl AsyncFn() -> Result<T, CallError>) -> Result<T, CallError> {
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));
    for _ in 0..RETRIES {
        match call().await {
            Err(error) if may_pass(&error) => tracing::warn!("trying again: {error}"),
            result => return result,
        }
        tokio::time::sleep(backoff.next()).await;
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
