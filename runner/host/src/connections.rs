//! The cap on open connections, and the choice of which to close when another comes.
//!
//! A connection whose caller has proved nothing goes first, the oldest first. An idle one of a proved caller
//! goes only while such callers hold over half of the cap. One with a proved request under way never goes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hookwake_core::Context;
use hookwake_core::ProofFlag;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: u64 = 2048;
/// The highest limit of open files that every macOS allows. Agents inherit it.
const WANTED_DESCRIPTORS: u64 = 10_240;
/// How long a new connection has for its proof before it can be closed.
const GRACE: Duration = Duration::from_millis(250);
/// A body that moves at 2 Mbit/s or faster keeps its connection.
const TIME_PER_BYTE: Duration = Duration::from_micros(4);
/// How long a connection is kept for sending an answer whose size is not known.
const STREAM_GRACE: Duration = Duration::from_secs(30);
/// How long a new connection waits for a place before it is refused.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Raises this process's limit of open files, which macOS starts at 256, as far as it is allowed.
pub fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(WANTED_DESCRIPTORS, |maximum| maximum.min(WANTED_DESCRIPTORS));
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!(%error, "the limit of open files cannot be raised");
    }
}

/// The open connections of all of a gateway's ports.
pub(crate) struct Connections {
    cx: Context,
    cap: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    by_id: HashMap<u64, Arc<Connection>>,
    last_id: u64,
    logged_at: Option<Instant>,
}

pub(crate) struct Connection {
    /// Whether the current request is proved, or between requests whether the last one was.
    pub(crate) proof: ProofFlag,
    /// Cancelled when the connection must close to make room for another.
    pub(crate) evicted: CancellationToken,
    activity: Mutex<Activity>,
}

#[derive(Clone, Copy)]
struct Activity {
    has_request: bool,
    /// The connection is not evicted before this time.
    safe_until: Instant,
}

/// A connection's place under the cap, until this is dropped.
pub(crate) struct Place {
    pub(crate) connection: Arc<Connection>,
    id: u64,
    among: Arc<Connections>,
}

impl Connections {
    /// Half of the descriptors are left for the store, deliveries and agents.
    pub(crate) fn new(cx: Context) -> Arc<Self> {
        let cap = getrlimit(Resource::Nofile).current.map_or(MAX_CONNECTIONS, |limit| MAX_CONNECTIONS.min(limit / 2));
        Arc::new(Self { cx, cap: cap as usize, open: Mutex::default() })
    }

    pub(crate) fn cap(&self) -> usize {
        self.cap
    }

    /// Finds a place for a new connection, closing another if it must.
    pub(crate) async fn admit(self: &Arc<Self>) -> Option<Place> {
        let deadline = Instant::now() + ADMISSION_TIMEOUT;
        loop {
            match self.try_admit() {
                Ok(place) => return Some(place),
                Err(Some(retry_at)) if retry_at < deadline => tokio::time::sleep_until(retry_at.into()).await,
                Err(_) => {
                    self.note_shortage(&mut lock(&self.open), "new connections are refused");
                    return None;
                }
            }
        }
    }

    /// The error is when a connection can next be closed, if any can.
    fn try_admit(self: &Arc<Self>) -> Result<Place, Option<Instant>> {
        let (mut open, now) = (lock(&self.open), Instant::now());
        if open.by_id.len() >= self.cap {
            let (safe_until, id) = open.first_to_go(self.cap).ok_or(None)?;
            if safe_until > now {
                return Err(Some(safe_until));
            }
            if let Some(connection) = open.by_id.remove(&id) {
                connection.evicted.cancel();
            }
            self.note_shortage(&mut open, "idle and unproved connections are closed to make room");
        }
        let connection = Arc::new(Connection {
            proof: ProofFlag::default(),
            evicted: CancellationToken::new(),
            activity: Mutex::new(Activity { has_request: false, safe_until: now + GRACE }),
        });
        open.last_id += 1;
        let id = open.last_id;
        open.by_id.insert(id, connection.clone());
        Ok(Place { connection, id, among: self.clone() })
    }

    /// Records that an accept failed, as it does when the system has no more descriptors to give.
    pub(crate) fn note_failed_accept(&self, error: &std::io::Error) {
        self.note_shortage(&mut lock(&self.open), &format!("no connection can be accepted: {error}"));
    }

    fn note_shortage(&self, open: &mut Open, effect: &str) {
        self.cx.note_turned_away();
        if open.logged_at.is_none_or(|logged_at| logged_at.elapsed() >= LOG_INTERVAL) {
            open.logged_at = Some(Instant::now());
            tracing::warn!(open = open.by_id.len(), limit = self.cap, "too many connections: {effect}");
        }
    }
}

impl Open {
    fn first_to_go(&self, cap: usize) -> Option<(Instant, u64)> {
        let proved = self.by_id.values().filter(|connection| connection.proof.is_set()).count();
        let candidates = self.by_id.iter().filter_map(|(id, connection)| {
            let Activity { has_request, safe_until } = *lock(&connection.activity);
            (!connection.proof.is_set() || !has_request && proved > cap / 2).then_some((safe_until, *id))
        });
        candidates.min()
    }
}

impl Connection {
    /// Each request is proved anew, since a proxy sends many callers' requests over one connection.
    /// Only a proved request earns the next one a new grace.
    pub(crate) fn request_began(&self) {
        let mut activity = lock(&self.activity);
        activity.has_request = true;
        if self.proof.clear() {
            activity.safe_until = Instant::now() + GRACE;
        }
    }

    pub(crate) fn body_arrived(&self, bytes: usize) {
        let mut activity = lock(&self.activity);
        activity.safe_until = (activity.safe_until + time_to_move(bytes as u64)).min(Instant::now() + GRACE);
    }

    pub(crate) fn answer_began(&self, bytes: Option<u64>) {
        let mut activity = lock(&self.activity);
        activity.has_request = false;
        if self.proof.is_set() {
            activity.safe_until = Instant::now() + GRACE + bytes.map_or(STREAM_GRACE, time_to_move);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.among.open).by_id.remove(&self.id);
    }
}

fn time_to_move(bytes: u64) -> Duration {
    TIME_PER_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
