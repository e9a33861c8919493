//! Which messages a sweep may take, as SQL about a row of `messages`.

use super::Cause;
use crate::keys;
use crate::transfer::IS_IMPORTING;

/// The newest message always stays, or its `seq` could be given out again.
pub(super) const IS_NOT_NEWEST: &str = "seq < (SELECT max(seq) FROM messages)";
/// Messages imported from AMC are never swept. Wallets' mail and hollowed messages expire by rules of their own.
pub(super) const IS_SWEEPABLE: &str = "(disposition != 'hollowed' AND recipient IS NULL AND amc_batch IS NULL)";
pub(super) const HAS_LIVE_KEY: &str =
    "(coalesce(dedupe_key, send_key) IS NOT NULL AND coalesce(dedupe_until, 0) > :now AND received_at < :future)";

/// The condition that joins a message's runs.
pub(super) fn its_runs() -> String {
    keys::is_run_of("runs.key", "messages.seq")
}

/// A live dedupe key protects a message from the sweep by age. The sweep by size hollows it instead.
pub(super) fn is_deletable(cause: Cause) -> String {
    let is_held_by_key = if cause == Cause::Age { HAS_LIVE_KEY } else { "0" };
    format!("({IS_SWEEPABLE} AND NOT {is_held_by_key} AND NOT {IS_IMPORTING} AND NOT {})", is_in_use())
}

/// A message is in use while it has an open or recent run, an open delivery, or an unread place in a backlog.
/// Merged runs and their leader protect each other, because they share one prompt and one answer.
fn is_in_use() -> String {
    let is_recent = |run: &str| format!("coalesce({run}.finished_at > :cutoff AND {run}.finished_at < :future, 1)");
    format!(
        "(EXISTS (
             SELECT 1 FROM runs WHERE {} AND (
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
        its_runs(),
        is_recent("runs"),
        is_recent("head"),
        is_recent("merged"),
        has_open_delivery("merged.id"),
        has_open_delivery("messages.id"),
    )
}

fn has_open_delivery(id: &str) -> String {
    format!(
        "EXISTS (
             SELECT 1 FROM deliveries INDEXED BY deliveries_by_id
             WHERE {} AND deliveries.state NOT IN ('delivered', 'dead')
         )",
        keys::is_delivery_of("deliveries.id", id)
    )
}
