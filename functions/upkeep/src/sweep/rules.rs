//! Which messages a sweep may take, as SQL about a row of `messages`.

use hookwake_core::Timestamp;
use hookwake_store::sql::Params;
use hookwake_store::{Cutoff, params};
use serde::{Deserialize, Serialize};

use crate::IS_IMPORTING;

/// Without the newest, its `seq` could be given out again.
pub(super) const IS_NOT_NEWEST: &str = "seq < (SELECT max(seq) FROM messages)";
/// AMC's messages stay. Wallets' mail and hollowed messages have their own times.
pub(super) const IS_SUBJECT: &str = "(disposition != 'hollowed' AND recipient IS NULL AND amc_batch IS NULL)";
pub(super) const HAS_LIVE_KEY: &str =
    "(coalesce(dedupe_key, send_key) IS NOT NULL AND coalesce(dedupe_until, 0) > :now AND received_at < :future)";
/// The condition that joins a message's runs.
pub(super) const ITS_RUNS: &str = "runs.key BETWEEN messages.seq * 64 AND messages.seq * 64 + 63";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Cause {
    Age,
    Size,
}

pub(super) struct Rules {
    pub(super) cause: Cause,
    /// What came or ended after this stays.
    pub(super) cutoff: Cutoff,
    /// The clock's time, less the leaps that do not count towards age.
    pub(super) now: Timestamp,
    /// A later time was written by a wrong clock, and protects nothing.
    pub(super) future: Timestamp,
}

impl Rules {
    pub(super) fn params(&self) -> Params {
        params!(cutoff = self.cutoff.at, cutoff_seq = self.cutoff.seq, now = self.now, future = self.future)
    }

    /// For size, a message with a live key may go too, all but that key.
    pub(super) fn may_go(&self) -> String {
        let is_held_by_key = if self.cause == Cause::Age { HAS_LIVE_KEY } else { "0" };
        format!("({IS_SUBJECT} AND NOT {is_held_by_key} AND NOT {IS_IMPORTING} AND NOT {})", is_in_use())
    }
}

/// A merged run's message is part of its leader's prompt, and the leader has the answer that it is owed.
fn is_in_use() -> String {
    let is_recent = |run: &str| format!("coalesce({run}.finished_at > :cutoff AND {run}.finished_at < :future, 1)");
    format!(
        "(EXISTS (
             SELECT 1 FROM runs WHERE {ITS_RUNS} AND (
                 {}
                 OR EXISTS (SELECT 1 FROM runs AS head WHERE head.key = runs.leader AND {})
                 OR runs.merged_up_to IS NOT NULL AND EXISTS (
                     SELECT 1 FROM runs AS merged
                     WHERE merged.key BETWEEN runs.key AND runs.merged_up_to AND merged.leader = runs.key
                       AND ({} OR {})
                 )
             )
         ) OR {} OR EXISTS (
             SELECT 1 FROM backlog
             WHERE backlog.connector = messages.connector AND backlog.seq = messages.seq AND pop_id IS NULL
         ))",
        is_recent("runs"),
        is_recent("head"),
        is_recent("merged"),
        is_owed("merged.id"),
        is_owed("messages.id"),
    )
}

/// The ids of a message, its runs and its deliveries all have the same ULID after their prefixes.
fn is_owed(id: &str) -> String {
    let prefix = format!("'dlv_' || substr({id}, 5, 26)");
    format!(
        "EXISTS (
             SELECT 1 FROM deliveries INDEXED BY deliveries_by_id
             WHERE deliveries.id BETWEEN {prefix} AND {prefix} || '~' AND deliveries.state NOT IN ('delivered', 'dead')
         )"
    )
}
