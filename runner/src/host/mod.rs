//! The gateway's native host: the ports on SQLite, files and tokio.

mod bell;
mod blobs;
mod clock;
mod outbound;
mod port;
mod sqlite;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future::BoxFuture;
use hookwake_core::ports::{Background, Clock, Ports};
use hookwake_core::{BellKind, Context, HostTraits, Keys, limits};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use bell::Bell;
pub use clock::SystemClock;
pub(crate) use port::{Port, Rules};
pub use sqlite::query as sqlite_query;

use crate::files;

const TRAITS: HostTraits = HostTraits {
    bell: BellKind::Internal,
    longest_wait: Duration::from_secs(600),
    largest_body: 100 * limits::MIB,
    is_one_process: true,
    deliveries_a_tick: 32,
    attempts_an_endpoint: 16,
    largest_store_megabytes: None,
};
/// How often the tick runs when nothing has asked for it.
const IDLE_TICK: Duration = Duration::from_secs(60);
const FAILED_TICK_PAUSE: Duration = Duration::from_secs(5);
/// For requests that are still being read or stored when the host stops.
const LAST_REQUESTS: Duration = Duration::from_secs(3);

/// The `Background` port.
struct Tasks;

impl Background for Tasks {
    fn spawn(&self, work: BoxFuture<'static, ()>) {
        tokio::spawn(work);
    }
}

#[derive(Clone)]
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
            let ports = Ports {
                sql,
                blobs: Arc::new(blobs::Files(blobs)),
                http,
                clock,
                bell: bell.clone(),
                background: Arc::new(Tasks),
            };
            let cx = Context::new(ports, keys, TRAITS, Arc::default());
            cx.store().migrate().await?;
            anyhow::Ok(Self { cx, bell })
        };
        open.await.with_context(|| format!("cannot open the store in {}", folder.display()))
    }

    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// Starts the tick. Requests are answered once a port is opened.
    pub(crate) fn start(self) -> Server {
        let mut server = Server { host: self.clone(), tasks: JoinSet::new(), stop: CancellationToken::new() };
        let stop = server.stop.clone();
        server.tasks.spawn(async move { _ = stop.run_until_cancelled(self.keep_ticking()).await });
        server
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
            self.bell.tick_falls_due(self.cx.clock(), pause).await;
        }
    }
}

pub(crate) struct Server {
    host: Host,
    tasks: JoinSet<()>,
    stop: CancellationToken,
}

impl Server {
    pub(crate) fn open(&mut self, port: Port) {
        self.tasks.spawn(port.serve(self.host.cx.clone(), self.stop.clone()));
    }

    pub(crate) async fn stop(self) {
        self.stop.cancel();
        self.host.bell.silence();
        let _ = tokio::time::timeout(LAST_REQUESTS, self.tasks.join_all()).await;
    }
}
