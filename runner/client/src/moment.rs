//! Time on a machine that sleeps. The monotonic clock stands still meanwhile, and the wall clock
//! can be set back, so time has passed when either says so.

use std::time::{Duration, Instant, SystemTime};

/// How often a timer reads the clocks, and so how soon it notices that the machine has woken.
pub const SLEEP_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// The shortest gap between the two clocks that counts as sleep. It is more than any drift.
const MIN_SLEEP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    wall: SystemTime,
    monotonic: Instant,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: SystemTime::now(), monotonic: Instant::now() }
    }

    pub fn elapsed(self) -> Duration {
        self.monotonic.elapsed().max(self.wall.elapsed().unwrap_or_default())
    }

    pub fn has_slept_since(self) -> bool {
        self.elapsed() > self.monotonic.elapsed() + MIN_SLEEP
    }

    /// Returns when `duration` has passed since this moment.
    pub async fn after(self, duration: Duration) {
        while let Some(left) = duration.checked_sub(self.elapsed()) {
            tokio::time::sleep(left.min(SLEEP_CHECK_INTERVAL)).await;
        }
    }
}

/// `None` if `limit` passes first, awake or asleep.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = work => Some(output),
        () = Moment::now().after(limit) => None,
    }
}
