//! The `Clock` port on JavaScript's clock and timers.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{Either, select};
use hookwake_core::{Timestamp, ports};
use worker::send::IntoSendFuture;
use worker::{Date, Delay};

pub(crate) struct Clock;

#[async_trait]
impl ports::Clock for Clock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(Date::now().as_millis().cast_signed())
    }

    async fn sleep(&self, duration: Duration) {
        Delay::from(duration).into_send().await;
    }
}

/// Runs `work`, and returns `None` if `limit` passes first.
pub(crate) async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    match select(std::pin::pin!(work), Delay::from(limit)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}
