//! Connectors: where calls come from, how a caller is proved, and what a call starts.
//!
//! A record is checked by opening it, in the same way when it is saved and when it is called.

mod policy;
mod record;
mod save;
mod secrets;
mod view;
mod wiring;

use std::sync::Arc;

use hookwake_core::ids::{AgentName, ConnectorId, Owner};
use hookwake_core::message::Source;
use hookwake_core::ports::StoreError;
use hookwake_core::text::quoted;
use hookwake_core::{ApiError, Context};
use serde::Deserialize;
use serde_json::{Map, Value};

pub(crate) use policy::Policy;
pub use policy::check_place;
pub use save::{Draft, pause, put, remove, version};
pub(crate) use secrets::SecretPair;
use secrets::Secrets;
pub use secrets::secret_name;
pub use view::{View, get, list};
pub use wiring::is_bridged;

use crate::amc::Amc;
use crate::automation::Automation;
use crate::chat::ChatDoor;
use crate::missy::Missy;
use crate::webhook::Webhook;

/// The wire contract that a connector speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Adapter {
    Webhook,
    Missy,
    Amc,
    Chat(Source),
}

impl Adapter {
    fn all() -> impl Iterator<Item = Self> {
        let chats = Source::ALL.into_iter().filter(|source| *source != Source::Webhook).map(Self::Chat);
        [Self::Webhook, Self::Missy, Self::Amc].into_iter().chain(chats)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Missy => "missy",
            Self::Amc => "amc",
            Self::Chat(source) => source.name(),
        }
    }

    fn named(name: &str) -> Result<Self, ApiError> {
        Self::all().find(|adapter| adapter.name() == name).ok_or_else(|| {
            let known = Vec::from_iter(Self::all().map(Self::name)).join(", ");
            ApiError::invalid_field("adapter", format!("{} is not one of: {known}", quoted(name)))
        })
    }

    fn open(self, cx: &Context, mut opening: Opening<'_>) -> Result<Door, ApiError> {
        let door = match self {
            Self::Webhook => Door::Webhook(Box::new(Webhook::open(cx, &mut opening)?)),
            Self::Missy => Door::Missy(Missy::open(&mut opening)?),
            Self::Amc => Door::Amc(Amc::open(&mut opening)?),
            Self::Chat(source) => Door::Chat(Box::new(ChatDoor::open(source, &mut opening)?)),
        };
        opening.secrets.check_all_taken().map(|()| door)
    }
}

/// What an adapter makes its door from.
pub(crate) struct Opening<'a> {
    pub(crate) id: &'a ConnectorId,
    pub(crate) owner: &'a Owner,
    /// Without the fields of the policy.
    pub(crate) config: Map<String, Value>,
    pub(crate) policy: Policy,
    pub(crate) secrets: Secrets,
    /// The one that the record names, and those that have a trigger on it.
    pub(crate) automations: Vec<Automation>,
}

/// A connector that is ready for calls.
pub(crate) enum Door {
    Webhook(Box<Webhook>),
    Missy(Missy),
    Amc(Amc),
    Chat(Box<ChatDoor>),
}

impl Door {
    fn warning(&self) -> Option<&'static str> {
        match self {
            Self::Webhook(webhook) => webhook.warning(),
            Self::Missy(missy) => missy.warning(),
            Self::Amc(_) => None,
            Self::Chat(chat) => chat.warning(),
        }
    }
}

/// A config's `bot`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Bot(pub(crate) AgentName);

impl TryFrom<String> for Bot {
    type Error = String;

    fn try_from(uri: String) -> Result<Self, String> {
        let name =
            uri.strip_prefix("bot://").ok_or_else(|| format!("{} is not of the form bot://AGENT", quoted(&uri)))?;
        name.parse().map(Self).map_err(|error| error.to_string())
    }
}

/// To a caller, a connector whose record is invalid is no different from one that does not exist.
pub(crate) async fn open(cx: &Context, id: &ConnectorId) -> Result<Door, ApiError> {
    try_open(cx, id, None).await?.ok_or_else(not_found)
}

/// For a call, which may be one of many.
pub(crate) async fn open_for_call(
    cx: &Context,
    id: &ConnectorId,
    only: Option<Adapter>,
) -> Result<Arc<Door>, ApiError> {
    let key = format!("{id} {}", only.map_or("", Adapter::name));
    cx.recently_found(&key, try_open(cx, id, only)).await?.ok_or_else(not_found)
}

pub(crate) async fn try_open(
    cx: &Context,
    id: &ConnectorId,
    only: Option<Adapter>,
) -> Result<Option<Door>, StoreError> {
    let found = record::find(cx, id).await?;
    let found = found.filter(|(record, _)| only.is_none_or(|adapter| adapter.name() == record.adapter));
    match found.map(|(record, automations)| record.open(cx, automations)).transpose() {
        Ok(door) => Ok(door),
        // The right key brings it back, so its callers and its deliveries should try again.
        Err(record::Problem { state: record::State::Failed, error }) => Err(StoreError::VaultKey(error.to_string())),
        Err(problem) => {
            tracing::error!(connector = %id, reason = %problem.error, "the connector does not open");
            Ok(None)
        }
    }
}

pub(crate) fn not_found() -> ApiError {
    ApiError::not_found("CONNECTOR_NOT_FOUND", "no open connector has that id")
}
