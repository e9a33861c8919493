//! Keeping every reader's unread stretches true when messages leave the past, or are put into it.

use hookwake_core::sql::Statement;
use hookwake_store::params;
use hookwake_store::sql::Params;
use serde::Serialize;

use crate::IN_INBOX;
use crate::unread::{FOR_EVER, holds_a_message, in_channel};

/// Everyone who has marked a message, found by one index seek each.
const READERS: &str = "
    WITH RECURSIVE readers (name) AS (
        SELECT min(reader) FROM unread
        UNION ALL
        SELECT (SELECT min(reader) FROM unread WHERE reader > name) FROM readers WHERE name IS NOT NULL
    )";
const BOTH_SCOPES: &str = "(SELECT 1 AS by_source UNION ALL SELECT 0)";

/// Where a message was.
#[derive(Serialize)]
pub struct Spot<'a> {
    pub seq: i64,
    pub source: &'a str,
    pub channel: &'a str,
}

/// For the end of a batch that deletes messages: drops the stretches that have become empty, and with
/// a channel's last message also the one that never ends.
pub fn drop_empty(spots: &[Spot<'_>]) -> Statement {
    // Without the outer SELECT, SQLite would scan the table for the rows of a UNION.
    params!(spots = spots).bind(&format!(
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
    ))
}

/// For the end of a batch that stores messages under past times, whose `seq` the query `added` returns.
/// One that lands between a reader's stretches would pass for read.
pub fn leave_unread(params: &Params, added: &str) -> Statement {
    params.bind(&format!(
        "{READERS}, added AS MATERIALIZED (
             SELECT seq, CASE WHEN by_source THEN source ELSE '#' || channel END AS within
             FROM messages NOT INDEXED CROSS JOIN {BOTH_SCOPES} WHERE seq IN ({added}) AND {IN_INBOX}
         )
         INSERT OR IGNORE INTO unread (reader, scope, last_seq, first_seq)
         SELECT name, within, seq, seq FROM readers CROSS JOIN added WHERE seq < (
             SELECT first_seq FROM unread WHERE reader = name AND scope = within AND last_seq >= seq
             ORDER BY last_seq LIMIT 1
         )"
    ))
}
