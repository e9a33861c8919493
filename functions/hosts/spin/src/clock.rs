//! The `Clock` port on WASI's clocks.

use std::task::Poll;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use hookwake_core::{Timestamp, ports};
use spin_executor::{CancelOnDropToken, push_waker_and_get_token};
use wasi::clocks::monotonic_clock;

pub(crate) struct Clock;

#[async_trait]
impl ports::Clock for Clock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    async fn sleep(&self, duration: Duration) {
        let end = monotonic_clock::now().saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX));
        let mut alarm: Option<CancelOnDropToken> = None;
        std::future::poll_fn(|task| {
            if monotonic_clock::now() >= end {
                return Poll::Ready(());
            }
            alarm.replace(
                push_waker_and_get_token(monotonic_clock::subscribe_instant(end), task.waker().clone()).into(),
            );
            Poll::Pending
        })
        .await;
    }
}
