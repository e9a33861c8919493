//! The request that tells a subscriber, who is a wallet or the holder of a token, that a message has come.

use hookwake_core::Context;
use hookwake_core::destination::Destination;
use hookwake_store::outbox::Delivery;
use hookwake_store::outbox::subscription::{self, TOKEN_PREFIX};
use hookwake_store::tokens;
use hookwake_store::wallets::mail;

use crate::signed_post::{OutgoingRequest, RequestError};

/// The subscription and its URL are checked again for each attempt.
pub(crate) async fn request(cx: &Context, delivery: &Delivery) -> Result<OutgoingRequest, RequestError> {
    let heading = mail::heading(cx, &delivery.message).await?;
    let heading = heading.ok_or_else(|| RequestError::impossible("its message is gone"))?;
    let subscriber = &delivery.endpoint;
    let (subscription, settings) = subscription::get_with_settings(cx, subscriber).await?;
    let subscription = subscription.ok_or_else(|| RequestError::impossible("its webhook was deleted"))?;
    // The secret is opened first, because under the wrong vault key a token that works would pass for a revoked one.
    let signing_key = subscription.secret(cx)?.expose().into();
    let token = subscriber.strip_prefix(TOKEN_PREFIX);
    if let Some(name) = token
        && !tokens::is_live(cx, name).await?
    {
        subscription::remove(cx, subscriber).await?;
        return Err(RequestError::impossible("its token no longer works, so its webhook is deleted"));
    }
    if subscription.disabled_at.is_some() || !settings.wallets && token.is_none() {
        return Err(RequestError::impossible("its webhook is disabled"));
    }
    Ok(OutgoingRequest {
        to: Destination::of_caller(&subscription.url, &settings.webhook_origins).map_err(RequestError::impossible)?,
        body: hookwake_mailbox::notification_body(&delivery.message, heading, subscriber).into(),
        signing_key,
    })
}
