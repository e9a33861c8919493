//! `Idempotency-Key`: a send that is tried again gets the first one's answer.

use std::time::Duration;

use axum::http::HeaderMap;
use hookwake_access::Reach;
use hookwake_core::ids::MessageId;
use hookwake_core::sql::Rows;
use hookwake_core::{ApiError, Timestamp};
use hookwake_store::params;
use hookwake_store::sql::Params;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Sent;

const REMEMBERED: Duration = Duration::from_secs(24 * 60 * 60);

/// SQL for the message that holds `:key`.
pub(super) const HOLDER: &str = "SELECT id, coalesce(dated_at, seq) AS sent_at, fingerprint FROM messages WHERE send_key = :key AND dedupe_until > :now";
pub(super) const LAPSE: &str = "UPDATE messages SET send_key = NULL WHERE send_key = :key AND dedupe_until <= :now";

pub(super) struct Key {
    digest: Option<String>,
    fingerprint: Option<String>,
}

#[derive(Deserialize)]
struct Holder {
    id: MessageId,
    sent_at: Timestamp,
    fingerprint: Option<String>,
}

impl Key {
    /// All clients share one set of keys. A run's are its channel's, so that it learns nothing of others.
    pub(super) fn of(headers: &HeaderMap, reach: &Reach, request: &Value) -> Self {
        let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
        let scope = format!("{}\n", reach.channel().map_or("", |channel| channel.as_str()));
        Self {
            digest: key.map(|key| hex::encode(Sha256::new_with_prefix(scope).chain_update(key).finalize())),
            fingerprint: key.map(|_| hex::encode(Sha256::digest(request.to_string()))),
        }
    }

    pub(super) fn params(&self, now: Timestamp) -> Params {
        params!(key = self.digest, fingerprint = self.fingerprint, key_until = now + REMEMBERED, now = now)
    }

    /// The earlier send, from the rows of [`HOLDER`].
    pub(super) fn replay(&self, holder: Rows) -> Result<Option<Sent>, ApiError> {
        match holder.first()? {
            Some(Holder { fingerprint, .. }) if fingerprint != self.fingerprint => Err(ApiError::key_reused()),
            holder => Ok(holder.map(|Holder { id, sent_at, .. }| Sent { message_id: id, sent_at })),
        }
    }
}
