//! The settings that come from Spin's variables.

use std::fmt::Display;
use std::time::Duration;

use hookwake_core::{ApiError, Keys};
use spin_sdk::variables::{self, Error};

const WAIT_VARIABLE: &str = "hookwake_longest_wait_seconds";
/// Many hosts and proxies end a request at 30 seconds.
const DEFAULT_WAIT_SECONDS: u64 = 25;
const MAX_WAIT_SECONDS: u64 = 600;

pub(crate) fn keys() -> Result<Keys, ApiError> {
    Keys::new(get("hookwake_token").as_deref(), get("hookwake_vault_key").as_deref())
        .and_then(|keys| keys.with_amc(|name| get(&name.to_lowercase())))
        .map_err(|error| not_configured(format!("{error} (on Spin, the variable of that name in lower case)")))
}

pub(crate) fn max_wait() -> Result<Duration, ApiError> {
    let seconds = get(WAIT_VARIABLE).map_or(Some(DEFAULT_WAIT_SECONDS), |text| text.trim().parse().ok());
    seconds.filter(|seconds| (1..=MAX_WAIT_SECONDS).contains(seconds)).map(Duration::from_secs).ok_or_else(|| {
        not_configured(format!("the variable {WAIT_VARIABLE} must be a whole number from 1 to {MAX_WAIT_SECONDS}"))
    })
}

fn get(name: &str) -> Option<String> {
    match variables::get(name) {
        Ok(value) => Some(value).filter(|value| !value.is_empty()),
        Err(Error::Undefined(_)) => None,
        Err(error) => {
            tracing::error!(name, %error, "a variable cannot be read");
            None
        }
    }
}

fn not_configured(message: impl Display) -> ApiError {
    ApiError::unavailable("NOT_CONFIGURED", message, 60)
}
