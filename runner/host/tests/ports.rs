//! The ports' checks, run on the native adapters.

#![cfg(test)]

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path};
use axum::response::IntoResponse;
use axum::routing::any;
use futures_util::{Stream, StreamExt, stream};
use hookwake_contract::{Bench, CHECKS};
use hookwake_core::Keys;
use hookwake_host::{Host, SystemClock};
use http::StatusCode;
use http::request::Parts;
use tokio::net::TcpListener;

#[tokio::test(flavor = "multi_thread")]
async fn the_native_adapters_keep_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let keys = Keys::new(Some("token"), Some("a key that is long enough")).unwrap();
    let host = Host::open(folder.path(), keys, Arc::new(SystemClock)).await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let bench = Bench { cx: host.context().clone(), peer: format!("http://{}", listener.local_addr().unwrap()) };
    tokio::spawn(axum::serve(listener, peer()).into_future());

    let mut failures = Vec::new();
    for check in CHECKS {
        failures.extend((check.run)(&bench).await.err().map(|failure| format!("{}: {failure:#}", check.name)));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The peer that the checks of the `Http` port describe.
fn peer() -> Router {
    let status = async |Path(code): Path<u16>| (StatusCode::from_u16(code).unwrap(), [("location", "/echo")]);
    let cut = async || {
        tokio::time::sleep(Duration::from_millis(50)).await;
        Err(io::Error::other("cut"))
    };
    Router::new()
        .route("/echo", any(echo))
        .route("/status/{code}", any(status))
        .route("/silent", any(std::future::pending::<()>))
        .route("/stalled", any(async || begun(stream::pending())))
        .route("/broken", any(async move || begun(stream::once(cut()))))
        .layer(DefaultBodyLimit::disable())
}

async fn echo(request: Parts, body: Bytes) -> impl IntoResponse {
    let header = |name| request.headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
    let headers = [
        ("x-method", request.method.to_string()),
        ("x-target", request.uri.to_string()),
        ("x-length", header("content-length")),
        ("x-note", header("x-note")),
    ];
    (headers, body)
}

fn begun(rest: impl Stream<Item = io::Result<Vec<u8>>> + Send + 'static) -> Body {
    Body::from_stream(stream::iter([Ok(vec![0; 1000])]).chain(rest))
}
