//! What a chat platform takes as a reply, and waiting for it to take one.

use std::time::Duration;

use axum::http::StatusCode;
use hookwake_chats::{FaultKind, Files, Platform};
use hookwake_core::ids::MessageId;
use hookwake_core::ports::Topic;
use hookwake_core::{ApiError, Context};
use hookwake_store::attachments::File;
use hookwake_store::messages::send::Route;
use hookwake_store::outbox::{Progress, State};

/// A post that has not begun after this long is withdrawn.
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a send waits for its post. Clients and proxies give up after 30 seconds.
const POST_TIMEOUT: Duration = Duration::from_secs(24);

/// The platform at which a reply is posted. A webhook has none, and neither has a chat that is only pushed to us.
pub(super) fn of(route: &Route) -> Option<&'static dyn Platform> {
    route.platform_id.as_ref().and(hookwake_chats::platform(route.source))
}

pub(super) fn check(route: &Route, text: &str, files: &[File]) -> Result<(), ApiError> {
    match of(route).map(Platform::files) {
        Some(Files::Refused) if !files.is_empty() => {
            Err(too_large(format!("no file is posted to {}", route.source.name())))
        }
        Some(_) if files.is_empty() && text.trim().is_empty() => {
            Err(ApiError::invalid_field("text", "it is blank, and there is no attachment"))
        }
        _ => Ok(()),
    }
}

/// Returns once the message is posted, or has begun to be. It returns at once if the message goes to no platform.
pub(super) async fn wait_for_post(cx: &Context, message: &MessageId) -> Result<(), ApiError> {
    let is_settled = |post: &Option<Progress>| {
        post.as_ref().is_none_or(|post| post.state.is_final() || post.is_idle() && post.expires_at <= cx.now())
    };
    let post = match cx
        .poll_until(&Topic::Answer(message.clone()), POST_TIMEOUT, || Progress::of(cx, message), is_settled)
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
