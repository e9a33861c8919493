//! The `webhook` trigger: an automation that is started by the calls of a connector.

use std::collections::{BTreeMap, BTreeSet};

use hookwake_core::event::{Event, EventPath, Found};
use hookwake_core::ids::ConnectorId;
use hookwake_store::automations::Trigger;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// A trigger as it is written in a file. Its `kind`, its `type` and an event's `id` each have only one valid value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "reading these fields is what checks them")]
pub(super) struct Written {
    id: Option<IgnoredAny>,
    kind: Option<Kind>,
    r#type: Type,
    title: Option<String>,
    description: Option<IgnoredAny>,
    events: Option<Vec<Selected>>,
    config: Config,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Event,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Webhook,
}

#[derive(Deserialize)]
#[serde(tag = "id", rename_all = "lowercase")]
enum Selected {
    Call {},
}

#[derive(Deserialize)]
struct Config {
    connector: ConnectorId,
    #[serde(flatten)]
    conditions: BTreeMap<String, Value>,
}

impl Written {
    pub(super) fn check(self) -> Result<Trigger, String> {
        let Config { connector, conditions } = self.config;
        for path in conditions.keys() {
            path.parse::<EventPath>().map_err(|error| error.to_string())?;
        }
        Ok(Trigger { connector, title: self.title, conditions })
    }
}

/// For each of `triggers`, whether the call meets its conditions. The call's body is scanned only once.
pub(super) fn allowing(triggers: &[&Trigger], event: &Event) -> Vec<bool> {
    let conditions = triggers.iter().enumerate().flat_map(|(position, trigger)| {
        trigger.conditions.iter().filter_map(move |(path, wanted)| Some((position, path.parse().ok()?, wanted)))
    });
    let conditions: Vec<(usize, EventPath, &Value)> = conditions.collect();
    let mut matches = vec![None; conditions.len()];
    event.select(&Vec::from_iter(conditions.iter().map(|(_, path, _)| path)), &mut |index, found| {
        if let (Some(is_match @ (None | Some(false))), Some((.., wanted))) =
            (matches.get_mut(index), conditions.get(index))
        {
            *is_match = Some(is_same_json(found, wanted));
        }
    });
    let failed = conditions.iter().zip(matches).filter(|(_, is_match)| *is_match == Some(false));
    let barred: BTreeSet<usize> = failed.map(|((position, ..), _)| *position).collect();
    (0..triggers.len()).map(|position| !barred.contains(&position)).collect()
}

fn is_same_json(found: Found<'_>, wanted: &Value) -> bool {
    match (found.as_string(), wanted) {
        (Some(text), _) => wanted.as_str() == Some(&text),
        (None, Value::String(_)) => false,
        // No spelling of the wanted value is longer than this limit, so a large value need not be parsed.
        (None, _) => serde_json::from_str::<Value>(&found.render(6 * wanted.to_string().len() + 64))
            .is_ok_and(|found| found == *wanted),
    }
}
