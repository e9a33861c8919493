//! The `webhook` trigger: an automation that wakes on the calls of a connector.

use std::collections::{BTreeMap, BTreeSet};

use hookwake_core::event::{Event, EventPath, Found};
use hookwake_core::ids::ConnectorId;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// As a file has it. Only one value of `kind`, of `type` and of an event's `id` exists.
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

/// As it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Trigger {
    pub(super) connector: ConnectorId,
    pub(super) title: Option<String>,
    /// By path. One that the call does not hold stops nothing.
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

/// Whether each of `triggers` allows the call, found in one pass over it.
pub(super) fn allowing(triggers: &[&Trigger], event: &Event) -> Vec<bool> {
    let conditions = triggers.iter().enumerate().flat_map(|(owner, trigger)| {
        trigger.conditions.iter().filter_map(move |(path, wanted)| Some((owner, path.parse().ok()?, wanted)))
    });
    let conditions: Vec<(usize, EventPath, &Value)> = conditions.collect();
    let mut verdicts = vec![None; conditions.len()];
    event.select(&Vec::from_iter(conditions.iter().map(|(_, path, _)| path)), &mut |index, found| {
        if let (Some(verdict @ (None | Some(false))), Some((.., wanted))) =
            (verdicts.get_mut(index), conditions.get(index))
        {
            *verdict = Some(is_same_json(found, wanted));
        }
    });
    let failed = conditions.iter().zip(verdicts).filter(|(_, verdict)| *verdict == Some(false));
    let barred: BTreeSet<usize> = failed.map(|((owner, ..), _)| *owner).collect();
    (0..triggers.len()).map(|owner| !barred.contains(&owner)).collect()
}

fn is_same_json(found: Found<'_>, wanted: &Value) -> bool {
    match (found.as_string(), wanted) {
        (Some(text), _) => wanted.as_str() == Some(&text),
        (None, Value::String(_)) => false,
        // No spelling of the wanted value is longer than this, so no tree is built of a large one.
        (None, _) => serde_json::from_str::<Value>(&found.render(6 * wanted.to_string().len() + 64))
            .is_ok_and(|found| found == *wanted),
    }
}
