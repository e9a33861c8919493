//! Putting a proved call on disk: the message, its dedupe claim and its runs, in one batch.

use std::time::Duration;

use bytes::Bytes;
use hookwake_chats::SenderTrust;
use hookwake_core::event::Event;
use hookwake_core::ids::{ChannelId, ConnectorId, MessageId};
use hookwake_core::message::Source;
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::{Context, Timestamp};
use hookwake_delivery::Announcement;
use hookwake_messages::allowlist::ENTRY;
use hookwake_store::HasStore;
use hookwake_store::messages::{BodyStorage, NEXT_DATE, NEXT_SEQ, stow_body};
use hookwake_store::sql::flag_column;
use hookwake_store::{params, staging};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::plan::{Gate, Plan};

/// Senders retry for days.
pub const DEDUPE_WINDOW: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const LONGEST_PLAIN_DEDUPE_KEY: usize = 128;
const SAME_DELIVERY: &str = "connector = :connector AND dedupe_key = :key";
/// Platforms' ids have no index, so only a channel's recent messages are searched.
const PARENT: &str = "
    SELECT id FROM (
        SELECT id, platform_id FROM messages INDEXED BY messages_by_channel
        WHERE channel = :channel AND disposition = 'accepted' ORDER BY seq DESC LIMIT 100
    ) WHERE platform_id = :parent";

/// A proved call that is not stored yet.
pub(crate) struct Arrival {
    pub(crate) id: MessageId,
    pub(crate) event: Event,
    body: Bytes,
    pub(crate) received_at: Timestamp,
    dedupe: Option<(String, Timestamp)>,
    fingerprint: Option<String>,
    /// The message that it replays, or `test`.
    pub(crate) copy_of: Option<String>,
}

pub(crate) enum Stored {
    New(MessageId),
    /// It is stored, and starts nothing because of who sent it.
    Withheld {
        is_quarantined: bool,
    },
    /// Nothing was stored: an earlier message has the same delivery id.
    Duplicate(Holder),
    /// Nothing was stored: the plan's gate is shut.
    Barred,
}

/// The message that holds a delivery id.
#[derive(Deserialize)]
pub(crate) struct Holder {
    pub(crate) id: MessageId,
    /// Its fingerprint is this call's.
    #[serde(deserialize_with = "flag_column")]
    pub(crate) is_same_call: bool,
    disposition: String,
}

impl Arrival {
    pub(crate) fn new(cx: &Context, event: Event, body: Bytes) -> Self {
        let received_at = cx.now();
        Self {
            id: MessageId::generate(received_at),
            event,
            body,
            received_at,
            dedupe: None,
            fingerprint: None,
            copy_of: None,
        }
    }

    /// No call is its duplicate, and it is none.
    pub(crate) fn unrepeated(self) -> Self {
        Self { dedupe: None, ..self }
    }

    /// Makes later calls with this delivery id duplicates, for `window`.
    pub(crate) fn deduplicated(self, delivery: Option<String>, window: Duration) -> Self {
        let key = delivery.filter(|id| !id.is_empty() && !window.is_zero()).map(dedupe_key);
        Self { dedupe: key.map(|key| (key, self.received_at + window)), ..self }
    }

    /// For a delivery id that the caller chose, and may have used for another call by mistake.
    pub(crate) fn fingerprinted(self, thread: Option<&str>) -> Self {
        let query = serde_json::to_vec(&(&self.event.head().query, thread)).unwrap_or_default();
        Self {
            fingerprint: Some(hex::encode(Sha256::new_with_prefix(query).chain_update(&self.body).finalize())),
            ..self
        }
    }

    /// The channel of a call that belongs to no conversation.
    pub(crate) fn lone_channel(&self) -> ChannelId {
        ChannelId::of_lone_call(&self.event.head().connector, &self.id)
    }

    /// Keeps the call with the reason that it starts nothing.
    pub(crate) fn skipping(&self, reason: String) -> Plan {
        Plan { skipped: Some(reason), ..Plan::new(self.lone_channel(), Vec::new()) }
    }

