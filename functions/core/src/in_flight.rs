//! The cap on large bodies that are in memory at once. A Worker has 128 MB for all its requests,
//! and copies a body once more on its way to the blob store.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use crate::{ApiError, Context, Timestamp, limits};

/// The cap is the host's largest body and this much, so that one such body holds up no usual one.
const HEADROOM: usize = 8 * limits::MIB;
/// Waiting is kinder than a 503, since GitHub never tries again. It gives up at 10 seconds.
const PATIENCE: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(50);
/// Cloudflare can abandon a request without dropping anything that it holds.
const LONGEST_HOLD: Duration = Duration::from_secs(180);

/// Room for a body, until it is dropped.
pub struct Room(#[expect(dead_code, reason = "its life is what counts")] Arc<usize>);

#[derive(Default)]
pub(crate) struct InFlight(Mutex<Vec<(Weak<usize>, Timestamp)>>);

impl InFlight {
    fn held(&self, now: Timestamp) -> MutexGuard<'_, Vec<(Weak<usize>, Timestamp)>> {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.retain(|(room, until)| room.strong_count() > 0 && now < *until);
        held
    }

    fn try_take(&self, bytes: usize, cap: usize, now: Timestamp) -> Option<Room> {
        let mut held = self.held(now);
        let taken: usize = held.iter().filter_map(|(room, _)| room.upgrade()).map(|bytes| *bytes).sum();
        (taken + bytes <= cap).then(|| {
            let room = Arc::new(bytes);
            held.push((Arc::downgrade(&room), now + LONGEST_HOLD));
            Room(room)
        })
    }
}

impl Context {
    /// Waits for room for a body of `bytes`. A small one needs none.
    pub async fn make_room(&self, bytes: usize) -> Result<Option<Room>, ApiError> {
        if bytes <= limits::INLINE_BODY_BYTES {
            return Ok(None);
        }
        let (cap, deadline) = (self.host().largest_body + HEADROOM, self.now() + PATIENCE);
        while self.now() < deadline {
            if let Some(room) = self.in_flight().try_take(bytes, cap, self.now()) {
                return Ok(Some(room));
            }
            self.clock().sleep(PAUSE).await;
        }
        Err(ApiError::unavailable("BUSY", format!("other large bodies fill the limit of {cap} bytes in flight"), 5))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_comes_back_when_it_is_dropped_or_abandoned() {
        let (in_flight, now) = (InFlight::default(), Timestamp::from_millis(0));
        let first = in_flight.try_take(6, 10, now).unwrap();
        assert!(in_flight.try_take(5, 10, now).is_none());

        drop(first);
        let _abandoned = in_flight.try_take(10, 10, now).unwrap();
        assert!(in_flight.try_take(1, 10, now).is_none());
        assert!(in_flight.try_take(10, 10, now + LONGEST_HOLD).is_some());
    }
}
