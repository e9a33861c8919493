//! The gateway's native host: the ports on SQLite, files and tokio, behind axum's server.

mod bell;
mod blobs;
mod clock;
mod outbound;
mod sqlite;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::serve::ListenerExt;
use hookwake_core::ports::{Clock, Ports};
use hookwake_core::{BellKind, Context, HostTraits, Keys, limits};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use bell::Bell;
pub use clock::SystemClock;

use crate::files;

const TRAITS: HostTraits =
    HostTraits { bell: BellKind::Internal, longest_wait: Duration::from_secs(600), largest_body: 100 * limits::MIB };
/// How often the tick runs when nothing has asked for it.
const IDLE_TICK: Duration = Duration::from_secs(60);
const FAILED_TICK_PAUSE: Duration = Duration::from_secs(5);
/// For requests that are still being read or stored when the host stops.
const LAST_REQUESTS: Duration = Duration::from_secs(3);

pub struct Host {
    cx: Context,
    bell: Arc<Bell>,
}

impl Host {
    /// Opens the store in `folder`, making or migrating it as needed.
    pub async fn open(folder: &Path, keys: Keys, clock: Arc<dyn Clock>) -> Result<Self> {
        let open = async {
            let blobs = folder.join("blobs");
            files::make_private_dir(&blobs)?;
            let bell = Arc::new(Bell::default());
            let sql = Arc::new(sqlite::Sqlite::open(&folder.join("hookwake.db"))?);
            let http = Arc::new(outbound::Outbound::default());
            let ports = Ports { sql, blobs: Arc::new(blobs::Files(blobs)), http, clock, bell: bell.clone() };
            let cx = Context::new(ports, keys, TRAITS, Arc::default());
            cx.store().migrate().await?;
            anyhow::Ok(Self { cx, bell })
        };
        open.await.with_context(|| format!("cannot open the store in {}", folder.display()))
    }

    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// Answers requests and runs the tick, until `stop`.
    pub(crate) async fn serve(self, listener: TcpListener, stop: CancellationToken) -> io::Result<()> {
        let service = Router::new().fallback(answer).with_state(self.cx.clone());
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let server = axum::serve(listener, service).with_graceful_shutdown(stop.clone().cancelled_owned());
        let overdue = async {
            stop.run_until_cancelled(self.keep_ticking()).await;
            self.bell.silence();
            tokio::time::sleep(LAST_REQUESTS).await;
        };
        tokio::select! {
            served = server => served,
            () = overdue => Ok(()),
        }
    }

    async fn keep_ticking(&self) {
        loop {
            let pause = hookwake_gateway::tick(&self.cx).await.map_or_else(
                |error| {
                    tracing::error!(%error, "the tick failed");
                    FAILED_TICK_PAUSE
                },
                |_| IDLE_TICK,
            );
            self.bell.tick_falls_due(self.cx.clock(), self.cx.now() + pause).await;
        }
    }
}

async fn answer(State(cx): State<Context>, request: Request) -> Response {
    hookwake_gateway::handle(cx, request).await
}
