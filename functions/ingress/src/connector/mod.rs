//! Connectors: where calls come from, how a caller is proved, and what a call starts.
//!
//! A record is checked by opening it, in the same way when it is saved and when it is called.

mod config;
mod record;
mod secrets;

use std::time::Duration;

use hookwake_core::ids::{AgentName, ConnectorId, Owner};
use hookwake_core::{ApiError, Context, Secret};
use hookwake_senders::Sender;

pub use record::{Draft, View, get, list, put, remove};

use crate::automation::Automation;
use crate::bot::Reply;
use crate::filter::Filter;

/// A connector that is ready for calls.
pub(crate) struct Connector {
    pub(crate) id: ConnectorId,
    pub(crate) owner: Owner,
    pub(crate) sender: Box<dyn Sender>,
    pub(crate) secret: Secret,
    pub(crate) filter: Filter,
    pub(crate) target: Target,
    pub(crate) dedupe_window: Duration,
    pub(crate) max_body_bytes: usize,
}

pub(crate) enum Target {
    Bot { agent: AgentName, reply: Reply },
    Automation(Automation),
}

/// To a caller, a connector that does not open is no different from one that does not exist.
pub(crate) async fn open(cx: &Context, id: &ConnectorId) -> Result<Connector, ApiError> {
    let (record, automation) = record::find(cx, id).await?.ok_or_else(not_found)?;
    record.open(cx, automation).map_err(|problem| {
        tracing::error!(connector = %id, reason = %problem.error, "the connector does not open");
        not_found()
    })
}

pub(crate) fn not_found() -> ApiError {
    ApiError::not_found("CONNECTOR_NOT_FOUND", "no open connector has that id")
}
