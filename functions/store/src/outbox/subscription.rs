//! A subscription is the one URL at which a wallet, or the holder of a token, is notified of new messages.

use hookwake_core::ports::StoreError;
use hookwake_core::sql::{Rows, Statement};
use hookwake_core::{ApiError, Context, Sealed, Secret, Timestamp, VaultError};
use serde::Deserialize;

use super::State;
use crate::sql::Params;
use crate::{HasStore, Settings, keys, params};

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

/// As [`get`], with the stored settings from the same round trip.
pub async fn get_with_settings(cx: &Context, subscriber: &str) -> Result<(Option<Subscription>, Settings), StoreError> {
    let mut batch = cx.store().batch();
    let found = batch.query(params!(subscriber = subscriber).bind(FIND), Rows::first);
    let settings = Settings::read_in(&mut batch);
    let mut results = batch.read().await?;
    Ok((results.take(found)?, results.take(settings)?))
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
