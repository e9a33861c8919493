//! The fields of `config` that every adapter takes, and that say what becomes of its runs.

use std::time::Duration;

use hookwake_core::Place;
use hookwake_core::ids::Owner;
use hookwake_core::message::Source;
use hookwake_core::text::quoted;
use hookwake_core::{ApiError, Context, extract};
use hookwake_runs::{NewRun, Pace};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::Deserialize;
use serde_json::{Map, Value};

const FIELDS: [&str; 4] = ["deliverTo", "debounceSeconds", "debounceMaxSeconds", "runsPerHour"];
const CHAT_RUNS_AN_HOUR: u32 = 60;
const LONGEST_DEBOUNCE_SECONDS: f64 = 24.0 * 3600.0;
/// Unless it is set, a burst that never ends is cut off after this many of its pauses.
const PAUSES_A_BURST: f64 = 10.0;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Policy {
    pub(super) deliver_to: Option<Place>,
    debounce_seconds: Option<f64>,
    debounce_max_seconds: Option<f64>,
    /// 0 for any number.
    runs_per_hour: Option<u32>,
}

impl Policy {
    /// Also returns the rest of `config`, which is the adapter's.
    pub(super) fn split(config: &Map<String, Value>) -> Result<(Self, Map<String, Value>), ApiError> {
        let (ours, rest): (Map<_, _>, _) =
            config.clone().into_iter().partition(|(field, _)| FIELDS.contains(&&**field));
        let policy: Self = extract::decode("config", ours)?;
        let fits = |seconds: Option<f64>, least| {
            seconds.is_none_or(|seconds| (least..=LONGEST_DEBOUNCE_SECONDS).contains(&seconds))
        };
        if !fits(policy.debounce_seconds, 0.0) {
            return Err(ApiError::invalid_field("config.debounceSeconds", "it can be 0 to 86400"));
        }
        if !fits(policy.debounce_max_seconds, policy.debounce_seconds.unwrap_or(f64::INFINITY)) {
            return Err(ApiError::invalid_field(
                "config.debounceMaxSeconds",
                "it needs a debounceSeconds, and can be from that to 86400",
            ));
        }
        Ok((policy, rest))
    }

    pub(crate) fn apply(&self, run: NewRun) -> NewRun {
        NewRun { deliver_to: run.deliver_to.or_else(|| self.deliver_to.clone()), ..run }
    }

    pub(crate) fn merges(&self) -> bool {
        self.debounce_seconds.is_some()
    }

    pub(super) fn pace(&self, is_chat: bool) -> Pace {
        let longest = self.debounce_max_seconds.or(self.debounce_seconds.map(|pause| pause * PAUSES_A_BURST));
        Pace {
            debounce: self
                .debounce_seconds
                .zip(longest)
                .map(|(pause, longest)| [pause, longest].map(Duration::from_secs_f64)),
            runs_per_hour: self.runs_per_hour.or(is_chat.then_some(CHAT_RUNS_AN_HOUR)).filter(|runs| *runs > 0),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Poster {
    pub(super) adapter: String,
    pub(super) owner: Owner,
}

/// Whether something of `owner` can have its answers posted to `place`.
pub async fn check_place(cx: &Context, place: &Place, owner: &Owner, field: &str) -> Result<(), ApiError> {
    let find = params!(id = place.connector).bind("SELECT adapter, owner FROM connectors WHERE id = :id");
    let poster = cx.store().read(find).await?.first::<Poster>()?;
    let missing =
        || ApiError::invalid_field(field, format!("there is no connector {}: save it first", place.connector));
    poster.ok_or_else(missing)?.check(place, owner, field)
}

impl Poster {
    pub(super) fn check(&self, place: &Place, owner: &Owner, field: &str) -> Result<(), ApiError> {
        self.obstacle(place, owner).map_or(Ok(()), |problem| Err(ApiError::invalid_field(field, problem)))
    }

    pub(super) fn obstacle(&self, place: &Place, owner: &Owner) -> Option<String> {
        let Place { connector, channel } = place;
        let problem = match Source::named(&self.adapter).and_then(hookwake_chats::platform) {
            None => format!("the connector {connector} is not a chat"),
            Some(_) if !owner.may_start(&self.owner) => format!("the connector {connector} belongs to {}", self.owner),
            Some(platform) if platform.is_address(place.address()) => return None,
            Some(_) if channel.as_str().bytes().all(|byte| byte.is_ascii_digit()) => format!(
                "{} is not a channel of {}: a phone number starts with +, which YAML keeps only in quotes",
                quoted(channel.as_str()),
                self.adapter
            ),
            Some(_) => format!(
                "{} is not a channel of {}: docs/chats.md has their forms",
                quoted(channel.as_str()),
                self.adapter
            ),
        };
        Some(problem)
    }
}
