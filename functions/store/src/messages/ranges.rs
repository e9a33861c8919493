//! The ranges of `seq` that each reader has not marked, and keeping them true when past messages come and go.
//!
//! A reader has ranges in each scope: a source, or a channel (`#` and its id). In a scope with no ranges, everything is
//! unread. Nothing is kept for a message that is read, so no query grows with those. A range is dropped once it is
//! empty, except for the last, which never ends.

use serde::Serialize;

use super::IN_INBOX;
use crate::sql::Params;
use crate::{Batch, params};

/// The end of a scope's last range: the largest integer that D1 carries exactly.
pub(super) const FOR_EVER: i64 = (1 << 53) - 1;

/// Everyone who has marked a message, found by one index seek each.
const READERS: &str = "
    WITH RECURSIVE readers (name) AS (
        SELECT min(reader) FROM unread
        UNION ALL
        SELECT (SELECT min(reader) FROM unread WHERE reader > name) FROM readers WHERE name IS NOT NULL
    )";
const BOTH_SCOPES: &str = "(SELECT 1 AS by_source UNION ALL SELECT 0)";

/// Where a deleted message was.
#[derive(Serialize)]
pub(crate) struct Spot<'a> {
    pub(crate) seq: i64,
    pub(crate) source: &'a str,
    pub(crate) channel: &'a str,
}

/// For the end of a batch that deletes messages. It drops the ranges that have become empty, and also a channel's
/// endless range if the channel has no message left.
pub(crate) fn drop_empty(batch: &mut Batch<'_>, spots: &[Spot<'_>]) {
    // Without the outer SELECT, SQLite would scan the table for the rows of a UNION.
    batch.push(params!(spots = spots).bind(&format!(
        "{READERS}, gone AS MATERIALIZED (
             SELECT value ->> 'seq' AS place,
                    CASE WHEN by_source THEN value ->> 'source' ELSE '#' || (value ->> 'channel') END AS within
             FROM json_each(:spots) CROSS JOIN {BOTH_SCOPES}
         )
         DELETE FROM unread WHERE (reader, scope, last_seq) IN (SELECT * FROM (
             SELECT name, within,
                    (SELECT min(last_seq) FROM unread WHERE reader = name AND scope = within AND last_seq >= place)
             FROM readers CROSS JOIN gone
             UNION
             SELECT name, within, {FOR_EVER} FROM readers CROSS JOIN gone WHERE within LIKE '#%'
         )) AND CASE WHEN last_seq < {FOR_EVER} THEN NOT {}
                     ELSE scope LIKE '#%' AND NOT EXISTS (SELECT 1 FROM {}) END",
        holds_a_message(),
        in_channel("scope")
    )));
}

/// For the end of a batch that stores messages under past times, whose `seq` the query `added` returns.
/// Without this, a message that lands between two of a reader's ranges would count as read.
pub(crate) fn leave_unread(batch: &mut Batch<'_>, params: &Params, added: &str) {
    batch.push(params.bind(&format!(
        "{READERS}, added AS MATERIALIZED (
             SELECT seq, CASE WHEN by_source THEN source ELSE '#' || channel END AS within
             FROM messages NOT INDEXED CROSS JOIN {BOTH_SCOPES} WHERE seq IN ({added}) AND {IN_INBOX}
         )
         INSERT OR IGNORE INTO unread (reader, scope, last_seq, first_seq)
         SELECT name, within, seq, seq FROM readers CROSS JOIN added WHERE seq < (
             SELECT first_seq FROM unread WHERE reader = name AND scope = within AND last_seq >= seq
             ORDER BY last_seq LIMIT 1
         )"
    )));
}

/// SQL, after `FROM`, for the inbox's messages in a source's scope.
pub(super) fn in_source(scope: &str) -> String {
    format!("messages INDEXED BY messages_inbox WHERE {IN_INBOX} AND source = {scope}")
}

/// SQL, after `FROM`, for the inbox's messages in a channel's scope.
pub(super) fn in_channel(scope: &str) -> String {
    format!("messages INDEXED BY messages_by_channel WHERE {IN_INBOX} AND channel = substr({scope}, 2)")
}

/// SQL that is true of a range that is not empty.
pub(super) fn holds_a_message() -> String {
    format!(
        "CASE WHEN scope LIKE '#%' THEN EXISTS (SELECT 1 FROM {} AND seq BETWEEN first_seq AND last_seq)
         ELSE EXISTS (SELECT 1 FROM {} AND seq BETWEEN first_seq AND last_seq) END",
        in_channel("scope"),
        in_source("scope")
    )
}
