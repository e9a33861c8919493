//! Paging by `since`.

use hookwake_core::{ApiError, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::envelope::Envelope;

const DEFAULT_LIMIT: u32 = 20;
const MAX_LIMIT: u32 = 100;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    /// Only messages after this time, in RFC 3339. Give the last page's `next_since`.
    since: Option<String>,
    /// More than 100 counts as 100.
    #[param(minimum = 1, default = 20, value_type = Option<i64>)]
    limit: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Page {
    messages: Vec<Envelope>,
    /// For the next page's `since`: as a rule, the newest timestamp here. With no messages, the request's `since`, or empty.
    next_since: String,
}

impl Paging {
    /// An empty `since` counts as none, because `next_since` is empty until the first message has come.
    pub(crate) fn since(&self) -> Result<Option<Timestamp>, ApiError> {
        let invalid = || ApiError::invalid_field("since", "it must be a time such as 2026-04-25T15:32:11.123Z");
        let given = self.since.as_deref().filter(|since| !since.trim().is_empty());
        given.map(|since| Timestamp::parse(since).ok_or_else(invalid)).transpose()
    }

    pub(crate) fn limit(&self) -> Result<u32, ApiError> {
        let Some(limit) = &self.limit else { return Ok(DEFAULT_LIMIT) };
        match limit.trim().parse::<u32>() {
            Ok(limit @ 1..) => Ok(limit.min(MAX_LIMIT)),
            Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow => Ok(MAX_LIMIT),
            _ => Err(ApiError::invalid_field("limit", "it must be a whole number, 1 or more")),
        }
    }
}

impl Page {
    pub(crate) fn of(messages: Vec<Envelope>, since: Option<Timestamp>) -> Self {
        let newest = messages.iter().map(|message| message.seq).max().or(since);
        Self { messages, next_since: newest.map(|time| time.to_string()).unwrap_or_default() }
    }
}
