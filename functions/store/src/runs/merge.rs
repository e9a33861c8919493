//! One run for a burst. At its claim, a run takes those of its automation that wait behind it, and they share its fate.
//!
//! Runs of other automations may lie between them. Those keep their places, and are merged when their turn comes.

use hookwake_core::limits;

/// The rest of a longer backlog make further runs.
const MOST_MESSAGES: u32 = 200;
/// Of their calls together. Where the calls are the prompt, that has to hold them all.
const MOST_BYTES: usize = 8 * limits::MIB;
const MOST_TEXT_BYTES: usize = limits::PROMPT_BYTES - 64 * limits::KIB;

/// For the runs that `started` selects, where their connector asks for it.
pub fn statements(started: &str) -> [String; 2] {
    let connector = "(SELECT connector FROM messages WHERE seq = runs.key / 64)";
    [
        format!(
            "UPDATE runs SET merged_up_to = max(coalesce(merged_up_to, key), coalesce((
                 SELECT max(key) FROM (
                     SELECT key, min(fits) OVER earlier AS all_fit, sum(bytes) OVER earlier AS bytes FROM (
                         SELECT behind.key, body_size + length(headers) AS bytes,
                                behind.not_before IS NULL AND connector = {connector} AS fits
                         FROM runs AS behind INDEXED BY runs_open CROSS JOIN messages ON seq = behind.key / 64
                         WHERE behind.agent = runs.agent AND behind.channel = runs.channel AND behind.finished_at IS NULL
                           AND behind.automation IS runs.automation
                         ORDER BY behind.key LIMIT {MOST_MESSAGES}
                     ) WINDOW earlier AS (ORDER BY key)
                 ) WHERE all_fit AND bytes <= CASE WHEN runs.template IS NULL THEN {MOST_TEXT_BYTES} ELSE {MOST_BYTES} END
             ), key))
             WHERE {started} AND (SELECT debounce_ms FROM connector_states WHERE id = {connector}) IS NOT NULL"
        ),
        format!(
            "UPDATE runs SET leader = merged.head FROM ({}) AS merged WHERE key = merged.follower AND leader IS NULL",
            pairs(started)
        ),
    ]
}

/// SQL for the keys of the open runs that were merged into those that `leaders` selects.
pub fn followers(leaders: &str) -> String {
    format!("SELECT follower FROM ({})", pairs(leaders))
}

/// As [`followers`], also once they have ended.
pub fn ever_merged(leaders: &str) -> String {
    format!(
        "SELECT behind.key FROM (SELECT key, channel, merged_up_to FROM runs WHERE {leaders} AND merged_up_to > key) AS head
         CROSS JOIN messages INDEXED BY messages_by_channel CROSS JOIN runs AS behind
         WHERE messages.channel = head.channel AND disposition = 'accepted' AND seq BETWEEN head.key / 64 AND head.merged_up_to / 64
           AND behind.key BETWEEN seq * 64 AND seq * 64 + 63 AND behind.leader = head.key"
    )
}

fn pairs(leaders: &str) -> String {
    format!(
        "SELECT head.key AS head, behind.key AS follower
         FROM (SELECT key, agent, channel, automation, merged_up_to FROM runs WHERE {leaders} AND merged_up_to > key) AS head
         CROSS JOIN runs AS behind INDEXED BY runs_open
         WHERE behind.agent = head.agent AND behind.channel = head.channel AND behind.finished_at IS NULL
           AND behind.automation IS head.automation AND behind.key > head.key AND behind.key <= head.merged_up_to"
    )
}
