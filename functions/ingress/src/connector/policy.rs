//! The fields of `config` that every adapter takes, and that say what becomes of its runs.

use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::message::Source;
use hookwake_core::text::quoted;
use hookwake_core::{ApiError, Context, extract, params};
use hookwake_delivery::Place;
use hookwake_runs::NewRun;
use serde::Deserialize;
use serde_json::{Map, Value};

const FIELDS: [&str; 1] = ["deliverTo"];

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Policy {
    pub(super) deliver_to: Option<DeliverTo>,
}

/// As an operator writes it, where many platforms' channels are numbers.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct DeliverTo(pub(crate) Place);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    connector: ConnectorId,
    channel: Value,
}

impl TryFrom<Written> for DeliverTo {
    type Error = String;

    fn try_from(Written { connector, channel }: Written) -> Result<Self, String> {
        let channel = match channel {
            Value::String(text) => text,
            // Past this, JavaScript and YAML tools may have rounded it.
            Value::Number(number) if number.as_i64().is_some_and(|number| number.unsigned_abs() < 1 << 53) => {
                number.to_string()
            }
            _ => return Err("put the channel in quotes".to_owned()),
        };
        channel.try_into().map(|channel| Self(Place { connector, channel })).map_err(|error| format!("{error}"))
    }
}

impl Policy {
    /// Also returns the rest of `config`, which is the adapter's.
    pub(super) fn split(config: &Map<String, Value>) -> Result<(Self, Map<String, Value>), ApiError> {
        let (ours, rest): (Map<_, _>, _) =
            config.clone().into_iter().partition(|(field, _)| FIELDS.contains(&&**field));
        Ok((extract::decode("config", ours)?, rest))
    }

    pub(crate) fn apply(&self, run: NewRun) -> NewRun {
        NewRun { deliver_to: run.deliver_to.or_else(|| self.deliver_to.clone().map(|DeliverTo(place)| place)), ..run }
    }
}

#[derive(Deserialize)]
pub(super) struct Poster {
    pub(super) adapter: String,
    pub(super) owner: Owner,
}

/// Whether something of `owner` can have its answers posted to `place`.
pub(crate) async fn check_place(cx: &Context, place: &Place, owner: &Owner, field: &str) -> Result<(), ApiError> {
    let find = params!(id = place.connector).bind("SELECT adapter, owner FROM connectors WHERE id = :id");
    let poster = cx.store().read(find).await?.first::<Poster>()?;
    let missing =
        || ApiError::invalid_field(field, format!("there is no connector {}: save it first", place.connector));
    poster.ok_or_else(missing)?.check(place, owner, field)
}

impl Poster {
    pub(super) fn check(&self, place: &Place, owner: &Owner, field: &str) -> Result<(), ApiError> {
        let Place { connector, channel } = place;
        let problem = match Source::named(&self.adapter).and_then(hookwake_chats::platform) {
            None => format!("the connector {connector} is not a chat"),
            Some(_) if !owner.may_start(&self.owner) => format!("the connector {connector} belongs to {}", self.owner),
            Some(platform) if platform.is_address(place.address()) => return Ok(()),
            Some(_) => format!(
                "{} is not a channel of {}: docs/chats.md has their forms",
                quoted(channel.as_str()),
                self.adapter
            ),
        };
        Err(ApiError::invalid_field(field, problem))
    }
}
