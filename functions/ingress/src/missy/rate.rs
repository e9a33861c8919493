//! Missy's rate limit: sixty calls a minute from each address.
//!
//! Accepted calls are counted in the store. A host that is one process also counts every attempt,
//! in memory. An edge host cannot: counting attempts in the store would let unproved traffic spend its quota.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use hookwake_core::ids::ConnectorId;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_store::messages::limits::CallRate;

const MAX_CALLS: usize = 60;
const WINDOW: Duration = Duration::from_secs(60);
const MAX_ADDRESSES: usize = 10_000;

static ATTEMPTS: LazyLock<Mutex<Attempts>> = LazyLock::new(Mutex::default);

pub(super) fn count_attempt(cx: &Context, connector: &ConnectorId, client: IpAddr) -> Result<(), ApiError> {
    let admit = || ATTEMPTS.lock().unwrap_or_else(PoisonError::into_inner).admit((connector.clone(), client), cx.now());
    if !cx.host().is_one_process || admit() { Ok(()) } else { Err(too_many()) }
}

/// The limit on the calls of `client` that are stored.
pub(super) fn of(client: IpAddr) -> CallRate {
    CallRate { client, max_calls: MAX_CALLS, window: WINDOW }
}

pub(super) async fn check_accepted(cx: &Context, connector: &ConnectorId, client: IpAddr) -> Result<(), ApiError> {
    if of(client).allows_another(cx, connector).await? { Ok(()) } else { Err(too_many()) }
}

fn too_many() -> ApiError {
    ApiError::rate_limited(format!("an address may call {MAX_CALLS} times a minute"), WINDOW.as_secs())
}

/// When each caller was let through, oldest first.
#[derive(Default)]
struct Attempts(HashMap<(ConnectorId, IpAddr), VecDeque<Timestamp>>);

impl Attempts {
    fn admit(&mut self, caller: (ConnectorId, IpAddr), now: Timestamp) -> bool {
        if self.0.len() >= MAX_ADDRESSES && !self.0.contains_key(&caller) {
            self.forget_the_quietest();
        }
        let times = self.0.entry(caller).or_default();
        times.retain(|time| *time > now - WINDOW && *time <= now);
        let is_admitted = times.len() < MAX_CALLS;
        if is_admitted {
            times.push_back(now);
        }
        is_admitted
    }

    /// Forgets a tenth of the addresses at once, so that a flood of new addresses does not scan the table for each.
    fn forget_the_quietest(&mut self) {
        let mut callers: Vec<_> =
            self.0.iter().map(|(caller, times)| (times.back().copied(), caller.clone())).collect();
        callers.sort_unstable();
        for (_, caller) in callers.iter().take(MAX_ADDRESSES / 10) {
            self.0.remove(caller);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(number: u32) -> (ConnectorId, IpAddr) {
        ("missy".parse().unwrap(), IpAddr::from(number.to_be_bytes()))
    }

    #[test]
    fn the_window_slides() {
        let (mut attempts, at) = (Attempts::default(), |seconds: i64| Timestamp::from_millis(seconds * 1000));
        assert!((0..60).all(|second| attempts.admit(caller(1), at(second))));
        assert!(!attempts.admit(caller(1), at(59)));
        assert!(attempts.admit(caller(2), at(59)));
        assert_eq!([attempts.admit(caller(1), at(60)), attempts.admit(caller(1), at(60))], [true, false]);
    }

    #[test]
    fn at_most_ten_thousand_addresses_are_tracked_and_the_oldest_go_first() {
        let mut attempts = Attempts::default();
        for number in 0..25_000 {
            attempts.admit(caller(number), Timestamp::from_millis(number.into()));
            assert!(attempts.0.len() <= MAX_ADDRESSES);
        }
        assert!(attempts.0.contains_key(&caller(16_000)) && !attempts.0.contains_key(&caller(14_000)));
    }
}
