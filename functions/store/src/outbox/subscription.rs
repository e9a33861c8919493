//! Where a wallet or a token's holder is notified: one URL each.

use crate::HasStore;
use crate::sql::Params;
use crate::tokens;
use crate::{Settings, params};
use hookwake_core::destination::Destination;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::{ApiError, Context, Sealed, Secret, Timestamp, VaultError};
use serde::Deserialize;

use super::{Delivery, OutgoingRequest, RequestError, State};

/// What the name of a subscriber who holds a token starts with.
pub const TOKEN_PREFIX: &str = "token:";
/// Dead deliveries in a row.
const MOST_FAILURES: u32 = 5;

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

/// Replaces any that the subscriber had, with a new secret.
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
    let [saved] = cx.store().write(vec![put]).await?;
    saved.first()?.ok_or_else(|| ApiError::internal("a subscription was not saved"))
}

pub async fn get(cx: &Context, subscriber: &str) -> Result<Option<Subscription>, StoreError> {
    cx.store().read(params!(subscriber = subscriber).bind(FIND)).await?.first()
}

pub async fn remove(cx: &Context, subscriber: &str) -> Result<(), StoreError> {
    let remove = params!(subscriber = subscriber).bind("DELETE FROM subscriptions WHERE subscriber = :subscriber");
    cx.store().write(vec![remove]).await.map(|[]| ())
}

/// Addresses a notification, whose body is made from its subscriber's name. The URL is checked anew.
pub async fn letter(
    cx: &Context,
    delivery: &Delivery,
    body: impl FnOnce(&str) -> String,
) -> Result<OutgoingRequest, RequestError> {
    let find = params!(subscriber = delivery.endpoint).bind(FIND);
    let [found, settings] = cx.store().read_together([find, Settings::query()]).await?;
    let (found, settings) = (found.first::<Subscription>()?, Settings::of(settings)?);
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

/// Counts a delivery that has ended, if `guard` holds. One that was owed to an earlier registration
/// says nothing against this one, nor does one that was held back with all wallets'.
/// `params` must have `:endpoint`, `:key` and `:now`.
pub fn count(state: State, params: &Params, guard: &str) -> Statement {
    let change = if state == State::Delivered {
        "failures = 0, last_delivery_at = :now WHERE".to_owned()
    } else {
        format!(
            "failures = failures + 1, disabled_at = CASE WHEN failures + 1 >= {MOST_FAILURES} THEN :now END
             WHERE tag = (SELECT substr(id, 32) FROM deliveries WHERE key = :key)
               AND (subscriber LIKE '{TOKEN_PREFIX}%'
                    OR (SELECT value FROM settings WHERE name = 'wallets') = 'true') AND"
        )
    };
    params
        .bind(&format!("UPDATE subscriptions SET {change} subscriber = :endpoint AND disabled_at IS NULL AND {guard}"))
}

/// The name that its secret is sealed under.
pub fn vault_name(subscriber: &str) -> String {
    format!("subscription/{subscriber}")
}
