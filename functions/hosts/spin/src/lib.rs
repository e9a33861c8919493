//! Hookwake's gateway as a Spin component: the ports on Spin's SQLite, key-value store and HTTP.
//!
//! Every request gets a fresh instance, so nothing is kept from one to the next.

// The SDK's exports link on no other target.
#![cfg(target_os = "wasi")]

mod bell;
mod clock;
mod inbound;
mod key_value;
mod outbound;
mod sqlite;
mod variables;

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use hookwake_core::ports::Ports;
use hookwake_core::{ApiError, BellKind, Context, HostTraits, limits};
use spin_sdk::http::{IncomingRequest, ResponseOutparam};

use bell::Bell;

/// Spin passes a component no value over 128 MiB.
const LARGEST_BODY: usize = 100 * limits::MIB;

#[expect(unsafe_code, reason = "the SDK's macro writes the component's exports")]
mod export {
    use super::{IncomingRequest, ResponseOutparam};

    #[spin_sdk::http_component]
    async fn handle(request: IncomingRequest, reply: ResponseOutparam) {
        super::serve(request, reply).await;
    }
}

async fn serve(request: IncomingRequest, reply: ResponseOutparam) {
    let _ = tracing_subscriber::fmt().with_target(false).with_writer(std::io::stderr).try_init();
    let bell = Arc::new(Bell::default());
    let cx = match context(bell.clone()) {
        Ok(cx) => cx,
        Err(error) => return inbound::respond(reply, error.into_response()).await,
    };
    inbound::respond(reply, answer(&cx, request).await).await;
    // A hosted Spin may end the instance with its response. A runner's next tick then does this.
    if bell.is_tick_due(cx.now())
        && let Err(error) = hookwake_gateway::tick(&cx).await
    {
        tracing::error!(%error, "the tick failed");
    }
}

async fn answer(cx: &Context, request: IncomingRequest) -> Response {
    match inbound::request(request) {
        Ok(request) => hookwake_gateway::handle(cx.clone(), request).await,
        Err(error) => ApiError::invalid(error).into_response(),
    }
}

fn context(bell: Arc<Bell>) -> Result<Context, ApiError> {
    let keys = variables::keys()?;
    let host = HostTraits {
        bell: BellKind::Absent,
        longest_wait: variables::longest_wait()?,
        largest_body: LARGEST_BODY,
        is_one_process: false,
    };
    let ports = Ports {
        sql: Arc::new(sqlite::Sqlite::default()),
        blobs: Arc::new(key_value::KeyValue),
        http: Arc::new(outbound::Outbound),
        clock: Arc::new(clock::Clock),
        bell,
    };
    Ok(Context::new(ports, keys, host, Arc::default()))
}
