//! What was said in a run's channel before it, for an agent that has no memory of that.

use std::time::Duration;

use crate::HasStore;
use crate::keys::RUN_KEY;
use crate::messages::DATE;
use crate::params;
use crate::sql::flag_column;
use hookwake_core::Context;
use hookwake_core::ids::RunId;
use hookwake_core::ports::StoreError;
use serde::Deserialize;

use super::protocol::{History, HistoryQuery, Said};

const MOST_MESSAGES: u32 = 20;
const LONGEST_TEXT_CHARS: u32 = 4000;

#[derive(Deserialize)]
struct Row {
    #[serde(deserialize_with = "flag_column")]
    is_ours: bool,
    sender: Option<String>,
    text: Option<String>,
    run: Option<RunId>,
    answer: Option<String>,
}

pub async fn before(cx: &Context, run: &RunId, query: &HistoryQuery) -> Result<History, StoreError> {
    let (message, slot) = run.parts();
    let params = params!(message = message, slot = slot, since = cx.now() - Duration::from_secs(query.seconds.into()));
    // A burst's answer follows the last of its messages.
    let recent = format!(
        "SELECT direction = 'outbound' AS is_ours, coalesce(sender_name, sender) AS sender, earlier.id AS run,
                substr(coalesce(text, CASE WHEN body_storage != 'base64' THEN body END), 1, {LONGEST_TEXT_CHARS}) AS text,
                substr(earlier.answer, 1, {LONGEST_TEXT_CHARS}) AS answer
         FROM runs AS this CROSS JOIN messages INDEXED BY messages_by_channel
         LEFT JOIN runs AS earlier ON earlier.key = (
             SELECT min(head.key) FROM runs AS own CROSS JOIN runs AS head ON head.key = coalesce(own.leader, own.key)
             WHERE own.key BETWEEN seq * 64 AND seq * 64 + 63 AND +own.agent = this.agent AND head.state = 'complete'
               AND own.key = coalesce(head.merged_up_to, head.key)
         )
         WHERE this.key = {RUN_KEY} AND messages.channel = this.channel AND disposition = 'accepted'
           AND seq < this.key / 64 AND seq > :since AND {DATE} > :since
         ORDER BY seq DESC LIMIT {MOST_MESSAGES}"
    );
    let rows: Vec<Row> = cx.store().read(params.bind(&recent)).await?.all()?;
    let mut history = History { last_run: rows.iter().find_map(|row| row.run.clone()), said: Vec::new() };
    for Row { is_ours, sender, text, answer, .. } in rows.into_iter().rev() {
        // An answer that was posted is also a message.
        let is_known = is_ours && history.said.iter().any(|said| said.is_ours && Some(&said.text) == text.as_ref());
        history.said.extend(text.filter(|_| !is_known).map(|text| Said { is_ours, sender, text }));
        history.said.extend(answer.map(|text| Said { is_ours: true, sender: None, text }));
    }
    Ok(history)
}
