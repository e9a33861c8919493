//! Mail between wallets. Each is a row of `messages` that has a `recipient`, and is in no agent's inbox.

use std::time::Duration;

use hookwake_core::ids::MessageId;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::{Rows, Statement};
use hookwake_core::{Context, Timestamp};
use serde::Deserialize;
use serde_json::json;

use crate::messages::{DATE, Disposition, NewMessage};
use crate::sql::Params;
use crate::{HasStore, outbox, params};

/// Older mail is neither read nor counted, even before the sweep has deleted it.
pub const RETENTION: Duration = Duration::from_hours(30 * 24);
/// A `seq` that is after every message, and small enough for D1 to carry exactly.
const MAX_SEQ: i64 = 1 << 52;

const SENT_TODAY: &str = "SELECT count(*) FROM messages INDEXED BY messages_by_rate_key
                          WHERE connector = 'swarm' AND rate_key = :from AND received_at BETWEEN :day AND :day + 86400000";
/// Only the two wallets' own messages count, so that no third wallet can fill their thread.
const IN_THREAD: &str = "SELECT count(*) FROM messages INDEXED BY messages_by_mail_thread
                         WHERE recipient IN (:from, :to) AND channel = :channel AND sender IN (:from, :to)
                           AND seq > :expired";

pub struct NewMail<'a> {
    pub id: &'a MessageId,
    pub from: &'a str,
    pub to: &'a str,
    pub channel: &'a str,
    pub text: &'a str,
    pub intent: Option<&'a str>,
    pub now: Timestamp,
}

/// How much of its sender's and its thread's limits a mail finds used.
#[derive(Deserialize)]
pub struct Usage {
    /// This and `sent_at` are the mail's own, once it is stored.
    pub seq: Option<Timestamp>,
    pub sent_at: Option<Timestamp>,
    pub sent_today: u32,
    pub in_thread: u32,
}

impl NewMail<'_> {
    pub async fn usage(&self, cx: &Context) -> Result<Option<Usage>, StoreError> {
        cx.store().read(self.usage_query()).await?.first()
    }

    /// Stores the mail and notifies its recipient, unless a limit is reached. Returns the usage after that.
    pub async fn insert(
        &self,
        cx: &Context,
        max_per_day: u32,
        max_per_thread: u32,
    ) -> Result<Option<Usage>, StoreError> {
        let message = NewMessage {
            disposition: Disposition::Mailed,
            rate_key: Some(self.from),
            sender: Some(self.from),
            recipient: Some(self.to),
            query: self.intent.map_or(json!({}), |intent| json!({ "intent": intent })),
            text: Some(self.text),
            ..NewMessage::inbound(self.id, "swarm", "swarm", self.channel, self.now)
        };
        let is_within_limits = format!("({SENT_TODAY}) < {max_per_day} AND ({IN_THREAD}) < {max_per_thread}");
        let mut batch = cx.store().batch();
        batch.push(message.insert(&[], &is_within_limits, self.params()));
        outbox::enqueue_notification(&mut batch, self.id);
        let usage = batch.query(self.usage_query(), Rows::first);
        batch.commit().await?.take(usage)
    }

    fn usage_query(&self) -> Statement {
        self.params().bind(&format!(
            "SELECT (SELECT seq FROM messages WHERE id = :id) AS seq,
                    (SELECT {DATE} FROM messages WHERE id = :id) AS sent_at,
                    ({SENT_TODAY}) AS sent_today, ({IN_THREAD}) AS in_thread"
        ))
    }

    fn params(&self) -> Params {
        let Self { id, from, to, channel, now, .. } = *self;
        params!(id = id, from = from, to = to, channel = channel, day = now.start_of_day(), expired = now - RETENTION)
    }
}

#[derive(Deserialize)]
pub struct Mail {
    pub seq: Timestamp,
    pub sent_at: Timestamp,
    pub id: MessageId,
    pub sender: String,
    pub recipient: String,
    pub channel: String,
    pub intent: Option<String>,
    pub text: String,
}

/// Which of a wallet's mail to list.
pub struct Filter<'a> {
    pub wallet: &'a str,
    pub channel: Option<&'a str>,
    pub before_seq: Option<i64>,
    pub include_sent: bool,
}

/// Lists mail, newest first.
pub async fn list(cx: &Context, filter: &Filter<'_>, limit: i64) -> Result<Vec<Mail>, StoreError> {
    let params = params!(
        wallet = filter.wallet,
        channel = filter.channel,
        before = filter.before_seq.unwrap_or(MAX_SEQ).min(MAX_SEQ),
        expired = cx.now() - RETENTION,
        limit = limit,
    );
    let in_thread = if filter.channel.is_some() { "AND channel = :channel" } else { "" };
    let newest = |whose: &str| {
        format!(
            "SELECT * FROM (SELECT seq FROM messages WHERE {whose} {in_thread} AND seq > :expired AND seq < :before
             ORDER BY seq DESC LIMIT :limit)"
        )
    };
    let mut chosen = newest("recipient = :wallet");
    if filter.include_sent {
        chosen = format!("{chosen} UNION {}", newest("connector = 'swarm' AND rate_key = :wallet"));
    }
    let page = format!(
        "SELECT seq, {DATE} AS sent_at, id, sender, recipient, channel, query ->> 'intent' AS intent, text FROM messages
         WHERE seq IN ({chosen}) ORDER BY seq DESC LIMIT :limit"
    );
    cx.store().read(params.bind(&page)).await?.all()
}

/// The last mail that a wallet has acknowledged.
#[derive(Deserialize)]
pub struct Watermark {
    pub seq: Timestamp,
    pub id: MessageId,
}

/// The watermark only moves forward, and only to mail that exists, so that later mail cannot be acknowledged unseen.
pub async fn acknowledge(cx: &Context, wallet: &str, up_to_seq: i64) -> Result<Option<Watermark>, StoreError> {
    let params = params!(wallet = wallet, up_to = up_to_seq.min(MAX_SEQ));
    let newest = "(SELECT max(seq) FROM messages WHERE recipient = :wallet AND seq <= :up_to)";
    let advance = format!("UPDATE wallets SET acked_seq = {newest} WHERE address = :wallet AND acked_seq < {newest}");
    let select = "SELECT seq, id FROM messages WHERE seq = (SELECT acked_seq FROM wallets WHERE address = :wallet)";
    let mut batch = cx.store().batch();
    batch.push(params.bind(&advance));
    let watermark = batch.query(params.bind(select), Rows::first);
    batch.commit().await?.take(watermark)
}

/// What a notification tells of a message. The message is a wallet's mail only if it has a `recipient`.
#[derive(Deserialize)]
pub struct Heading {
    pub seq: Timestamp,
    pub sent_at: Timestamp,
    pub sender: String,
    pub recipient: Option<String>,
    pub channel: String,
}

pub async fn heading(cx: &Context, id: &MessageId) -> Result<Option<Heading>, StoreError> {
    let find = params!(id = id).bind(&format!(
        "SELECT seq, {DATE} AS sent_at, coalesce(sender, connector) AS sender, recipient, channel
         FROM messages WHERE id = :id"
    ));
    cx.store().read(find).await?.first()
}
