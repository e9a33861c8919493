//! The `Clock` port.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use futures_util::future::join_all;
use hookwake_core::Timestamp;
use hookwake_store::HasStore;

use crate::Bench;

/// Timers and the clock round to milliseconds, each in its own way.
const ROUNDING_MS: u128 = 5;

pub(crate) async fn now_is_the_time_of_day(bench: &Bench) -> Result<()> {
    let stores_time = bench.cx.store().read("SELECT unixepoch() * 1000").await?.value::<Timestamp>()?;
    let (now, stores_time) = (bench.cx.now(), stores_time.context("the store has no time")?);
    ensure!(now.millis().abs_diff(stores_time.millis()) < 10_000, "it is {now}, and {stores_time} in the store");
    Ok(())
}

pub(crate) async fn a_sleep_lasts_as_long_as_asked(bench: &Bench) -> Result<()> {
    lasts(bench, 0..2_000, bench.cx.clock().sleep(Duration::ZERO)).await?;
    lasts(bench, 300..2_000, bench.cx.clock().sleep(Duration::from_millis(300))).await
}

pub(crate) async fn sleeps_overlap(bench: &Bench) -> Result<()> {
    let sleeps = (0..20).map(|_| bench.cx.clock().sleep(Duration::from_millis(300)));
    lasts(bench, 300..3_000, join_all(sleeps)).await.map(drop)
}

/// Fails unless the time that `work` takes is within `millis`.
pub(crate) async fn lasts<T>(bench: &Bench, millis: Range<u128>, work: impl Future<Output = T>) -> Result<T> {
    let began = bench.cx.now();
    let output = work.await;
    let took = began.until(bench.cx.now()).as_millis();
    ensure!(millis.contains(&(took + ROUNDING_MS)), "it took {took} ms, not {millis:?}");
    Ok(output)
}
