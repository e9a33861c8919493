//! The `Bell` port within one process.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use hookwake_core::Timestamp;
use hookwake_core::ports::{self, Clock, Topic};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Timers stand still while a laptop sleeps, so the wall clock is read this often.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Bell {
    topics: Topics,
    next_tick: watch::Sender<Option<Timestamp>>,
    silenced: CancellationToken,
}

/// The topics that have a listener.
#[derive(Clone, Default)]
struct Topics(Arc<Mutex<HashMap<Topic, watch::Sender<()>>>>);

impl Topics {
    fn lock(&self) -> MutexGuard<'_, HashMap<Topic, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Bell {
    /// Ends every wait, now and from now on.
    pub(crate) fn silence(&self) {
        self.silenced.cancel();
    }

    /// Returns at the earliest time that a tick was asked for, or after `timeout`.
    pub(crate) async fn tick_falls_due(&self, clock: &dyn Clock, timeout: Duration) {
        let latest = clock.now() + timeout;
        ports::Bell::tick_at(self, latest);
        let mut asked = self.next_tick.subscribe();
        loop {
            let now = clock.now();
            let left = now.until(asked.borrow_and_update().unwrap_or(latest));
            // If the clock was set back, the times that were asked for mean nothing. The tick works them out again.
            let was_set_back = now.until(latest) > timeout + CLOCK_CHECK_INTERVAL;
            if left.is_zero() || was_set_back {
                self.next_tick.send_replace(None);
                return;
            }
            let _ = tokio::time::timeout(left.min(CLOCK_CHECK_INTERVAL), asked.changed()).await;
        }
    }
}

#[async_trait]
impl ports::Bell for Bell {
    fn ring(&self, topic: &Topic) {
        if let Some(listeners) = self.topics.lock().get(topic) {
            listeners.send_replace(());
        }
    }

    fn tick_at(&self, at: Timestamp) {
        self.next_tick.send_if_modified(|next| {
            let is_sooner = next.is_none_or(|next| at < next);
            if is_sooner {
                *next = Some(at);
            }
            is_sooner
        });
    }

    async fn listen(&self, topic: &Topic) -> Box<dyn ports::Listener> {
        let rings = Some(self.topics.lock().entry(topic.clone()).or_default().subscribe());
        Box::new(Listener { topic: topic.clone(), topics: self.topics.clone(), rings, silenced: self.silenced.clone() })
    }
}

struct Listener {
    topic: Topic,
    topics: Topics,
    /// Taken when the listener is dropped.
    rings: Option<watch::Receiver<()>>,
    silenced: CancellationToken,
}

#[async_trait]
impl ports::Listener for Listener {
    async fn wait(&mut self, limit: Duration) -> ControlFlow<()> {
        let Some(rings) = &mut self.rings else { return ControlFlow::Break(()) };
        let waited = self.silenced.run_until_cancelled(tokio::time::timeout(limit, rings.changed())).await;
        waited.map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.rings = None;
        let mut topics = self.topics.lock();
        if topics.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            topics.remove(&self.topic);
        }
    }
}
