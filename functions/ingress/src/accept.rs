//! Putting a proved call on disk: the message, its dedupe claim and its runs, in one batch.

use std::time::Duration;

use bytes::Bytes;
use hookwake_core::event::Event;
use hookwake_core::ids::{ChannelId, MessageId};
use hookwake_core::message::{BodyStorage, stow_body};
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::{Context, Timestamp, params};
use hookwake_runs::NewRun;
use sha2::{Digest, Sha256};

const LONGEST_PLAIN_DEDUPE_KEY: usize = 128;

/// A proved call that is not stored yet.
pub(crate) struct Arrival {
    pub(crate) id: MessageId,
    pub(crate) event: Event,
    body: Bytes,
    received_at: Timestamp,
    dedupe: Option<(String, Timestamp)>,
}

/// What an accepted call leads to.
pub(crate) struct Plan {
    pub(crate) channel: ChannelId,
    /// What was said, when that is not simply the body.
    pub(crate) text: Option<String>,
    pub(crate) runs: Vec<NewRun>,
}

pub(crate) enum Stored {
    New(MessageId),
    /// Nothing was stored: this earlier message has the same delivery id.
    Duplicate(#[expect(dead_code)] MessageId),
}

impl Arrival {
    pub(crate) fn new(cx: &Context, event: Event, body: Bytes) -> Self {
        let received_at = cx.now();
        Self { id: MessageId::generate(received_at), event, body, received_at, dedupe: None }
    }

    /// Makes later calls with this delivery id duplicates, for `window`.
    pub(crate) fn deduplicated(self, delivery: Option<String>, window: Duration) -> Self {
        let key = delivery
            .filter(|id| !id.is_empty() && !window.is_zero())
            .map(|id| if id.len() > LONGEST_PLAIN_DEDUPE_KEY { hex::encode(Sha256::digest(id)) } else { id });
        Self { dedupe: key.map(|key| (key, self.received_at + window)), ..self }
    }

    pub(crate) async fn accept(self, cx: &Context, plan: Plan) -> Result<Stored, StoreError> {
        self.store(cx, plan, None).await
    }

    /// Keeps the call with the reason that it started nothing. It claims no delivery id, so the
    /// sender can deliver it again once the reason is gone.
    pub(crate) async fn skip(self, cx: &Context, reason: String) -> Result<Stored, StoreError> {
        let channel = ChannelId::of_lone_call(&self.event.head().connector, &self.id);
        self.store(cx, Plan { channel, text: None, runs: Vec::new() }, Some(reason)).await
    }

    async fn store(self, cx: &Context, plan: Plan, skipped: Option<String>) -> Result<Stored, StoreError> {
        let Self { id, event, body, received_at, dedupe } = self;
        let head = event.head();
        let (storage, inline_body) = stow_body(cx, &id, &body).await?;
        let (key, until) = dedupe.unzip();
        let params = params!(
            id = id,
            connector = head.connector,
            channel = plan.channel,
            disposition = if skipped.is_some() { "skipped" } else { "accepted" },
            reason = skipped,
            now = received_at,
            key = key,
            claimed_key = key.as_ref().filter(|_| skipped.is_none()),
            until = until,
            method = head.method,
            size = body.len(),
            storage = storage,
            headers = head.headers,
            query = head.query,
            text = plan.text,
            body = inline_body,
        );
        const SAME_DELIVERY: &str = "connector = :connector AND dedupe_key = :key";
        let mut batch = vec![
            params.bind(&format!("UPDATE messages SET dedupe_key = NULL WHERE {SAME_DELIVERY} AND dedupe_until <= :now")),
            params.bind(&format!(
                "INSERT INTO messages (id, connector, channel, disposition, reason, received_at, dedupe_key, dedupe_until,
                                       method, body_size, body_storage, headers, query, text, body)
                 SELECT :id, :connector, :channel, :disposition, :reason, :now, :claimed_key, :until,
                        :method, :size, :storage, :headers, :query, :text, :body
                 WHERE NOT EXISTS (SELECT 1 FROM messages WHERE {SAME_DELIVERY})
                 ON CONFLICT DO NOTHING"
            )),
        ];
        batch.extend(hookwake_runs::enqueue(&id, &plan.runs, received_at));
        batch.push(params.bind(&format!(
            "SELECT coalesce((SELECT id FROM messages WHERE id = :id), (SELECT id FROM messages WHERE {SAME_DELIVERY})) AS id"
        )));
        let [holder] = cx.store().write(batch).await?;
        let holder: MessageId = holder.value()?.ok_or_else(|| StoreError::failed("the message was not stored"))?;

        let connector = &head.connector;
        if holder != id {
            tracing::info!(%connector, of = %holder, "call is a duplicate");
            if storage == BodyStorage::Blob {
                // A blob that stays behind wastes space and nothing else.
                let _ = cx.blobs().delete(id.as_str()).await;
            }
            return Ok(Stored::Duplicate(holder));
        }
        match skipped {
            Some(reason) => tracing::info!(%connector, %id, %reason, "call skipped"),
            None => tracing::info!(%connector, %id, channel = %plan.channel, bytes = body.len(), "call accepted"),
        }
        if !plan.runs.is_empty() {
            cx.bell().ring(&Topic::Work);
        }
        Ok(Stored::New(id))
    }
}
