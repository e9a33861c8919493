//! The ports that a test controls, in place of the system's clock and network.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use hookwake_core::ports::{
    Background, Bell, Clock, Http, HttpAnswer, HttpCall, HttpError, Listener, SilentListener, Topic,
};
use hookwake_core::{BellKind, HostTraits, Timestamp, limits};
use http::Response;

/// The limits of the native host.
pub const TRAITS: HostTraits = HostTraits {
    bell: BellKind::Internal,
    max_wait: Duration::from_secs(600),
    max_body_bytes: 100 * limits::MIB,
    is_one_process: true,
    deliveries_per_tick: 32,
    attempts_per_endpoint: 16,
    largest_store_megabytes: None,
};

/// A clock that moves only when a test moves it, or when the gateway sleeps on it.
pub struct FakeClock(AtomicI64);

impl FakeClock {
    pub fn at(millis: i64) -> Arc<Self> {
        Arc::new(Self(millis.into()))
    }

    pub fn set_back(&self, by: Duration) {
        self.0.store((self.now() - by).millis(), Ordering::SeqCst);
    }

    pub fn advance(&self, by: Duration) {
        self.0.store((self.now() + by).millis(), Ordering::SeqCst);
    }
}

#[async_trait]
impl Clock for FakeClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.0.load(Ordering::SeqCst))
    }

    async fn sleep(&self, duration: Duration) {
        // Work that races this sleep as its timeout needs real time in which to win.
        tokio::time::sleep(duration.min(Duration::from_secs(10))).await;
        self.advance(duration);
    }
}

/// A bell that never rings. Tests run each tick themselves.
pub struct SilentBell(pub Arc<FakeClock>);

#[async_trait]
impl Bell for SilentBell {
    fn ring(&self, _: &Topic) {}

    fn tick_at(&self, _: Timestamp) {}

    async fn listen(&self, _: &Topic) -> Box<dyn Listener> {
        Box::new(SilentListener(self.0.clone()))
    }
}

type Answerer = Box<dyn Fn(&HttpCall) -> Response<&'static str> + Send>;

/// Stands in for every server that the gateway calls.
#[derive(Default)]
pub(crate) struct Peer(pub(crate) Mutex<Option<Answerer>>);

#[async_trait]
impl Http for Peer {
    async fn send(&self, call: HttpCall) -> Result<HttpAnswer, HttpError> {
        let response = self.0.lock().unwrap().as_ref().map(|answer| answer(&call));
        let (head, body) = response.ok_or_else(|| HttpError::failed("this test answers no calls"))?.into_parts();
        Ok(HttpAnswer { status: head.status, headers: head.headers, body: body.into(), is_cut: false })
    }
}

pub(crate) struct Tasks;

impl Background for Tasks {
    fn spawn(&self, work: BoxFuture<'static, ()>) {
        tokio::spawn(work);
    }
}
