//! Each channel's token bucket, kept as the time at which it is full again.

use std::time::Duration;

use hookwake_core::ApiError;
use hookwake_store::sql::Params;
use hookwake_store::{Settings, params};

/// SQL for the milliseconds until `:channel` has a token; 0 or less if it has one. A change of rate fills it.
pub(super) const WAIT: &str = "CAST(
    coalesce((SELECT full_at FROM send_buckets WHERE channel = :channel AND interval_ms = :interval), 0) - :now - :slack
AS INTEGER)";

/// Takes a token for the message `:id`, once, if that was stored.
pub(super) const CHARGE: &str = "
    INSERT INTO send_buckets SELECT channel, :now + :interval, :interval, seq FROM messages WHERE id = :id
    ON CONFLICT DO UPDATE SET full_at = max(full_at * (interval_ms = :interval), :now) + :interval,
        interval_ms = :interval, charged_seq = excluded.charged_seq
    WHERE charged_seq < excluded.charged_seq";

pub(super) fn params(settings: &Settings) -> Params {
    let interval = settings.send_interval();
    params!(interval = interval.as_millis(), slack = (interval * settings.send_burst.saturating_sub(1)).as_millis())
}

pub(super) fn empty(wait: Duration) -> ApiError {
    let seconds = (wait.as_secs_f64().ceil() as u64).max(1);
    ApiError::rate_limited(format!("this channel has had all the sends that it may: wait {seconds} s"), seconds)
}