    pub(crate) async fn accept(self, cx: &Context, plan: Plan) -> Result<Stored, StoreError> {
        let Self { id, event, body, received_at, dedupe, fingerprint, copy_of } = self;
        let head = event.head();
        let (storage, inline_body) = stow_body(cx, &id, &body).await?;
        let (key, until) = dedupe.unzip();
        let no_gate = || Gate { condition: "1".to_owned(), params: params!(rate_key = ()), then: Vec::new() };
        let gate = plan.gate.unwrap_or_else(no_gate);
        let (chat, skipped) = (plan.chat.as_ref(), plan.skipped);
        let on_platform = chat.and_then(|chat| chat.on_platform.as_ref());
        let (strangers_fate, strangers_reason) = match chat.map(|chat| chat.standing) {
            None | Some(SenderTrust::Trusted) => (None, None),
            Some(SenderTrust::Person) => (Some("quarantined"), Some("its sender is not on the allowlist")),
            Some(SenderTrust::Bot) => (Some("skipped"), Some("its sender is a bot that is not on the allowlist")),
        };
        // Most calls have neither, and these queries are most of the statement's cost.
        let entry = if chat.is_some() || plan.sender.is_some() { ENTRY } else { "FROM allowlist WHERE 0" };
        let parent = if on_platform.is_some() { PARENT } else { "NULL" };
        let params = gate.params.and(params!(
            id = id,
            connector = head.connector,
            channel = plan.channel,
            disposition = if skipped.is_some() { "skipped" } else { "accepted" },
            reason = skipped,
            now = received_at,
            key = key,
            claimed_key = key.as_ref().filter(|_| skipped.is_none()),
            until = until,
            fingerprint = fingerprint,
            copy_of = copy_of,
            source = chat.map_or(Source::Webhook, |chat| chat.source),
            channel_type = chat.map(|chat| chat.channel_type).unwrap_or_default(),
            sender = plan.sender,
            sender_name = chat.map(|chat| &chat.sender_name),
            person = chat.map(|chat| &chat.person),
            strangers_fate = strangers_fate,
            strangers_reason = strangers_reason,
            alias = on_platform.map(|message| &message.alias),
            platform_id = on_platform.map(|message| &message.id),
            parent = on_platform.map(|message| &message.parent),
            files = on_platform.map_or(&[][..], |message| &message.files),
            method = head.method,
            size = body.len(),
            storage = storage,
            headers = serde_json::to_string(&head.headers).map_err(StoreError::failed)?,
            query = head.query,
            text = plan.text,
            body = inline_body,
        ));
        let storing = vec![
            params.bind(&format!("UPDATE messages SET dedupe_key = NULL WHERE {SAME_DELIVERY} AND dedupe_until <= :now")),
            params.bind(&format!(
                "INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition, reason,
                                       received_at, dedupe_key, dedupe_until, fingerprint, rate_key, sender, sender_name,
                                       person, method, body_size, body_storage, headers, query, text, body,
                                       platform_id, copy_of, attachments, reply_to, dated_at)
                 SELECT {NEXT_SEQ}, :id, :connector, :source, :channel, :channel_type, 'inbound',
                        CASE WHEN is_stranger THEN :strangers_fate ELSE :disposition END,
                        CASE WHEN is_stranger THEN :strangers_reason ELSE :reason END,
                        :now, CASE WHEN NOT is_stranger OR :strangers_fate != 'skipped' THEN :claimed_key END,
                        :until, :fingerprint, :rate_key, :sender,
                        coalesce((SELECT display_name {entry}), :sender_name),
                        CASE WHEN NOT is_stranger THEN coalesce((SELECT person {entry}), :person) END,
                        :method, :size, :storage, :headers, :query, :text, :body, :platform_id, :copy_of,
                        CASE WHEN is_stranger THEN '[]' ELSE :files END, CASE WHEN :parent IS NOT NULL THEN ({parent}) END,
                        {NEXT_DATE}
                 FROM (SELECT :strangers_fate IS NOT NULL AND NOT EXISTS (SELECT 1 {entry}) AS is_stranger)
                 WHERE NOT EXISTS (SELECT 1 FROM messages WHERE {SAME_DELIVERY}) AND {}
                 ON CONFLICT DO NOTHING",
                gate.condition
            )),
        ];
        let mut batch = staging::adopt(&storage.blob_keys(&id), storing);
        batch.extend(hookwake_runs::enqueue(&id, &plan.runs, received_at).chain(gate.then));
        batch.extend(plan.callback.map(|to| hookwake_delivery::hold_callback(&id, &to)));
        if skipped.is_none() {
            if let Some(message) = on_platform.filter(|message| !message.files.is_empty()) {
                batch.extend(message.file_statements.iter().cloned().chain([hookwake_attachments::share(&id)]));
            }
            let came_by_push = chat.is_some() && on_platform.is_none();
            let announcement = Announcement { message: &id, starts_a_run: !plan.runs.is_empty(), came_by_push };
            batch.extend(hookwake_delivery::announce(cx, &announcement));
        }
        batch.push(params.bind(&format!(
            "SELECT id, disposition, 1 AS is_same_call FROM messages WHERE id = :id
             UNION ALL
             SELECT id, disposition, fingerprint IS :fingerprint FROM messages
             WHERE {SAME_DELIVERY} AND id != :id"
        )));
        batch.push(hookwake_delivery::NEXT_DUE.into());
        let [holder, next_delivery] = cx.store().write(batch).await?;
        hookwake_delivery::wake_if_due(cx, next_delivery)?;
        let holder: Option<Holder> = holder.first()?;

