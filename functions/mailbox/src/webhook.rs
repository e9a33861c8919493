//! `register_webhook`, `get_webhook` and `delete_webhook`.

use std::time::Duration;

use hookwake_core::destination::Destination;
use hookwake_core::ports::{HttpCall, HttpError};
use hookwake_core::{ApiError, Context, Secret, limits};
use hookwake_store::Settings;
use hookwake_store::outbox::subscription::{self, Subscription};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{ToolError, refuse, time};

const CHALLENGE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ECHO_BYTES: usize = 16 * limits::KIB;
const SIGNATURE_SCHEME: &str =
    "X-Swarm-Signature: sha256=<hex HMAC-SHA256 of the raw body, keyed with the text of hmac_secret>";

/// Have a signed notification posted to a URL for every message that you get. During this call the
/// URL is sent {"type": "swarm_webhook_challenge", "token": …}, and must answer 2xx with that token.
/// It replaces any earlier webhook, and is disabled after five failed deliveries in a row.
#[derive(Deserialize, ToSchema)]
pub(crate) struct Register {
    /// Public HTTPS.
    url: String,
}

/// Read your webhook: its URL, its secret, and how its deliveries have gone.
#[derive(Deserialize, ToSchema)]
pub(crate) struct Get {}

/// Delete your webhook, if you have one. Messages still arrive.
#[derive(Deserialize, ToSchema)]
pub(crate) struct Delete {}

impl Register {
    pub(crate) fn destination(&self, settings: &Settings) -> Result<Destination, ToolError> {
        Destination::of_caller(self.url.trim(), &settings.webhook_origins)
            .or_else(|error| refuse(format!("url: {error}")))
    }
}

/// If the URL fails its challenge, the earlier webhook stays.
pub(crate) async fn register(cx: &Context, subscriber: &str, to: Destination) -> Result<Value, ToolError> {
    let (url, token) = (to.url().to_string(), Secret::generate(""));
    let challenge = json!({ "type": "swarm_webhook_challenge", "token": token }).to_string();
    // The caller learns only the answer's status, so that it cannot use the gateway to read a page.
    let problem = match cx.http().send(HttpCall::post_json(to, challenge, CHALLENGE_TIMEOUT, MAX_ECHO_BYTES)).await {
        Ok(answer) if !answer.status.is_success() => format!("it answered {}", answer.status.as_u16()),
        Ok(answer) if !String::from_utf8_lossy(&answer.body).contains(token.expose()) => {
            "its answer lacks the token".to_owned()
        }
        Ok(_) => return describe(cx, subscription::put(cx, subscriber, &url).await?),
        Err(HttpError::Failed(_)) => "it cannot be reached".to_owned(),
        Err(error) => error.to_string(),
    };
    refuse(format!("the URL failed its challenge: {problem}"))
}

pub(crate) async fn get(cx: &Context, subscriber: &str) -> Result<Value, ToolError> {
    match subscription::get(cx, subscriber).await? {
        Some(found) => describe(cx, found),
        None => Ok(json!({ "registered": false, "next": "Call register_webhook with a public HTTPS URL." })),
    }
}

pub(crate) async fn delete(cx: &Context, subscriber: &str) -> Result<Value, ToolError> {
    subscription::remove(cx, subscriber).await?;
    Ok(json!({ "deleted": true }))
}

fn describe(cx: &Context, hook: Subscription) -> Result<Value, ToolError> {
    Ok(json!({
        "wallet": hook.subscriber,
        "url": hook.url,
        "verified": true,
        "hmac_secret": hook.secret(cx).map_err(ApiError::from)?,
        "signature_scheme": SIGNATURE_SCHEME,
        "consecutive_failures": hook.failures,
        "disabled_at": hook.disabled_at.map(time),
        "last_delivery_at": hook.last_delivery_at.map(time),
        "created_at": time(hook.created_at),
    }))
}
