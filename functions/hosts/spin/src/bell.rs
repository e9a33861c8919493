//! The `Bell` port where no request can reach another: rings are lost, and a tick that is asked
//! for is remembered until the response has gone.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use hookwake_core::Timestamp;
use hookwake_core::ports::{self, Listener, SilentListener, Topic};

use crate::clock::Clock;

#[derive(Default)]
pub(crate) struct Bell {
    next_tick: Mutex<Option<Timestamp>>,
}

impl Bell {
    pub(crate) fn next_tick(&self) -> Option<Timestamp> {
        *self.lock()
    }

    pub(crate) fn forget_tick(&self) {
        self.lock().take();
    }

    fn lock(&self) -> MutexGuard<'_, Option<Timestamp>> {
        self.next_tick.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl ports::Bell for Bell {
    fn ring(&self, _: &Topic) {}

    fn tick_at(&self, at: Timestamp) {
        let mut next = self.lock();
        *next = Some(next.map_or(at, |next| next.min(at)));
    }

    async fn listen(&self, _: &Topic) -> Box<dyn Listener> {
        Box::new(SilentListener(Arc::new(Clock)))
    }
}
