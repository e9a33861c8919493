//! When and how much to sweep.
//!
//! Finished messages go oldest first: once they are old, or sooner if the store is too large.
//! A tick takes one window of messages, with about 20 statements. If there is nothing to do, it writes nothing.

use std::time::Duration;

use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use hookwake_store::retention::{self, Cause, Sweep, Times};
use hookwake_store::{Cutoff, HasStore, Settings};

/// A younger message stays, however large the store is.
const MIN_AGE: Duration = Duration::from_hours(1);
/// Messages expire in steps of this length, so that a busy gateway does not sweep at every tick.
const STEP_MS: i64 = 15 * 60 * 1000;
/// Each agent's daily totals are kept for the retention period, but at least for this long.
const MIN_TOTALS_RETENTION: Duration = Duration::from_hours(90 * 24);
const MAX_MESSAGES_PER_TICK: u32 = 200;
/// Each blob is a call to the blob store, and a Worker may make only so many calls.
const MAX_BLOBS_PER_TICK: usize = 20;
/// Roughly what a message's small columns, its run and their index entries take.
const OVERHEAD_BYTES: u64 = 1000;

/// Retention's part of the tick. It asks for another tick only while it may be behind, because every host ticks
/// by itself often enough otherwise.
pub async fn tick(cx: &Context) -> Result<Option<Timestamp>, StoreError> {
    let swept_rows = sweep_rows(cx).await?;
    let has_more_blobs = retention::blobs::delete_discarded(cx, MAX_BLOBS_PER_TICK).await?;
    Ok((swept_rows || has_more_blobs).then(|| cx.now()))
}

/// Sweeps one window by age, or else by size. Returns whether there was anything to do.
async fn sweep_rows(cx: &Context) -> Result<bool, StoreError> {
    let settings = Settings::get(cx).await?;
    let into_step = (cx.now() - settings.retention()).millis().rem_euclid(STEP_MS).unsigned_abs();
    let period = settings.retention() + Duration::from_millis(into_step);
    let Some(expired) = cx.store().older_than(period).await? else { return Ok(false) };
    let now = expired.at + period;
    let times =
        Times { now, future: cx.now() + Duration::from_hours(24), oldest_day: now - period.max(MIN_TOTALS_RETENTION) };

    let Some(survey) = retention::survey(cx, times).await?.filter(|survey| !survey.is_importing) else {
        return Ok(false);
    };
    if survey.has_lapsed_keys || survey.has_old_totals {
        retention::delete_lapsed(cx, times).await?;
    }
    let sweep = async |cause, cutoff: Cutoff, excess| {
        let has_begun = survey.age_floor.is_none_or(|floor| floor <= cutoff.at);
        Ok::<_, StoreError>(has_begun && sweep_window(cx, &Sweep::resume(&survey, cause, cutoff, times), excess).await?)
    };

    if sweep(Cause::Age, expired, None).await? {
        return Ok(true);
    }
    // Deleting the lapsed keys may have made enough room. The next tick will see that.
    let Some(limit) = settings.max_store_bytes(cx).filter(|_| !survey.has_lapsed_keys) else {
        return Ok(survey.has_lapsed_keys);
    };
    let size = cx.store().size().await?;
    if size <= limit {
        return Ok(false);
    }
    let Some(cutoff) = cx.store().older_than(MIN_AGE).await? else { return Ok(false) };
    let swept = sweep(Cause::Size, cutoff, Some(size - limit)).await?;
    if !swept {
        tracing::warn!(size, limit, "the store is over largestStoreMegabytes, and nothing more can be swept yet");
    }
    Ok(swept)
}

/// Returns whether the window held any message. With `excess`, it stops once about that many bytes are freed.
async fn sweep_window(cx: &Context, sweep: &Sweep, excess: Option<u64>) -> Result<bool, StoreError> {
    let mut to_free = excess.unwrap_or(u64::MAX);
    let (mut chosen, mut last_seq) = (Vec::new(), None);
    for candidate in sweep.next_window(cx, MAX_MESSAGES_PER_TICK).await? {
        last_seq = Some(candidate.seq);
        if candidate.is_deletable {
            to_free = to_free.saturating_sub(candidate.bytes + OVERHEAD_BYTES);
            chosen.push(candidate);
        }
        if to_free == 0 {
            break;
        }
    }
    let Some(last_seq) = last_seq else { return Ok(false) };
    let revisit_after = Duration::from_hours(if sweep.cause == Cause::Age { 24 } else { 1 });
    sweep.advance(cx, &chosen, last_seq, revisit_after).await?;
    if !chosen.is_empty() {
        tracing::info!(count = chosen.len(), cause = ?sweep.cause, "finished messages swept");
    }
    Ok(true)
}
