//! The cap on large bodies that are in memory at once. A Worker has 128 MB for all its requests,
//! and copies a body once more on its way to the blob store.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use crate::{ApiError, Context, Timestamp, limits};

/// The cap is the host's largest body and this much, so that one such body holds up no usual one.
const HEADROOM: usize = 8 * limits::MIB;
/// A call waits this long for room before its 503, because GitHub never retries and gives up after 10 seconds.
const TIMEOUT: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(50);
/// Cloudflare can abandon a request without dropping anything that it holds.
const MAX_HOLD: Duration = Duration::from_secs(180);
/// Parsing or hashing this many bytes takes about a millisecond.
const MAX_QUICK_BYTES: usize = 64 * limits::KIB;

/// Room for a body, until it is dropped.
pub struct Room(#[expect(dead_code, reason = "its life is what counts")] Arc<usize>);

#[derive(Default)]
pub(crate) struct InFlight {
    held: Ledger,
    wanted: Ledger,
}

/// Amounts of bytes, each of which counts until its [`Room`] is dropped or its time is up.
#[derive(Default)]
struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries(Vec<(Weak<usize>, Timestamp)>);

impl Ledger {
    fn at(&self, now: Timestamp) -> MutexGuard<'_, Entries> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.0.retain(|(room, until)| room.strong_count() > 0 && now < *until);
        entries
    }
}

impl Entries {
    fn amounts(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|(room, _)| room.upgrade()).map(|bytes| *bytes)
    }

    fn add(&mut self, bytes: usize, until: Timestamp) -> Room {
        let room = Arc::new(bytes);
        self.0.push((Arc::downgrade(&room), until));
        Room(room)
    }
}

impl InFlight {
    /// The smallest waiting body goes first, so that a few huge ones cannot keep out all the others.
    fn try_take(&self, bytes: usize, cap: usize, now: Timestamp) -> Option<Room> {
        let is_next = self.wanted.at(now).amounts().all(|other| bytes <= other);
        let mut held = self.held.at(now);
        (is_next && held.amounts().sum::<usize>() + bytes <= cap).then(|| held.add(bytes, now + MAX_HOLD))
    }
}

impl Context {
    /// Waits for room for a body of `bytes`. A small one needs none.
    pub async fn make_room(&self, bytes: usize) -> Result<Option<Room>, ApiError> {
        if bytes <= limits::INLINE_BODY_BYTES {
            return Ok(None);
        }
        let (in_flight, cap) = (self.in_flight(), self.host().max_body_bytes + HEADROOM);
        let mut _waiting = None;
        for _ in 0..TIMEOUT.as_millis() / PAUSE.as_millis() {
            let now = self.now();
            if let Some(room) = in_flight.try_take(bytes, cap, now) {
                return Ok(Some(room));
            }
            _waiting = Some(in_flight.wanted.at(now).add(bytes, now + TIMEOUT));
            self.clock().sleep(PAUSE).await;
        }
        Err(ApiError::unavailable("BUSY", format!("other large bodies fill the limit of {cap} bytes in flight"), 5))
    }

    /// Whether any request is waiting in [`Self::make_room`].
    pub fn is_room_wanted(&self) -> bool {
        self.in_flight().wanted.at(self.now()).amounts().next().is_some()
    }

    /// To be called before parsing, hashing or searching `bytes`. See [`crate::ports::Background::offload`].
    pub async fn offload_if_large(&self, bytes: usize) {
        if bytes > MAX_QUICK_BYTES {
            self.background().offload().await;
        }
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
        assert!(in_flight.try_take(10, 10, now + MAX_HOLD).is_some());
    }

    #[test]
    fn a_body_lets_a_smaller_one_that_waits_go_first() {
        let (in_flight, now) = (InFlight::default(), Timestamp::from_millis(0));
        let _waiting = in_flight.wanted.at(now).add(2, now + TIMEOUT);

        assert!(in_flight.try_take(9, 10, now).is_none());
        assert!(in_flight.try_take(2, 10, now).is_some());
    }
}
