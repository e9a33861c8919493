//! A subscription is the one URL at which a wallet, or the holder of a token, is notified of new messages.

use crate::HasStore;
use crate::sql::Params;
use crate::tokens;
use crate::{Settings, keys, params};
use hookwake_core::destination::Destination;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::{Rows, Statement};
use hookwake_core::{ApiError, Context, Sealed, Secret, Timestamp, VaultError};
use serde::Deserialize;

use super::{Delivery, OutgoingRequest, RequestError, State};

/// What the name of a subscriber who holds a token starts with.
pub const TOKEN_PREFIX: &str = "token:";
/// A subscription is disabled after this many dead deliveries in a row.
const MAX_FAILURES: u32 = 5;

const FIND: &str = "SELECT * FROM subscriptions WHERE subscriber = :subscriber";

#[derive(Deserialize)]
pub struct Subscription {
    pub subscriber: String,
    pub url: String,
    secret: Sealed,
    pub failures: u32,
    pub disabled_at: Option<Timestamp>,
    pub last_delivery_at: Option<Timestamp>,
    pub created_at: Timestamp,
}

impl Subscription {
    pub fn secret(&self, cx: &Context) -> Result<Secret, VaultError> {
        cx.vault().open(&vault_name(&self.subscriber), &self.secret)
    }
}

/// Subscribes with a new secret, in place of the subscriber's earlier subscription.
pub async fn put(cx: &Context, subscriber: &str, url: &str) -> Result<Subscription, ApiError> {
    let params = params!(
        subscriber = subscriber,
        tag = hex::encode(hookwake_core::random_bytes::<6>()),
        url = url,
        secret = cx.vault().seal(&vault_name(subscriber), &Secret::generate(""))?,
        now = cx.now(),
    );
    let put = params.bind(
        "INSERT OR REPLACE INTO subscriptions (subscriber, tag, url, secret, created_at)
         VALUES (:subscriber, :tag, :url, :secret, :now) RETURNING *",
    );
    cx.store().execute(put).await?.first()?.ok_or_else(|| ApiError::internal("a subscription was not saved"))
}

pub async fn get(cx: &Context, subscriber: &str) -> Result<Option<Subscription>, StoreError> {
    cx.store().read(params!(subscriber = subscriber).bind(FIND)).await?.first()
}

pub async fn remove(cx: &Context, subscriber: &str) -> Result<(), StoreError> {
    let remove = params!(subscriber = subscriber).bind("DELETE FROM subscriptions WHERE subscriber = :subscriber");
    cx.store().execute(remove).await.map(drop)
}

/// Addresses a notification, whose body is made from its subscriber's name. The URL is checked anew.
pub async fn letter(
    cx: &Context,
    delivery: &Delivery,
    body: impl FnOnce(&str) -> String,
) -> Result<OutgoingRequest, RequestError> {
    let find = params!(subscriber = delivery.endpoint).bind(FIND);
    let mut batch = cx.store().batch();
    let (found, settings) = (batch.query(find, Rows::first::<Subscription>), Settings::read_in(&mut batch));
    let mut results = batch.read().await?;
    let (found, settings) = (results.take(found)?, results.take(settings)?);
    let subscription = found.ok_or_else(|| RequestError::impossible("its webhook was deleted"))?;
    // First, because under the wrong vault key a token that works would pass for a revoked one.
    let signing_key = subscription.secret(cx)?.expose().into();
    if let Some(name) = subscription.subscriber.strip_prefix(TOKEN_PREFIX)
        && !tokens::is_live(cx, name).await?
    {
        remove(cx, &subscription.subscriber).await?;
        return Err(RequestError::impossible("its token no longer works, so its webhook is deleted"));
    }
    if subscription.disabled_at.is_some() || !settings.wallets && !subscription.subscriber.starts_with(TOKEN_PREFIX) {
        return Err(RequestError::impossible("its webhook is disabled"));
    }
    Ok(OutgoingRequest {
        to: Destination::of_caller(&subscription.url, &settings.webhook_origins).map_err(RequestError::impossible)?,
        body: body(&subscription.subscriber).into(),
        signing_key,
    })
}

/// Counts a delivery that has ended, if `guard` holds. A dead delivery is not held against the subscription if it was
/// queued for an earlier one, or if it is a wallet's and wallets are turned off.
/// `params` must have `:endpoint`, `:key` and `:now`.
pub(super) fn count_outcome(state: State, params: &Params, guard: &str) -> Statement {
    let change = if state == State::Delivered {
        "failures = 0, last_delivery_at = :now WHERE".to_owned()
    } else {
        format!(
            "failures = failures + 1, disabled_at = CASE WHEN failures + 1 >= {MAX_FAILURES} THEN :now END
             WHERE tag = (SELECT {} FROM deliveries WHERE key = :key)
               AND (subscriber LIKE '{TOKEN_PREFIX}%'
                    OR (SELECT value FROM settings WHERE name = 'wallets') = 'true') AND",
            keys::suffix_of("id")
        )
    };
    params
        .bind(&format!("UPDATE subscriptions SET {change} subscriber = :endpoint AND disabled_at IS NULL AND {guard}"))
}

/// The name that a subscriber's secret is sealed under.
pub fn vault_name(subscriber: &str) -> String {
    format!("subscription/{subscriber}")
}
