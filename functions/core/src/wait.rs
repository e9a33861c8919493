//! Holding a request until the store shows something, at a bounded cost.

use std::time::Duration;

use crate::ports::{StoreError, Topic};
use crate::{BellKind, Context};

/// D1 allows an invocation 50 queries, and the request has other things to ask.
const MAX_POLLS: u32 = 20;
/// How many polls are made on a timer, in case the bell is broken. The remaining polls follow rings.
const TIMED_POLLS: u32 = 16;
const MIN_PAUSE: Duration = Duration::from_millis(500);
/// The time between polls on a host that has no bell.
const PAUSE_WITHOUT_BELL: Duration = Duration::from_millis(150);

impl Context {
    /// Calls `poll` now and whenever `topic` rings, until what it finds `is_enough` or `limit`
    /// passes. Returns what it found last.
    pub async fn poll_until<T, Poll>(
        &self,
        topic: &Topic,
        limit: Duration,
        poll: impl Fn() -> Poll,
        is_enough: impl Fn(&T) -> bool,
    ) -> Result<T, StoreError>
    where
        Poll: Future<Output = Result<T, StoreError>>,
    {
        let limit = limit.min(self.host().max_wait);
        let deadline = self.now() + limit;
        // Polls are counted on every host, so that the wait also ends if the clock is set back.
        let (pause, max_polls) = match self.host().bell {
            BellKind::Internal | BellKind::Socket => ((limit / TIMED_POLLS).max(MIN_PAUSE), MAX_POLLS),
            BellKind::Absent => (PAUSE_WITHOUT_BELL, limit.div_duration_f64(PAUSE_WITHOUT_BELL) as u32 + 2),
        };
        // Listening starts before the first poll, or a ring between the two would be lost.
        let mut listener = self.bell().listen(topic).await;
        for _ in 1..max_polls {
            let found = poll().await?;
            let left = self.now().until(deadline);
            if is_enough(&found) || left.is_zero() || listener.wait(pause.min(left)).await.is_break() {
                return Ok(found);
            }
        }
        poll().await
    }
}
