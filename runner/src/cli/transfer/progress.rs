//! A line on stderr now and then, so that long work does not look stuck.

use std::fmt::Arguments;
use std::time::{Duration, Instant};

const EVERY: Duration = Duration::from_secs(2);

pub(super) struct Progress {
    last_told: Instant,
}

impl Progress {
    pub(super) fn start() -> Self {
        Self { last_told: Instant::now() }
    }

    pub(super) fn tell(&mut self, news: Arguments<'_>) {
        if self.last_told.elapsed() >= EVERY {
            self.last_told = Instant::now();
            tracing::info!("{news}");
        }
    }
}
