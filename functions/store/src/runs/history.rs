//! The messages that came before a run in its channel.

use hookwake_core::ids::RunId;
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use serde::Deserialize;

use super::key_params;
use crate::keys::{self, RUN_KEY};
use crate::messages::DATE;
use crate::sql::flag_column;
use crate::{HasStore, params};

const MAX_MESSAGES: u32 = 20;
const MAX_TEXT_CHARS: u32 = 4000;

#[derive(Deserialize)]
pub struct PastMessage {
    #[serde(deserialize_with = "flag_column")]
    pub is_ours: bool,
    pub sender: Option<String>,
    pub text: Option<String>,
    /// The complete run of the same agent that answered it. A burst's run stands with the last of its messages.
    pub run: Option<RunId>,
    pub answer: Option<String>,
}

/// The last few messages since `since`, newest first.
pub async fn messages_before(cx: &Context, run: &RunId, since: Timestamp) -> Result<Vec<PastMessage>, StoreError> {
    let recent = format!(
        "SELECT direction = 'outbound' AS is_ours, coalesce(sender_name, sender) AS sender, earlier.id AS run,
                substr(coalesce(text, CASE WHEN body_storage != 'base64' THEN body END), 1, {MAX_TEXT_CHARS}) AS text,
                substr(earlier.answer, 1, {MAX_TEXT_CHARS}) AS answer
         FROM runs AS this CROSS JOIN messages INDEXED BY messages_by_channel
         LEFT JOIN runs AS earlier ON earlier.key = (
             SELECT min(head.key) FROM runs AS own CROSS JOIN runs AS head ON head.key = coalesce(own.leader, own.key)
             WHERE {is_own} AND +own.agent = this.agent AND head.state = 'complete'
               AND own.key = coalesce(head.merged_up_to, head.key)
         )
         WHERE this.key = {RUN_KEY} AND messages.channel = this.channel AND disposition = 'accepted'
           AND seq < {this_seq} AND seq > :since AND {DATE} > :since
         ORDER BY seq DESC LIMIT {MAX_MESSAGES}",
        is_own = keys::is_run_of("own.key", "seq"),
        this_seq = keys::seq_of_run("this.key"),
    );
    cx.store().read(key_params(run).and(params!(since = since)).bind(&recent)).await?.all()
}
