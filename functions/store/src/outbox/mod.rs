//! The outbox. What is owed to the outside is written with the change that causes it, and sent at
//! least once under one id.
//!
//! This crate knows when to send and how to sign. It is handed a [`OutgoingRequest`] for each attempt, or, for a chat
//! platform, the attempt's [`Outcome`].

mod chat_job;
mod claim;
mod contract;
mod enqueue;
pub mod offer;
pub mod outcome;
mod schedule;
mod send;
pub mod subscription;
mod turns;
mod view;

use bytes::Bytes;
use hookwake_core::destination::Destination;
use hookwake_core::ids::{DeliveryId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::{Timestamp, VaultError};
use serde::{Deserialize, Deserializer};

pub use chat_job::{
    ChatAction, ChatJob, HAS_NO_FILE_TO_FETCH, enqueue_approval, enqueue_download, enqueue_run_posts, enqueue_send,
    enqueue_typing, owe_posts,
};
pub use claim::{NEXT_DUE, claim_due, next_due, wake_if_due};
pub use contract::Kind;
pub use enqueue::{
    Announcement, announce, delete_for_messages, enqueue_announcement, enqueue_callback, enqueue_notification, forget,
    hold_callback, notify_recipient, release_callbacks, release_run_callbacks,
};
pub use offer::recall_offers;
pub use outcome::{Next, Outcome, conclude};
pub use send::{Progress, mark_unsent};
pub use view::{Backlog, Detail, State, Summary, backlog, get, list, of_message, retry};

/// SQL that lets a query use the index `deliveries_open`.
const IS_OPEN: &str = "state != 'delivered'";
/// What a query selects to decode a [`Delivery`].
const COLUMNS: &str =
    "key, id, kind, message, endpoint, share, url, attempt, claim_id, failures, scheduled_at, waited_ms,
                       progress, expires_at, target AS job";

/// One that is claimed for an attempt.
#[derive(Deserialize)]
pub struct Delivery {
    key: i64,
    pub id: DeliveryId,
    pub kind: Kind,
    pub message: MessageId,
    endpoint: String,
    share: Option<String>,
    /// A callback's.
    pub url: Option<String>,
    #[serde(deserialize_with = "readable_job")]
    pub job: Option<ChatJob>,
    pub attempt: u32,
    claim_id: String,
    failures: usize,
    scheduled_at: Option<Timestamp>,
    waited_ms: u64,
    /// How many of its parts are out.
    pub progress: usize,
    expires_at: Option<Timestamp>,
    /// When its attempt began, if that has outlasted its lease.
    lost_attempt_at: Option<Timestamp>,
}

/// One that cannot be read must not fail the others that were claimed with it.
fn readable_job<'de, D: Deserializer<'de>>(column: D) -> Result<Option<ChatJob>, D::Error> {
    Ok(Option::<String>::deserialize(column)?.and_then(|json| serde_json::from_str(&json).ok()))
}

/// What one attempt sends.
pub struct OutgoingRequest {
    pub to: Destination,
    /// JSON.
    pub body: Bytes,
    pub signing_key: Vec<u8>,
}

pub enum RequestError {
    /// The delivery is dead, for this reason, until the operator sends it again.
    Impossible(String),
    /// See [`Delivery::own_fault`].
    Store(StoreError),
}

impl RequestError {
    pub fn impossible(reason: impl std::fmt::Display) -> Self {
        Self::Impossible(reason.to_string())
    }
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<VaultError> for RequestError {
    fn from(error: VaultError) -> Self {
        Self::Store(StoreError::VaultKey(error.to_string()))
    }
}