        let connector = &head.connector;
        if holder.as_ref().is_none_or(|holder| holder.id != id) {
            if storage == BodyStorage::Blob {
                // If this fails, the sweep deletes it.
                let _ = cx.blobs().delete(id.as_str()).await;
            }
            if let Some(Holder { id, is_same_call: true, .. }) = &holder {
                tracing::info!(%connector, of = %id, "call is a duplicate");
                let count =
                    "UPDATE messages SET duplicates = coalesce(duplicates, 0) + 1, duplicate_at = :now WHERE id = :id";
                // The count is only for the call's story.
                let _ = cx.store().write::<0>(vec![params!(id = id, now = received_at).bind(count)]).await;
            }
            return Ok(holder.map_or(Stored::Barred, Stored::Duplicate));
        }
        let (channel, bytes, runs) = (plan.channel, body.len(), plan.runs.len());
        match skipped {
            Some(reason) => tracing::info!(%connector, %id, %reason, "call skipped"),
            None if let Some(Holder { disposition, .. }) = holder.filter(|stored| stored.disposition != "accepted") => {
                tracing::info!(%connector, %id, "message {disposition}");
                return Ok(Stored::Withheld { is_quarantined: disposition == "quarantined" });
            }
            None => tracing::info!(%connector, %id, %channel, bytes, runs, "call accepted"),
        }
        if runs > 0 {
            cx.bell().ring(&Topic::Work);
        }
        Ok(Stored::New(id))
    }
}

pub(crate) async fn has_seen(cx: &Context, connector: &ConnectorId, delivery: String) -> Result<bool, StoreError> {
    let seen = params!(connector = connector, key = dedupe_key(delivery), now = cx.now())
        .bind(&format!("SELECT id FROM messages WHERE {SAME_DELIVERY} AND dedupe_until > :now"));
    Ok(!cx.store().read(seen).await?.is_empty())
}

/// Lets go of a message's delivery id, so that the sender's next try is a new call.
pub(crate) async fn forget_delivery(cx: &Context, message: &MessageId) -> Result<(), StoreError> {
    let forget = "UPDATE messages SET dedupe_key = NULL WHERE id = :id AND dedupe_key IS NOT NULL";
    cx.store().write(vec![params!(id = message).bind(forget)]).await.map(|[]| ())
}

/// A delivery id as it is stored.
pub fn dedupe_key(delivery: String) -> String {
    let is_plain = delivery.len() <= LONGEST_PLAIN_DEDUPE_KEY && !delivery.contains('\0');
    if is_plain { delivery } else { hex::encode(Sha256::digest(delivery)) }
}
