//! The gateway's settings. They are in the store, so that they are changed the same way on every host.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::ports::StoreError;
use crate::sql::{Rows, Statement};
use crate::{ApiError, Context, extract, params};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Settings {
    /// How fast a channel's token bucket fills.
    #[schema(minimum = 0.0001, maximum = 1000)]
    sends_per_second: f64,
    /// How many sends that bucket holds.
    #[schema(minimum = 1)]
    pub send_burst: u32,
    /// How long an attachment's bytes are kept.
    #[schema(minimum = 1)]
    attachment_retention_days: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { sends_per_second: 1.0, send_burst: 5, attachment_retention_days: 90 }
    }
}

impl Settings {
    /// To read beside other queries, and give to [`Self::of`].
    pub fn query() -> Statement {
        "SELECT json_group_object(name, json(value)) FROM settings".into()
    }

    pub fn of(rows: Rows) -> Result<Self, StoreError> {
        serde_json::from_str(&rows.value::<String>()?.unwrap_or_default()).map_err(StoreError::failed)
    }

    pub async fn get(cx: &Context) -> Result<Self, StoreError> {
        Self::of(cx.store().read(Self::query()).await?)
    }

    /// Sets the fields that are given. `null` brings back a default.
    pub async fn change(cx: &Context, changes: Map<String, Value>) -> Result<Self, ApiError> {
        let given: Map<_, _> = changes.clone().into_iter().filter(|(_, value)| !value.is_null()).collect();
        extract::decode::<Self>("", &given)?.check()?;
        let texts: Map<_, _> = given.into_iter().map(|(name, value)| (name, value.to_string().into())).collect();
        let params = params!(changes = changes, texts = texts);
        let clear = params.bind("DELETE FROM settings WHERE name IN (SELECT key FROM json_each(:changes))");
        let set = params.bind("INSERT INTO settings SELECT key, value FROM json_each(:texts)");
        let [now] = cx.store().write(vec![clear, set, Self::query()]).await?;
        Ok(Self::of(now)?)
    }

    fn check(&self) -> Result<(), ApiError> {
        let rules = [
            ("sendsPerSecond", (0.0001..=1000.0).contains(&self.sends_per_second), "it can be 0.0001 to 1000"),
            ("sendBurst", self.send_burst > 0, "it must be 1 or more"),
            ("attachmentRetentionDays", self.attachment_retention_days > 0, "it must be 1 or more"),
        ];
        let broken = rules.into_iter().find(|(_, holds, _)| !holds);
        broken.map_or(Ok(()), |(field, _, rule)| Err(ApiError::invalid_field(field, rule)))
    }

    /// The time that one send takes to come back to its bucket.
    pub fn send_interval(&self) -> Duration {
        Duration::from_millis((1000.0 / self.sends_per_second).round() as u64)
    }

    pub fn attachment_retention(&self) -> Duration {
        Duration::from_secs(u64::from(self.attachment_retention_days) * 24 * 60 * 60)
    }
}
