//! Deliveries to a chat platform: where each goes, what it says, and the statements that owe them.

use std::time::Duration;

use crate::params;
use crate::sql::Params;
use hookwake_core::ids::{ApprovalId, AttachmentId, MessageId};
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
pub struct Errand {
    pub to: Place,
    #[serde(flatten)]
    pub says: Says,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "says", rename_all = "lowercase")]
pub enum Says {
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

impl Errand {
    /// For a run's `posts`.
    pub fn planned(&self) -> Value {
        json!({ "endpoint": self.to.endpoint(), "target": self })
    }

    /// Owes it now, if `message` is accepted. `tag` tells it from that message's other deliveries.
    fn owe(&self, message: &MessageId, tag: &str, now: Timestamp, expires_at: Option<Timestamp>) -> Statement {
        let (kind, endpoint) = match self.says {
            Says::Typing => ("typing", format!("typing in {}", self.to.endpoint())),
            Says::File { .. } => ("file", format!("files of {}", self.to.connector)),
            _ => ("chat", self.to.endpoint()),
        };
        let id = format!("dlv_{}_{tag}", message.ulid());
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
        Self { to, says: Says::Message }.owe(message, "send", now, Some(expires_at))
    }

    /// Owes the post of a request, if that is stored and open.
    pub fn approval(to: Place, id: &ApprovalId, message: &MessageId, now: Timestamp, deadline: Timestamp) -> Statement {
        let errand = Self { to, says: Says::Approval { id: id.clone() } };
        let mut owe = errand.owe(message, &id.as_str().replace('_', "-"), now, Some(deadline));
        owe.sql.push_str(&format!(" AND EXISTS (SELECT 1 FROM approvals WHERE id = '{id}' AND decision IS NULL)"));
        owe
    }

    /// `message` is any in the channel.
    pub fn typing(to: Place, message: &MessageId, now: Timestamp) -> Statement {
        let tag = format!("typing-{}", now.millis() / TYPING_LASTS.as_millis() as i64);
        Self { to, says: Says::Typing }.owe(message, &tag, now, Some(now + TYPING_LASTS))
    }

    pub fn fetch(&self, message: &MessageId, index: usize, now: Timestamp) -> Statement {
        self.owe(message, &format!("file-{index}"), now, None)
    }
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
