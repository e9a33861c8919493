//! What a connector can hold a ready run back for: a pause, its channel's hourly cap, or a burst that has not ended.
//!
//! A claim asks this of the runs that it is about to take. One that is held gets a `not_before`, and is
//! asked again then. Meanwhile it has no `ready_at`, so that no claim has to read past it.
//!
//! A pause can hold any number of runs, so they are put aside when it begins or when they are queued, and no claim meets them.

use std::time::Duration;

use crate::HasStore;
use crate::sql::Params;
use crate::{Batch, params};
use hookwake_core::ids::ConnectorId;
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::sql::Statement;
use hookwake_core::{Context, Timestamp};

const HOUR_MS: u32 = 3_600_000;
/// The `not_before` of a run that a pause holds.
pub const NEVER: i64 = Timestamp::NEVER.millis();
/// How far the clocks of an edge's machines may differ. A message from further ahead was dated by a wrong clock.
const CLOCK_SKEW_MS: u32 = 60_000;

/// SQL that ends a run's delay. One that was held takes its place by its message's time.
pub const LIFT: &str = "not_before = NULL, hold = NULL, ready_at = coalesce(ready_at, min(key / 64, :now))";

/// How fast a connector's runs may start.
pub struct Pace {
    /// The silence that ends a burst, and the longest wait for that.
    pub debounce: Option<[Duration; 2]>,
    pub runs_per_hour: Option<u32>,
}

impl Pace {
    /// Stores the pace of the connector `:id` if the SQL `guard` holds, and rings [`Topic::Work`].
    /// `params` must have `:id`, `:now` and whatever `guard` names.
    pub fn save(&self, batch: &mut Batch<'_>, params: &Params, guard: &str) {
        batch.extend(self.set(params, guard));
        batch.ring(Topic::Work);
    }

    /// For the batch that saves the connector `:id`, if `guard` holds.
    pub fn set(&self, params: &Params, guard: &str) -> [Statement; 2] {
        let [pause, longest] = self.debounce.map_or([None; 2], |both| both.map(|time| Some(time.as_millis())));
        let params = params.clone().and(params!(pause = pause, longest = longest, hourly = self.runs_per_hour));
        let set = params.bind(&format!(
            "INSERT INTO connector_states (id, debounce_ms, longest_debounce_ms, runs_per_hour)
             SELECT :id, :pause, :longest, :hourly WHERE {guard}
             ON CONFLICT DO UPDATE SET debounce_ms = :pause, longest_debounce_ms = :longest, runs_per_hour = :hourly"
        ));
        // Pace holds a run for a day at most, so this need not read what pauses hold.
        [set, lift(&params, &format!("not_before < :now + {} AND hold != 'paused'", 25 * HOUR_MS))]
    }
}

/// Lets the next claim ask again of each run that the connector `:id` holds. `params` must also have `:now`.
fn lift_holds(params: &Params) -> Statement {
    lift(params, "not_before IS NOT NULL AND hold IS NOT NULL")
}

fn lift(params: &Params, which: &str) -> Statement {
    params.bind(&format!(
        "UPDATE runs INDEXED BY runs_delayed SET {LIFT}
         WHERE {which} AND (SELECT connector FROM messages WHERE seq = key / 64) = :id"
    ))
}

pub async fn pause_connector(cx: &Context, id: &ConnectorId, is_paused: bool) -> Result<(), StoreError> {
    let params = params!(id = id, now = cx.now(), at = is_paused.then(|| cx.now()));
    let set = params.bind(
        "INSERT INTO connector_states (id, paused_at) VALUES (:id, :at) ON CONFLICT DO UPDATE SET paused_at = :at",
    );
    let put_aside = params.bind(&format!(
        "UPDATE runs INDEXED BY runs_ready SET not_before = {NEVER}, hold = 'paused', ready_at = NULL
         WHERE state = 'ready' AND not_before IS NULL AND (SELECT connector FROM messages WHERE seq = key / 64) = :id"
    ));
    let [] = cx.store().write(vec![set, if is_paused { put_aside } else { lift_holds(&params) }]).await?;
    cx.bell().ring(&Topic::Work);
    Ok(())
}

/// SQL for those of the runs with the given `keys` that are held at `:now`: `held_key`, `reason` and `until`.
pub fn held_among(keys: &str) -> String {
    format!(
        "SELECT held_key, reason,
                CASE reason WHEN 'paused' THEN {NEVER} WHEN 'hourly' THEN hour_ends ELSE burst_ends END AS until
         FROM (
             SELECT *, CASE WHEN paused_at THEN 'paused' WHEN hour_ends > :now THEN 'hourly'
                            WHEN burst_ends > :now AND burst_ends <= :now + debounce_ms + {CLOCK_SKEW_MS} THEN 'burst' END AS reason
             FROM (
                 SELECT asked.key AS held_key, paused_at, debounce_ms,
                        (SELECT ends_at FROM channel_hours AS hour
                         WHERE hour.channel = asked.channel AND hour.runs >= runs_per_hour) AS hour_ends,
                        CASE WHEN attempt = 0 AND debounce_ms > 0 THEN min(received_at + longest_debounce_ms, debounce_ms + (
                            SELECT received_at FROM messages WHERE seq = (
                                SELECT max(key) FROM runs INDEXED BY runs_open
                                WHERE agent = asked.agent AND channel = asked.channel AND finished_at IS NULL
                            ) / 64
                        )) END AS burst_ends
                 FROM runs AS asked CROSS JOIN messages ON seq = asked.key / 64
                 CROSS JOIN connector_states ON connector_states.id = connector
                 WHERE asked.key IN ({keys})
             )
         ) WHERE reason IS NOT NULL"
    )
}

/// Counts the runs that `started` selects against their channels' caps.
pub fn count_starts(started: &str) -> String {
    format!(
        "INSERT INTO channel_hours
         SELECT runs.channel, :now + {HOUR_MS}, 1 FROM runs CROSS JOIN messages ON seq = key / 64
         CROSS JOIN connector_states ON connector_states.id = connector WHERE {started} AND runs_per_hour
         ON CONFLICT DO UPDATE SET runs = 1 + runs * (ends_at > :now),
                                   ends_at = CASE WHEN ends_at > :now THEN ends_at ELSE excluded.ends_at END"
    )
}

/// Takes that back for the run that `deferred` selects.
pub fn uncount_start(deferred: &str) -> String {
    format!(
        "UPDATE channel_hours SET runs = max(runs - 1, 0) WHERE channel IN (SELECT channel FROM runs WHERE {deferred})"
    )
}
