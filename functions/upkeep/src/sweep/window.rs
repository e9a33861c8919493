//! One step of a sweep: looking at the next messages, and deleting those that may go.

use hookwake_core::Context;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_store::HasStore;
use hookwake_store::messages::ranges::{self, Spot};
use hookwake_store::params;
use hookwake_store::sql::flag_column;
use serde::Deserialize;

use super::cursor::{Cursor, IS_UNMOVED};
use super::rules::{HAS_LIVE_KEY, IS_NOT_NEWEST, ITS_RUNS, Rules};
use crate::transfer::tables::bytes_in;

const MOST_MESSAGES: u32 = 200;
/// About what a message's small columns, its run and their index entries take.
const OVERHEAD_BYTES: u64 = 1000;

#[derive(Deserialize)]
struct Seen {
    seq: i64,
    source: String,
    channel: String,
    #[serde(deserialize_with = "flag_column")]
    may_go: bool,
    bytes: u64,
}

/// With `excess`, it stops once about that many bytes are freed. Returns whether it saw any message.
pub(super) async fn sweep(
    cx: &Context,
    rules: &Rules,
    cursor: &Cursor,
    excess: Option<u64>,
) -> Result<bool, StoreError> {
    let mut to_free = excess.unwrap_or(u64::MAX);
    let (mut going, mut last_seq) = (Vec::new(), None);
    for seen in look(cx, rules, cursor, excess.is_some()).await? {
        last_seq = Some(seen.seq);
        if seen.may_go {
            to_free = to_free.saturating_sub(seen.bytes + OVERHEAD_BYTES);
            going.push(seen);
        }
        if to_free == 0 {
            break;
        }
    }
    let Some(last_seq) = last_seq else { return Ok(false) };
    let mut batch = if going.is_empty() { Vec::new() } else { delete(rules, cursor, &going) };
    batch.push(cursor.move_to(last_seq, rules.now));
    let [] = cx.store().write(batch).await?;
    if !going.is_empty() {
        tracing::info!(count = going.len(), cause = ?rules.cause, "finished messages swept");
    }
    Ok(true)
}

async fn look(cx: &Context, rules: &Rules, cursor: &Cursor, weighs: bool) -> Result<Vec<Seen>, StoreError> {
    let bytes = format!(
        "{} + (SELECT coalesce(sum({}), 0) FROM runs WHERE {ITS_RUNS})",
        bytes_in(&["headers", "query", "text", "body"]),
        bytes_in(&["template", "answer"])
    );
    let window = format!(
        "SELECT seq, source, channel, {} AS may_go, {} AS bytes FROM messages
         WHERE seq > :after AND seq <= min(:cutoff_seq, (SELECT max(seq) FROM messages) - 1)
         ORDER BY seq LIMIT {MOST_MESSAGES}",
        rules.may_go(),
        if weighs { &bytes } else { "0" },
    );
    cx.store().read(rules.params().and(cursor.params()).bind(&window)).await?.all()
}

/// Each statement asks again whether a message may go, since a dead delivery can be sent again at any time.
fn delete(rules: &Rules, cursor: &Cursor, going: &[Seen]) -> Vec<Statement> {
    let params = rules.params().and(cursor.params()).and(params!(
        seqs = Vec::from_iter(going.iter().map(|seen| seen.seq)),
        channels = Vec::from_iter(going.iter().map(|seen| &seen.channel)),
    ));
    let is_chosen = format!(
        "seq IN (SELECT value FROM json_each(:seqs)) AND {IS_UNMOVED} AND {IS_NOT_NEWEST} AND {}",
        rules.may_go()
    );
    let chosen = format!("SELECT seq FROM messages WHERE {is_chosen}");
    let runs = format!("SELECT key FROM messages CROSS JOIN runs WHERE seq IN ({chosen}) AND {ITS_RUNS}");
    let in_its_channel = "channel IN (SELECT value FROM json_each(:channels))";
    let statements = [
        format!(
            "INSERT OR REPLACE INTO discarded_blobs (key) SELECT id FROM messages WHERE body_storage = 'blob' AND {is_chosen}"
        ),
        format!("DELETE FROM approvals WHERE run IN ({runs})"),
        format!("DELETE FROM runs WHERE key IN ({runs})"),
        format!(
            "DELETE FROM backlog WHERE (connector, seq) IN (SELECT connector, seq FROM messages WHERE {is_chosen})"
        ),
        format!(
            "UPDATE messages
             SET disposition = 'hollowed', reason = 'its content was deleted to make room', rate_key = NULL,
                 sender = NULL, sender_name = NULL, person = NULL, attachments = '[]', headers = '{{}}', query = '{{}}',
                 body_size = 0, body_storage = 'text', text = NULL, body = NULL
             WHERE {HAS_LIVE_KEY} AND {is_chosen}"
        ),
        format!("DELETE FROM messages WHERE {is_chosen}"),
        format!("DELETE FROM send_buckets WHERE {in_its_channel} AND full_at <= :now"),
        format!("DELETE FROM channel_hours WHERE {in_its_channel} AND ends_at <= :now"),
    ];
    let spots = going.iter().map(|seen| Spot { seq: seen.seq, source: &seen.source, channel: &seen.channel });
    let mut batch = Vec::from(hookwake_delivery::forget(&params, &chosen));
    batch.extend(statements.map(|sql| params.bind(&sql)));
    batch.push(ranges::drop_empty(&Vec::from_iter(spots)));
    batch
}
