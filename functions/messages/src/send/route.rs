//! Where a channel's replies go, and waiting for a chat platform to take one.

use std::time::Duration;

use axum::http::StatusCode;
use hookwake_attachments::File;
use hookwake_chats::{FaultKind, Files, Platform};
use hookwake_core::ids::{ChannelId, ConnectorId, MessageId};
use hookwake_core::message::{ChannelType, Source};
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::sql::Statement;
use hookwake_core::{ApiError, Context, Place, Timestamp};
use hookwake_delivery::{ChatJob, Progress, State};
use hookwake_store::HasStore;
use hookwake_store::params;
use hookwake_store::sql::Params;
use serde::Deserialize;

const SELECT: &str = "SELECT id AS last_message, connector, source, channel, channel_type, platform_id FROM messages";

/// A post that has not begun by then never does.
const TIME_TO_BEGIN: Duration = Duration::from_secs(10);
/// Under the 30 seconds that clients and proxies wait.
const TIME_TO_END: Duration = Duration::from_secs(24);

/// The way that a channel's last message came.
#[derive(Deserialize)]
pub(super) struct Route {
    pub(super) last_message: MessageId,
    pub(super) connector: ConnectorId,
    pub(super) source: Source,
    channel: ChannelId,
    pub(super) channel_type: ChannelType,
    platform_id: Option<String>,
}

impl Route {
    /// Finds that of `:channel` by its last accepted message.
    pub(super) fn query(params: &Params) -> Statement {
        params
            .bind(&format!("{SELECT} WHERE channel = :channel AND disposition = 'accepted' ORDER BY seq DESC LIMIT 1"))
    }

    /// For a channel in which only strangers have written. The quarantine has no index by channel, so this comes second.
    pub(super) async fn in_quarantine(cx: &Context, channel: &str) -> Result<Option<Self>, StoreError> {
        let find = params!(channel = channel).bind(&format!(
            "{SELECT} INDEXED BY messages_quarantined
             WHERE disposition = 'quarantined' AND channel = :channel ORDER BY seq DESC LIMIT 1"
        ));
        cx.store().read(find).await?.first()
    }

    /// A webhook has none, and neither has a chat that is only pushed to us.
    pub(super) fn platform(&self) -> Option<&'static dyn Platform> {
        self.platform_id.as_ref().and(hookwake_chats::platform(self.source))
    }

    pub(super) fn place(&self) -> Place {
        Place { connector: self.connector.clone(), channel: self.channel.clone() }
    }

    pub(super) fn check(&self, text: &str, files: &[File]) -> Result<(), ApiError> {
        match self.platform().map(Platform::files) {
            Some(Files::Refused) if !files.is_empty() => {
                Err(too_large(format!("no file is posted to {}", self.source.name())))
            }
            Some(_) if files.is_empty() && text.trim().is_empty() => {
                Err(ApiError::invalid_field("text", "it is blank, and there is no attachment"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn owe_post(&self, message: &MessageId, now: Timestamp) -> Option<Statement> {
        self.platform().map(|_| ChatJob::send(self.place(), message, now, now + TIME_TO_BEGIN))
    }
}

/// Returns once the message is posted, or has begun to be. One that goes to no platform needs no wait.
pub(super) async fn see_posted(cx: &Context, message: &MessageId) -> Result<(), ApiError> {
    let is_settled = |post: &Option<Progress>| {
        post.as_ref().is_none_or(|post| post.state.is_final() || post.is_idle() && post.expires_at <= cx.now())
    };
    let post = match cx
        .poll_until(&Topic::Answer(message.clone()), TIME_TO_END, || Progress::of(cx, message), is_settled)
        .await?
    {
        Some(post) if post.is_idle() => post.withdraw(cx, message).await?,
        Some(post) => post,
        None => return Ok(()),
    };
    let cause =
        post.error.unwrap_or_else(|| "it could not be posted in time: see /healthz for its connector".to_owned());
    let failed = |code, cause| Err(ApiError::new(StatusCode::BAD_GATEWAY, code, cause));
    match (post.state, post.progress, post.fault.and_then(|kind| serde_json::from_value(kind).ok())) {
        (State::Dead, _, Some(FaultKind::Auth)) => failed("PLATFORM_AUTH", cause),
        (State::Dead, _, Some(FaultKind::TooLarge)) => Err(too_large(cause)),
        (State::Dead, 0, _) => failed("PLATFORM_SEND_FAILED", cause),
        (State::Dead, parts, _) => failed("PLATFORM_SEND_FAILED", format!("after part {parts}, {cause}")),
        (_, 0, _) => {
            failed("PLATFORM_SEND_FAILED", "the platform has not answered, so it may have the message".to_owned())
        }
        _ => Ok(()),
    }
}

fn too_large(cause: String) -> ApiError {
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "ATTACHMENT_TOO_LARGE_FOR_PLATFORM", cause)
}
