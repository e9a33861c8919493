//! The `Clock` port on the system's clock and tokio's timers.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use hookwake_core::Timestamp;
use hookwake_core::ports::Clock;

pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}
