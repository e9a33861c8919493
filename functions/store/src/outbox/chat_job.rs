//! Deliveries to a chat platform: where each goes, what it says, and the statements that owe them.

use std::time::Duration;

use crate::sql::Params;
use crate::{Batch, Handle, HasStore, params};
use hookwake_core::Context;
use hookwake_core::ids::{ApprovalId, AttachmentId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::{Place, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const INSERT: &str =
    "INSERT OR IGNORE INTO deliveries (id, kind, message, endpoint, target, state, due_at, expires_at)";
/// Platforms show typing for about this long, so asking more often adds nothing.
const TYPING_LASTS: Duration = Duration::from_secs(5);

/// SQL that is true once every file of `:message` has been copied or given up.
pub const HAS_NO_FILE_TO_FETCH: &str = "NOT EXISTS (
    SELECT 1 FROM deliveries INDEXED BY deliveries_by_id
    WHERE id > 'dlv_' || substr(:message, 5) || '_file-' AND id < 'dlv_' || substr(:message, 5) || '_file~'
      AND state NOT IN ('delivered', 'dead')
)";

/// A delivery's `target`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChatJob {
    pub to: Place,
    #[serde(flatten)]
    pub action: ChatAction,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "says", rename_all = "lowercase")]
pub enum ChatAction {
    /// Its message, which was sent with `/messages/send`.
    Message,
    /// Its run's answer, under the message that asked.
    Reply,
    Answer,
    Failure,
    /// A run's request to use a tool.
    Approval {
        id: ApprovalId,
    },
    Typing,
    /// Nothing: it fetches a file of its message.
    File {
        id: AttachmentId,
        source: String,
        name: Option<String>,
    },
}

impl ChatJob {
    /// For a run's `posts`.
    pub fn planned(&self) -> Value {
        json!({ "endpoint": self.to.endpoint(), "target": self })
    }

    /// Owes it now, if `message` is accepted. `tag` tells it from that message's other deliveries.
    fn insert(&self, message: &MessageId, tag: &str, now: Timestamp, expires_at: Option<Timestamp>) -> Statement {
        let (kind, endpoint) = match self.action {
            ChatAction::Typing => ("typing", format!("typing in {}", self.to.endpoint())),
            ChatAction::File { .. } => ("file", format!("files of {}", self.to.connector)),
            _ => ("chat", self.to.endpoint()),
        };
        let id = crate::keys::delivery_id(message, tag);
        params!(
            id = id,
            kind = kind,
            message = message,
            endpoint = endpoint,
            target = self,
            now = now,
            until = expires_at
        )
        .bind(&format!(
            "{INSERT} SELECT :id, :kind, id, :endpoint, :target, 'pending', :now, :until FROM messages
                 WHERE id = :message AND disposition = 'accepted'"
        ))
    }

    /// Owes the post of a message that its sender waits for.
    pub fn send(to: Place, message: &MessageId, now: Timestamp, expires_at: Timestamp) -> Statement {
        Self { to, action: ChatAction::Message }.insert(message, "send", now, Some(expires_at))
    }

    /// Owes the post of a request, if that is stored and open.
    pub fn approval(to: Place, id: &ApprovalId, message: &MessageId, now: Timestamp, deadline: Timestamp) -> Statement {
        let job = Self { to, action: ChatAction::Approval { id: id.clone() } };
        let mut owe = job.insert(message, &id.as_str().replace('_', "-"), now, Some(deadline));
        owe.sql.push_str(&format!(" AND EXISTS (SELECT 1 FROM approvals WHERE id = '{id}' AND decision IS NULL)"));
        owe
    }

    /// `message` is any in the channel.
    pub fn typing(to: Place, message: &MessageId, now: Timestamp) -> Statement {
        let tag = format!("typing-{}", now.millis() / TYPING_LASTS.as_millis() as i64);
        Self { to, action: ChatAction::Typing }.insert(message, &tag, now, Some(now + TYPING_LASTS))
    }

    pub fn fetch(&self, message: &MessageId, index: usize, now: Timestamp) -> Statement {
        self.insert(message, &format!("file-{index}"), now, None)
    }
}

/// Queues the post of a message whose sender waits for it. `stored` is a query that finds the message if it was stored.
pub fn enqueue_send<T: 'static>(
    batch: &mut Batch<'_>,
    to: Place,
    message: &MessageId,
    deadline: Timestamp,
    stored: &Handle<Option<T>>,
) {
    batch.push(ChatJob::send(to, message, batch.context().now(), deadline));
    batch.signal_with(stored, |cx, stored| {
        if stored.is_some() {
            cx.bell().tick_at(cx.now());
        }
    });
}

/// Queues the post of a run's request to use a tool, if that request is stored and undecided.
/// The caller asks for a tick, since only it learns whether the request was stored.
pub fn enqueue_approval(batch: &mut Batch<'_>, to: Place, id: &ApprovalId, message: &MessageId, deadline: Timestamp) {
    let now = batch.context().now();
    batch.push(ChatJob::approval(to, id, message, now, deadline));
}

/// Queues a typing indicator. `message` is any message in the channel.
pub async fn enqueue_typing(cx: &Context, to: Place, message: &MessageId) -> Result<(), StoreError> {
    let mut batch = cx.store().batch();
    batch.push(ChatJob::typing(to, message, cx.now()));
    batch.tick_at(cx.now());
    batch.commit().await.map(drop)
}

/// Queues the download of the file at `index` in a message. The action of `job` is [`ChatAction::File`].
pub fn enqueue_download(batch: &mut Batch<'_>, message: &MessageId, index: usize, job: &ChatJob) {
    batch.push(job.fetch(message, index, batch.context().now()));
    batch.wake_outbox();
}

/// Queues the posts of the runs that `ending` selects. `params` must have `:now` and `:has_answer`.
/// The caller wakes the outbox, since the tick, which also ends runs, must not.
pub fn enqueue_run_posts(batch: &mut Batch<'_>, params: &Params, ending: &str) {
    batch.push(owe_posts(params, ending));
}

/// Owes the posts of the runs that `ending` selects. `params` must have `:now`, and `:has_answer` or else
/// they have failed. A run that has sent a message has had its say.
pub fn owe_posts(params: &Params, ending: &str) -> Statement {
    params.bind(&format!(
        "{INSERT} SELECT 'dlv_' || substr(ended.id, 5) || '-' || (value ->> '$.target.says'), 'chat',
                         'msg_' || substr(ended.id, 5, 26), value ->> 'endpoint', value -> 'target', 'pending', :now, NULL
         FROM (SELECT * FROM runs WHERE {ending} AND posts IS NOT NULL AND cancelled_at IS NULL) AS ended, json_each(ended.posts)
         WHERE CASE value ->> '$.target.says'
             WHEN 'failure' THEN :has_answer IS NULL
             WHEN 'answer' THEN :has_answer
             ELSE :has_answer AND NOT (has_acted AND {})
         END",
        has_sent("ended")
    ))
}

/// SQL that is true if the row of `runs` that is named `run` has sent a message. The newest are the likeliest.
pub(crate) fn has_sent(run: &str) -> String {
    format!(
        "coalesce((
             SELECT 1 FROM messages INDEXED BY messages_by_channel
             WHERE channel = {run}.channel AND disposition = 'accepted' AND seq > {run}.key / 64 AND run = {run}.id
             ORDER BY seq DESC LIMIT 1
         ), 0)"
    )
}
