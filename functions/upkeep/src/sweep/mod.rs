//! Deleting finished messages with all that hangs on them, oldest first: when they are old, and
//! sooner when the store is too large.
//!
//! A tick takes one window of messages, with about 20 statements. With nothing to do it writes nothing.

mod blobs;
mod cursor;
mod rules;
mod window;

use std::time::Duration;

use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::sql::flag_column;
use hookwake_store::{Cutoff, Settings, params};
use serde::Deserialize;

use crate::IS_IMPORTING;
use cursor::Cursors;
use rules::{Cause, IS_NOT_NEWEST, Rules};

/// What is younger stays, however large the store is.
const SHORTEST_PERIOD: Duration = Duration::from_hours(1);
/// Messages expire in steps of this many milliseconds, so that a busy gateway does not sweep at every tick.
const STEP: i64 = 15 * 60 * 1000;
/// Each agent's daily figures are kept for the retention period, or for this long if that is shorter.
const SHORTEST_TALLIES: Duration = Duration::from_hours(90 * 24);
const MOST_KEYS_AT_ONCE: u32 = 200;

#[derive(Deserialize)]
struct Conditions {
    age_floor: Option<Timestamp>,
    /// Then a message may be here before its open runs are.
    #[serde(deserialize_with = "flag_column")]
    is_importing: bool,
    #[serde(deserialize_with = "flag_column")]
    has_lapsed_keys: bool,
    #[serde(deserialize_with = "flag_column")]
    has_old_tallies: bool,
}

/// Retention's part of the tick. Returns a time only while it may be behind: every host ticks unasked
/// often enough for the rest.
pub async fn tick(cx: &Context) -> Result<Option<Timestamp>, StoreError> {
    let swept_rows = sweep_rows(cx).await?;
    let has_more_blobs = blobs::delete_discarded(cx).await?;
    Ok((swept_rows || has_more_blobs).then(|| cx.now()))
}

/// Does the first thing that there is to do, and returns whether there was one.
async fn sweep_rows(cx: &Context) -> Result<bool, StoreError> {
    let settings = Settings::get(cx).await?;
    let into_step = (cx.now() - settings.retention()).millis().rem_euclid(STEP).unsigned_abs();
    let period = settings.retention() + Duration::from_millis(into_step);
    let Some(expired) = cx.store().older_than(period).await? else { return Ok(false) };
    let (now, future) = (expired.at + period, cx.now() + Duration::from_hours(24));

    let params = params!(now = now, future = future, oldest_day = now - period.max(SHORTEST_TALLIES));
    let lapsed = format!(
        "SELECT seq FROM messages INDEXED BY messages_hollowed
         WHERE disposition = 'hollowed' AND dedupe_until <= :now AND {IS_NOT_NEWEST} LIMIT {MOST_KEYS_AT_ONCE}"
    );
    let conditions = params.bind(&format!(
        "SELECT (SELECT since FROM age_floor WHERE since < :future) AS age_floor, {IS_IMPORTING} AS is_importing,
                EXISTS ({lapsed}) AS has_lapsed_keys,
                EXISTS (SELECT 1 FROM agent_days WHERE day < :oldest_day) AS has_old_tallies"
    ));
    let [conditions, cursors] = cx.store().read_together([conditions, Cursors::query()]).await?;
    let Some(conditions) = conditions.first::<Conditions>()?.filter(|conditions| !conditions.is_importing) else {
        return Ok(false);
    };
    if conditions.has_lapsed_keys || conditions.has_old_tallies {
        let batch = [
            &format!("DELETE FROM messages WHERE seq IN ({lapsed})"),
            "DELETE FROM agent_days WHERE day < :oldest_day",
            "DELETE FROM runners WHERE seen_at < :oldest_day",
        ];
        let [] = cx.store().write(batch.map(|sql| params.bind(sql)).into()).await?;
    }
    let cursors = Cursors::of(cursors)?;
    let sweep = async |cause, cutoff: Cutoff, excess| {
        let has_begun = conditions.age_floor.is_none_or(|floor| floor <= cutoff.at);
        let rules = Rules { cause, cutoff, now, future };
        Ok::<_, StoreError>(has_begun && window::sweep(cx, &rules, &cursors.for_a_sweep(&rules), excess).await?)
    };

    if sweep(Cause::Age, expired, None).await? {
        return Ok(true);
    }
    // What has just been deleted may be enough, and the next tick will see that.
    let Some(limit) = settings.largest_store(cx).filter(|_| !conditions.has_lapsed_keys) else {
        return Ok(conditions.has_lapsed_keys);
    };
    let size = cx.store().size().await?;
    if size <= limit {
        return Ok(false);
    }
    let Some(cutoff) = cx.store().older_than(SHORTEST_PERIOD).await? else { return Ok(false) };
    let swept = sweep(Cause::Size, cutoff, Some(size - limit)).await?;
    if !swept {
        tracing::warn!(size, limit, "the store is over largestStoreMegabytes, and nothing more can be swept yet");
    }
    Ok(swept)
}
