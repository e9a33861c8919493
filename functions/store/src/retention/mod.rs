//! Deleting finished messages, with their runs, deliveries and blobs. The crate `upkeep` decides when and how much.
//!
//! A [`Survey`] tells what there is to do. A [`Sweep`] then reads a window of messages after its cursor, deletes
//! those that its rules allow, and moves the cursor.

pub mod blobs;
mod cursor;
mod rules;
mod window;

use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{Context, Timestamp};
use serde::{Deserialize, Serialize};

use crate::sql::{Params, flag_column};
use crate::transfer::IS_IMPORTING;
use crate::{HasStore, params};
use cursor::Position;
use rules::IS_NOT_NEWEST;

pub use window::{Candidate, Sweep};

const MAX_LAPSED_KEYS: u32 = 200;

/// Why messages are swept. Each cause has a cursor of its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Age,
    Size,
}

/// The times that one tick judges rows by.
#[derive(Clone, Copy)]
pub struct Times {
    /// The clock's time, less the leaps that do not count towards age.
    pub now: Timestamp,
    /// A time after this was written by a wrong clock, and protects nothing.
    pub future: Timestamp,
    /// Agents' daily totals from before this, and runners last seen before it, are old.
    pub oldest_day: Timestamp,
}

impl Times {
    fn params(self) -> Params {
        params!(now = self.now, future = self.future, oldest_day = self.oldest_day)
    }
}

/// What a tick must know before it deletes anything.
#[derive(Deserialize)]
pub struct Survey {
    /// No message counts as older than this. An upgrade sets it, and so does the import of an old export.
    pub age_floor: Option<Timestamp>,
    /// During an import, a message may be here before its open runs are.
    #[serde(deserialize_with = "flag_column")]
    pub is_importing: bool,
    /// Whether any message whose content was swept, and whose row stayed only for its dedupe key, now has an expired
    /// key.
    #[serde(deserialize_with = "flag_column")]
    pub has_lapsed_keys: bool,
    #[serde(deserialize_with = "flag_column")]
    pub has_old_totals: bool,
    #[serde(skip)]
    cursors: Vec<Position>,
}

pub async fn survey(cx: &Context, times: Times) -> Result<Option<Survey>, StoreError> {
    let select = times.params().bind(&format!(
        "SELECT (SELECT since FROM age_floor WHERE since < :future) AS age_floor, {IS_IMPORTING} AS is_importing,
                EXISTS ({}) AS has_lapsed_keys,
                EXISTS (SELECT 1 FROM agent_days WHERE day < :oldest_day) AS has_old_totals",
        lapsed_keys()
    ));
    let mut batch = cx.store().batch();
    let (survey, cursors) = (batch.query(select, Rows::first), batch.query("SELECT * FROM sweeps", Rows::all));
    let mut results = batch.read().await?;
    let cursors = results.take(cursors)?;
    Ok(results.take(survey)?.map(|survey| Survey { cursors, ..survey }))
}

/// Deletes some hollowed messages whose keys have lapsed, and all old daily totals and runners.
pub async fn delete_lapsed(cx: &Context, times: Times) -> Result<(), StoreError> {
    let (mut batch, params) = (cx.store().batch(), times.params());
    batch.push(params.bind(&format!("DELETE FROM messages WHERE seq IN ({})", lapsed_keys())));
    batch.push(params.bind("DELETE FROM agent_days WHERE day < :oldest_day"));
    batch.push(params.bind("DELETE FROM runners WHERE seen_at < :oldest_day"));
    batch.commit().await.map(drop)
}

fn lapsed_keys() -> String {
    format!(
        "SELECT seq FROM messages INDEXED BY messages_hollowed
         WHERE disposition = 'hollowed' AND dedupe_until <= :now AND {IS_NOT_NEWEST} LIMIT {MAX_LAPSED_KEYS}"
    )
}
