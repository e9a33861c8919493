//! The `config` of a webhook connector, and the rules between its fields.

use std::time::Duration;

use hookwake_core::ids::{AgentName, AutomationId};
use hookwake_core::text::quoted;
use hookwake_core::{ApiError, Context, extract, limits};
use hookwake_senders::{Scheme, Sender};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::record::Record;
use super::secrets::Secrets;
use super::{Connector, Target};
use crate::automation::Automation;
use crate::bot::Reply;
use crate::filter::Filter;

/// It holds GitHub's largest payload, 25 MB.
const DEFAULT_MAX_BODY_BYTES: usize = 25 * limits::MIB;
/// Senders retry for days.
const DEFAULT_DEDUPE_SECONDS: u32 = 7 * 24 * 60 * 60;
const DEFAULT_SYNC_SECONDS: f64 = 10.0;
const LONGEST_SYNC_SECONDS: f64 = 600.0;
/// Left for the answer to travel before the sender gives up.
const DEADLINE_MARGIN: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Config {
    bot: Option<Bot>,
    automation: Option<AutomationId>,
    #[serde(default)]
    auth: Scheme,
    #[serde(default, rename = "match")]
    filter: Map<String, Value>,
    reply: Option<ReplyMode>,
    sync_timeout_seconds: Option<f64>,
    dedupe_seconds: Option<u32>,
    max_body_bytes: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ReplyMode {
    None,
    Sync,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Bot(AgentName);

impl TryFrom<String> for Bot {
    type Error = String;

    fn try_from(uri: String) -> Result<Self, String> {
        let name =
            uri.strip_prefix("bot://").ok_or_else(|| format!("{} is not of the form bot://AGENT", quoted(&uri)))?;
        name.parse().map(Self).map_err(|error| error.to_string())
    }
}

/// `automation` is the one that the record names, if it exists.
pub(super) fn open(
    cx: &Context,
    record: &Record,
    secrets: &Secrets,
    automation: Option<Automation>,
) -> Result<Connector, ApiError> {
    let config: Config = extract::decode("config", &record.config)?;
    let sender = config.auth.sender();
    let largest = cx.host().largest_body;
    let max_body_bytes = config.max_body_bytes.unwrap_or(DEFAULT_MAX_BODY_BYTES.min(largest));
    if !(1..=largest).contains(&max_body_bytes) {
        return Err(ApiError::invalid_field("config.maxBodyBytes", format!("on this host it can be 1 to {largest}")));
    }
    Ok(Connector {
        id: record.id.clone(),
        owner: record.owner.clone(),
        secret: secrets.required("secret")?,
        target: config.target(&*sender, automation)?,
        filter: Filter::parse("config.match", config.filter)?,
        dedupe_window: Duration::from_secs(config.dedupe_seconds.unwrap_or(DEFAULT_DEDUPE_SECONDS).into()),
        max_body_bytes,
        sender,
    })
}

impl Config {
    fn target(&self, sender: &dyn Sender, automation: Option<Automation>) -> Result<Target, ApiError> {
        let bot_fields = [
            ("config.reply", self.reply.is_some()),
            ("config.syncTimeoutSeconds", self.sync_timeout_seconds.is_some()),
        ];
        match (&self.bot, &self.automation) {
            (Some(_), Some(_)) => {
                Err(ApiError::invalid_field("config.automation", "a connector names a bot or an automation, not both"))
            }
            (Some(Bot(agent)), None) => Ok(Target::Bot { agent: agent.clone(), reply: self.reply(sender)? }),
            (None, _) if let Some((field, _)) = bot_fields.iter().find(|(_, is_set)| *is_set) => {
                Err(ApiError::invalid_field(field, "it belongs to a connector that names a bot"))
            }
            (None, Some(id)) => automation.map(Target::Automation).ok_or_else(|| {
                ApiError::invalid_field("config.automation", format!("there is no automation {id}: save it first"))
            }),
            (None, None) => Err(ApiError::invalid_field("config", "name a bot or an automation")),
        }
    }

    fn reply(&self, sender: &dyn Sender) -> Result<Reply, ApiError> {
        let seconds = self.sync_timeout_seconds.unwrap_or(DEFAULT_SYNC_SECONDS);
        let wait =
            Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds > 0.0 && seconds <= LONGEST_SYNC_SECONDS);
        let wait = wait.ok_or_else(|| {
            ApiError::invalid_field(
                "config.syncTimeoutSeconds",
                format!("it must be above 0 and at most {LONGEST_SYNC_SECONDS}"),
            )
        })?;
        Ok(match self.reply {
            None | Some(ReplyMode::None) => Reply::None,
            Some(ReplyMode::Sync) => Reply::Sync(
                sender.deadline().map_or(wait, |deadline| wait.min(deadline.saturating_sub(DEADLINE_MARGIN))),
            ),
        })
    }
}
