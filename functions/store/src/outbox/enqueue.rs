//! Statements for other functions' batches. Each does nothing unless its message was stored.
//!
//! End such a batch with [`super::NEXT_DUE`], and give those rows to [`super::wake_if_due`].

use crate::params;
use crate::sql::Params;
use hookwake_core::Context;
use hookwake_core::destination::Destination;
use hookwake_core::ids::MessageId;
use hookwake_core::sql::Statement;

use super::subscription::TOKEN_PREFIX;

pub fn enqueue_callback(batch: &mut crate::Batch<'_>, message: &MessageId, to: &Destination) {
    batch.push(hold_callback(message, to));
}

pub fn enqueue_announcement(batch: &mut crate::Batch<'_>, announcement: &Announcement<'_>) {
    batch.extend(announce(batch.context(), announcement));
    batch.wake_outbox();
}

/// Queues a notification to the wallet that a message is mailed to.
pub(crate) fn enqueue_notification(batch: &mut crate::Batch<'_>, message: &MessageId) {
    let params = params!(message = message, ulid = message.ulid(), now = batch.context().now());
    batch.push(params.bind(&notify("messages.id = :message AND subscriber = recipient")));
    batch.wake_outbox();
}

/// Makes due the callbacks of the runs that `ending` selects. `params` must have `:now`. The caller wakes the outbox.
pub fn release_run_callbacks(batch: &mut crate::Batch<'_>, params: &Params, ending: &str) {
    batch.push(release_callbacks(params, ending));
}

/// Deletes the deliveries, with their attempts, of the messages whose `seq` the query `chosen` returns.
pub(crate) fn delete_for_messages(batch: &mut crate::Batch<'_>, params: &Params, chosen: &str) {
    let keys = format!(
        "SELECT key FROM messages CROSS JOIN deliveries WHERE seq IN ({chosen}) AND {}",
        crate::keys::is_delivery_of("deliveries.id", "messages.id")
    );
    batch.push(params.bind(&format!("DELETE FROM delivery_attempts WHERE delivery IN ({keys})")));
    batch.push(params.bind(&format!("DELETE FROM deliveries WHERE key IN ({keys})")));
}

const INSERT: &str = "INSERT OR IGNORE INTO deliveries (id, kind, message, endpoint, url, state, due_at)";

/// A callback that waits for the end of its message's first run, and has that run's id but for the prefix.
///
/// Callers choose the path, so all of a connector's callbacks to one origin count as one endpoint.
pub fn hold_callback(message: &MessageId, to: &Destination) -> Statement {
    let (url, origin) = (to.url().as_str(), to.url().origin().ascii_serialization());
    params!(message = message, ulid = message.ulid(), url = url, origin = origin).bind(&format!(
        "{INSERT} SELECT 'dlv_' || :ulid || '_0', 'callback', id, :origin || ' for ' || connector, :url, 'held', NULL
         FROM messages WHERE id = :message"
    ))
}

/// Lets go the callbacks of the runs that `ending` selects. `params` must have `:now`.
pub fn release_callbacks(params: &Params, ending: &str) -> Statement {
    params.bind(&format!(
        "UPDATE deliveries SET state = 'pending', due_at = :now
         WHERE id IN (SELECT 'dlv_' || substr(runs.id, 5) FROM runs WHERE {ending}) AND state = 'held'"
    ))
}

/// A message that enters the inbox.
pub struct Announcement<'a> {
    pub message: &'a MessageId,
    pub starts_a_run: bool,
    /// It is never pushed on, since that could go round for ever.
    pub came_by_push: bool,
}

/// Owes AMC's push, and a notification to each token's holder who has asked for them.
pub fn announce(cx: &Context, announcement: &Announcement<'_>) -> [Statement; 2] {
    let Announcement { message, starts_a_run, came_by_push } = announcement;
    let params = params!(
        message = message,
        ulid = message.ulid(),
        starts_a_run = starts_a_run,
        came_by_push = came_by_push,
        has_url = cx.amc().push_url.is_some(),
        tokens = TOKEN_PREFIX,
        now = cx.now(),
    );
    let is_accepted = "messages.id = :message AND disposition = 'accepted'";
    let named = "SELECT named.value FROM settings, json_each(settings.value) AS named WHERE name = 'pushConnectors'";
    [
        params.bind(&format!(
            "{INSERT} SELECT 'dlv_' || :ulid || '_amc', 'amc', id, 'amc', NULL, 'pending', :now FROM messages
             WHERE {is_accepted} AND NOT :came_by_push
               AND (:has_url OR EXISTS (SELECT 1 FROM settings WHERE name = 'pushUrl'))
               AND CASE WHEN EXISTS ({named}) THEN connector IN ({named})
                 ELSE source != 'webhook' AND NOT :starts_a_run END"
        )),
        params.bind(&notify(&format!("{is_accepted} AND subscriber > :tokens AND subscriber < :tokens || '~'"))),
    ]
}

fn notify(which: &str) -> String {
    format!(
        "{INSERT} SELECT 'dlv_' || :ulid || '_' || tag, 'swarm', messages.id, subscriber, NULL, 'pending', :now
         FROM messages CROSS JOIN subscriptions WHERE {which} AND disabled_at IS NULL"
    )
}
