//! The facts that the health checks need and no other area provides. `hookwake_story::health` judges them.

use hookwake_core::ids::{ConnectorId, DeliveryId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{Context, Timestamp};
use serde::Deserialize;

use crate::outbox::Kind;
use crate::outbox::subscription::{Subscription, TOKEN_PREFIX};
use crate::{HasStore, Settings, params};

/// Samples a few failing deliveries of each of up to 50 shares, and the next few that are put off. A share is an origin
/// or a chat connector, and one index seek finds each. A delivery that last failed in an older schema has a NULL share.
const DELAYED: &str = "
    WITH RECURSIVE failing AS NOT MATERIALIZED (
        SELECT key, share FROM deliveries INDEXED BY deliveries_failing
        WHERE failures > 0 AND state NOT IN ('delivered', 'dead')
    ), shares (name) AS (
        SELECT (SELECT min(share) FROM failing)
        UNION ALL
        SELECT (SELECT min(share) FROM failing WHERE share > name) FROM shares WHERE name IS NOT NULL LIMIT 50
    ), sample (chosen) AS (
        SELECT key FROM shares CROSS JOIN deliveries WHERE key IN (SELECT key FROM failing WHERE share IS name LIMIT 5)
        UNION ALL
        SELECT key FROM (
            SELECT key, state, failures FROM deliveries INDEXED BY deliveries_due WHERE due_at > :soon ORDER BY due_at LIMIT 20
        ) WHERE state = 'pending' AND failures = 0
    )
    SELECT id, kind, message, endpoint, failures,
           coalesce(target ->> '$.to.connector', CASE kind WHEN 'callback' THEN (
               SELECT connector FROM messages WHERE messages.id = message
           ) END) AS connector,
           (SELECT coalesce(error, 'status ' || status) FROM delivery_attempts
            WHERE delivery = key AND coalesce(error, status) IS NOT NULL ORDER BY number DESC LIMIT 1) AS cause
    FROM sample CROSS JOIN deliveries ON key = chosen
    WHERE kind != 'typing' ORDER BY failures DESC, key";

/// A `due_at` of 0 puts a delivery first in line, and is no real time.
const FIRST_DUE: &str = "SELECT min(due_at) FROM deliveries INDEXED BY deliveries_due WHERE due_at > 0";

const DISABLED_WEBHOOKS: &str = "
    SELECT subscriber FROM subscriptions
    WHERE subscriber > :tokens AND subscriber < :tokens || '~' AND disabled_at IS NOT NULL LIMIT 10";

/// Wallets can make any number of subscriptions, so a few stand for all.
const SOME_SUBSCRIPTIONS: &str = "SELECT * FROM (SELECT * FROM subscriptions LIMIT 10) WHERE disabled_at IS NULL";

pub struct OutboxSample {
    /// The deliveries that have failed most often come first.
    pub delayed: Vec<DelayedDelivery>,
    pub first_due: Option<Timestamp>,
    /// The subscribers, among the holders of tokens, whose webhook is disabled.
    pub disabled_subscribers: Vec<String>,
}

/// A delivery that is failing, or that is put off without having failed.
#[derive(Deserialize)]
pub struct DelayedDelivery {
    pub id: DeliveryId,
    pub kind: Kind,
    pub message: MessageId,
    pub endpoint: String,
    pub failures: u32,
    pub connector: Option<ConnectorId>,
    pub cause: Option<String>,
}

/// What a chat connector's platform or bridge last said.
#[derive(Deserialize)]
pub struct ChatState {
    pub id: ConnectorId,
    pub refusal: Option<String>,
    pub held_until: Option<Timestamp>,
    pub problem: Option<String>,
}

/// A delivery counts as put off if it is due after `soon`.
pub async fn outbox_sample(cx: &Context, soon: Timestamp) -> Result<OutboxSample, StoreError> {
    let mut batch = cx.store().batch();
    let delayed = batch.query(params!(soon = soon).bind(DELAYED), Rows::all);
    let first_due = batch.query(FIRST_DUE, Rows::value);
    let disabled = batch.query(params!(tokens = TOKEN_PREFIX).bind(DISABLED_WEBHOOKS), Rows::column);
    let mut results = batch.read().await?;
    Ok(OutboxSample {
        delayed: results.take(delayed)?,
        first_due: results.take(first_due)?,
        disabled_subscribers: results.take(disabled)?,
    })
}

pub async fn chat_states_and_settings(cx: &Context) -> Result<(Vec<ChatState>, Settings), StoreError> {
    let mut batch = cx.store().batch();
    let states = batch.query("SELECT * FROM connector_states", Rows::all);
    let settings = Settings::read_in(&mut batch);
    let mut results = batch.read().await?;
    Ok((results.take(states)?, results.take(settings)?))
}

/// What holds sealed secrets besides the connectors: the settings, and a sample of the subscriptions.
pub async fn secret_holders(cx: &Context) -> Result<(Settings, Vec<Subscription>), StoreError> {
    let mut batch = cx.store().batch();
    let settings = Settings::read_in(&mut batch);
    let subscriptions = batch.query(SOME_SUBSCRIPTIONS, Rows::all);
    let mut results = batch.read().await?;
    Ok((results.take(settings)?, results.take(subscriptions)?))
}

/// How many rows an unfinished import has stored, if there is such an import.
pub async fn unfinished_import(cx: &Context) -> Result<Option<u64>, StoreError> {
    cx.store().read("SELECT rows_done FROM imports WHERE finished_at IS NULL").await?.value()
}
