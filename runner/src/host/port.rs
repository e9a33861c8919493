//! One listening socket: which paths it serves, and to which host names.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use futures_util::{StreamExt, future, stream};
use hookwake_core::extract::InboxOrigin;
use hookwake_core::text::quoted;
use hookwake_core::{ApiError, ClientAddress, Context, PublicOrigin, limits, with_top_level_message};
use http::header::HOST;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use url::Host;

/// For a request's headers, and so also for an idle connection. Proxies keep theirs for up to 90 s.
const HEAD_PATIENCE: Duration = Duration::from_secs(120);
/// For a caller that is still sending a body which has been refused.
const LINGER: Duration = Duration::from_secs(5);
/// For each connection. Headers must fit, so that those over their own limit get its message.
const BUFFER_BYTES: usize = 2 * limits::CALL_HEAD_BYTES;

pub(crate) struct Port {
    pub(crate) listener: TcpListener,
    pub(crate) rules: Rules,
}

pub(crate) struct Rules {
    pub(crate) serves: fn(&str) -> bool,
    /// The names that `Host` may hold besides `localhost` and any IP address. `None` allows all.
    pub(crate) names: Option<Vec<String>>,
    pub(crate) public_origin: Option<PublicOrigin>,
    pub(crate) inbox_origin: Option<InboxOrigin>,
}

impl Port {
    /// Returns once `stop` has come and every request is answered.
    pub(super) async fn serve(mut self, cx: Context, stop: CancellationToken) {
        let (rules, connections) = (Arc::new(self.rules), GracefulShutdown::new());
        while let Some((socket, peer)) = stop.run_until_cancelled(Listener::accept(&mut self.listener)).await {
            let _ = socket.set_nodelay(true);
            let (cx, rules) = (cx.clone(), rules.clone());
            let service = service_fn(move |request| answer(cx.clone(), rules.clone(), peer, request));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(BUFFER_BYTES);
            tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(socket), service)));
        }
        drop(self.listener);
        connections.shutdown().await;
    }
}

async fn answer(
    cx: Context,
    rules: Arc<Rules>,
    peer: SocketAddr,
    request: Request<Incoming>,
) -> Result<Response, std::convert::Infallible> {
    let (mut head, body) = request.into_parts();
    head.extensions.insert(ClientAddress(peer.ip()));
    if let Some(origin) = rules.public_origin.clone() {
        head.extensions.insert(origin);
    }
    if let Some(origin) = rules.inbox_origin.clone() {
        head.extensions.insert(origin);
    }
    let body = Arc::new(Mutex::new(Body::new(body).into_data_stream().fuse()));
    let chunks = || {
        let body = body.clone();
        stream::poll_fn(move |task| body.lock().unwrap_or_else(PoisonError::into_inner).poll_next_unpin(task))
    };
    let request = Request::from_parts(head, Body::from_stream(chunks()));
    let response = match rules.check(&request) {
        Ok(()) => hookwake_gateway::handle(cx, request).await,
        Err(refusal) => with_top_level_message(refusal.into_response()).await,
    };
    if !response.status().is_success() {
        // Closing a socket that has unread bytes resets it, and the caller would never see the refusal.
        let discard = chunks().all(|chunk| future::ready(chunk.is_ok()));
        tokio::spawn(tokio::time::timeout(LINGER, discard));
    }
    Ok(response)
}

impl Rules {
    /// The check of `Host` keeps out a web page whose own name has been pointed at this machine.
    fn check(&self, request: &Request) -> Result<(), ApiError> {
        if let (Some(names), Some(host)) = (&self.names, request.headers().get(HOST)) {
            let host = String::from_utf8_lossy(host.as_bytes());
            if !is_ours(&host, names) {
                let remedy = "start `hookwake serve` with --origin and that address";
                return Err(ApiError::forbidden(format!(
                    "this gateway does not answer as {}: {remedy}",
                    quoted(&host)
                )));
            }
        }
        if (self.serves)(request.uri().path()) {
            return Ok(());
        }
        Err(ApiError::not_found("NOT_FOUND", "nothing is served at this address"))
    }
}

fn is_ours(host: &str, names: &[String]) -> bool {
    match host.parse::<http::uri::Authority>().ok().and_then(|authority| Host::parse(authority.host()).ok()) {
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            name == "localhost" || names.iter().any(|known| known == name)
        }
        address => address.is_some(),
    }
}
