//! Listing the messages that a reader has not marked, and marking them. `ranges.rs` says how marks are kept.

use hookwake_core::ids::{ChannelId, MessageId};
use hookwake_core::message::Source;
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use serde_json::json;

use super::ranges::{FOR_EVER, holds_a_message, in_channel, in_source};
use super::view::{self, LISTED};
use super::{IN_INBOX, IS_DATED_SINCE, MessageView};
use crate::{HasStore, params};

pub struct UnreadQuery<'a> {
    pub reader: &'a str,
    pub source: Option<Source>,
    pub channel: Option<&'a str>,
    pub since: Option<Timestamp>,
    pub limit: u32,
}

/// The oldest unread messages, in order.
pub async fn list(cx: &Context, query: UnreadQuery<'_>) -> Result<Vec<MessageView>, StoreError> {
    let UnreadQuery { reader, source, channel, since, limit } = query;
    let (scopes, within) = match (channel, source) {
        (Some(channel), _) => (json!([format!("#{channel}")]), in_channel("wanted.value")),
        (None, Some(source)) => (json!([source]), in_source("wanted.value")),
        (None, None) => (json!(Source::ALL), in_source("wanted.value")),
    };
    let within = format!("{within} AND +source = coalesce(:source, source) AND {IS_DATED_SINCE}");
    let of_scope = "reader = :reader AND scope = wanted.value";
    let oldest_of_each = |choice: String| {
        format!(
            "SELECT found.seq FROM json_each(:scopes) AS wanted CROSS JOIN messages AS found
             WHERE found.seq IN ({choice} LIMIT :limit)"
        )
    };
    let in_ranges = oldest_of_each(format!(
        "SELECT seq FROM unread CROSS JOIN {within} AND {of_scope} AND last_seq >= :from
         AND seq BETWEEN max(first_seq, :from) AND last_seq ORDER BY last_seq, seq"
    ));
    let never_marked = oldest_of_each(format!(
        "SELECT seq FROM {within} AND seq >= coalesce((SELECT {FOR_EVER} FROM unread WHERE {of_scope}), :from)
         ORDER BY seq"
    ));
    let unread = format!("{in_ranges} UNION ALL {never_marked} ORDER BY 1 LIMIT :limit");
    let params = params!(
        reader = reader,
        scopes = scopes,
        source = source,
        now = cx.now(),
        since = since.map_or(0, Timestamp::millis),
        from = since.map_or(0, |since| since.millis() + 1),
        limit = limit,
    );
    cx.store().read(params.bind(&view::select(&unread, LISTED))).await?.all()
}

/// How many of `ids` are accepted messages of `channel`.
pub async fn count_in_channel(cx: &Context, ids: &[MessageId], channel: &ChannelId) -> Result<usize, StoreError> {
    let count = "SELECT count(*) FROM json_each(:ids) CROSS JOIN messages ON messages.id = value
                 WHERE channel = :channel AND disposition = 'accepted'";
    Ok(cx.store().read(params!(ids = ids, channel = channel).bind(count)).await?.value()?.unwrap_or(0))
}

/// Cuts the messages `ids` out of the reader's unread ranges. Marking a message again changes nothing.
pub async fn mark_read(cx: &Context, reader: &str, ids: &[MessageId]) -> Result<(), StoreError> {
    let marked = format!(
        "WITH marked AS MATERIALIZED (
             SELECT seq, CASE WHEN by_source THEN source ELSE '#' || channel END AS scope
             FROM json_each(:ids) CROSS JOIN messages ON messages.id = value
             CROSS JOIN (SELECT 1 AS by_source UNION ALL SELECT 0)
             WHERE {IN_INBOX}
         )"
    );
    let next_end =
        "(SELECT min(last_seq) FROM unread WHERE reader = :reader AND scope = marked.scope AND last_seq >= marked.seq)";
    let holds_a_message = holds_a_message();
    let open_scopes =
        format!("{marked} INSERT OR IGNORE INTO unread SELECT DISTINCT :reader, scope, {FOR_EVER}, 0 FROM marked");
    // What lies before each mark becomes a range of its own, and the old range starts after its last mark.
    let split_ranges = format!(
        "{marked}, hits AS MATERIALIZED (
             SELECT marked.scope, seq, first_seq, last_seq FROM marked CROSS JOIN unread
             WHERE reader = :reader AND unread.scope = marked.scope AND last_seq = {next_end} AND first_seq <= seq
         ), before AS (
             SELECT scope, seq - 1 AS last_seq,
                    coalesce(lag(seq) OVER (PARTITION BY scope, last_seq ORDER BY seq) + 1, first_seq) AS first_seq
             FROM hits
         )
         INSERT INTO unread (reader, scope, last_seq, first_seq)
         SELECT :reader, scope, last_seq, first_seq FROM before WHERE {holds_a_message}
         UNION ALL
         SELECT :reader, scope, last_seq, max(seq) + 1 FROM hits WHERE 1 GROUP BY scope, last_seq
         ON CONFLICT DO UPDATE SET first_seq = excluded.first_seq"
    );
    let drop_empty = format!(
        "{marked} DELETE FROM unread
         WHERE (reader, scope, last_seq) IN (SELECT :reader, scope, {next_end} FROM marked)
           AND +last_seq < {FOR_EVER} AND NOT {holds_a_message}"
    );
    let (mut batch, params) = (cx.store().batch(), params!(reader = reader, ids = ids));
    batch.extend([open_scopes, split_ranges, drop_empty].map(|sql| params.bind(&sql)));
    batch.commit().await.map(drop)
}
