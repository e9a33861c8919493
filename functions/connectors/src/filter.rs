//! A connector's `match`: every path must hold one of its values.

use std::borrow::Cow;
use std::collections::HashSet;

use hookwake_core::ApiError;
use hookwake_core::event::{Event, EventPath, Found};
use hookwake_core::text::quoted;
use serde_json::{Map, Value};

const MAX_CLAUSES: usize = 64;

#[derive(Debug, Default)]
pub struct Filter(Vec<Clause>);

#[derive(Debug)]
struct Clause {
    path: EventPath,
    values: HashSet<String>,
    /// The length of the longest of `values`. No more than that of a call's value needs to be read.
    longest: usize,
}

enum ClauseState<'a> {
    Absent,
    Differs(Found<'a>),
    Holds,
}

impl Filter {
    /// `field` is where the clauses are in the record, for errors to name.
    pub fn parse(field: &str, clauses: Map<String, Value>) -> Result<Self, ApiError> {
        if clauses.len() > MAX_CLAUSES {
            return Err(ApiError::invalid_field(field, format!("it may have {MAX_CLAUSES} paths")));
        }
        let clause = |(path, wanted): (String, Value)| {
            let values = match wanted {
                Value::Array(values) => values,
                value => vec![value],
            };
            if values.iter().any(|value| value.is_f64() && value.as_f64().is_some_and(|number| number.abs() >= 1e15)) {
                return Err(ApiError::invalid_field(
                    field,
                    format!("put the long number of {} in quotes", quoted(&path)),
                ));
            }
            let values = values.into_iter().map(|value| match value {
                Value::String(text) => Some(text),
                Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
                _ => None,
            });
            let values: HashSet<String> = values.collect::<Option<_>>().unwrap_or_default();
            let longest = values.iter().map(String::len).max().ok_or_else(|| {
                ApiError::invalid_field(
                    field,
                    format!("give {} a text, a number, a boolean or a list of them", quoted(&path)),
                )
            })?;
            let path = path.parse().map_err(|error| ApiError::invalid_field(field, error))?;
            Ok(Clause { path, values, longest })
        };
        clauses.into_iter().map(clause).collect::<Result<_, _>>().map(Self)
    }

    pub fn paths(&self) -> Vec<String> {
        self.0.iter().map(|clause| clause.path.to_string()).collect()
    }

    /// Names the first clause that the event fails, and what it has there.
    pub fn mismatch(&self, event: &Event) -> Option<String> {
        let paths: Vec<&EventPath> = self.0.iter().map(|clause| &clause.path).collect();
        let mut states: Vec<(&Clause, ClauseState<'_>)> =
            self.0.iter().map(|clause| (clause, ClauseState::Absent)).collect();
        event.select(&paths, &mut |index, value| match states.get_mut(index) {
            Some((_, ClauseState::Holds)) | None => {}
            Some((clause, state)) if clause.allows(value) => *state = ClauseState::Holds,
            Some((_, state @ ClauseState::Absent)) => *state = ClauseState::Differs(value),
            Some(_) => {}
        });
        states.into_iter().find_map(|(Clause { path, .. }, state)| match state {
            ClauseState::Holds => None,
            ClauseState::Absent if event.is_in_text(path) => {
                Some(format!("match: the call has no {path}, since its body is neither JSON nor a form"))
            }
            ClauseState::Absent => Some(format!("match: the call has no {path}")),
            ClauseState::Differs(value) => Some(format!("match: {path} is {}", quoted(&value.render(100)))),
        })
    }
}

impl Clause {
    /// A list is allowed if one of its items is, or if all of them joined with commas are.
    fn allows(&self, value: Found<'_>) -> bool {
        if !value.is_array() {
            return self.allows_scalar(value);
        }
        let (mut any, mut joined) = (false, String::new());
        value.for_each_item(&mut |item| {
            any = any || self.allows_scalar(item);
            if joined.len() <= self.longest + 1 {
                joined.extend([&*item.render(self.longest), ","]);
            }
        });
        any || joined.strip_suffix(',').is_some_and(|joined| self.values.contains(joined))
    }

    fn allows_scalar(&self, value: Found<'_>) -> bool {
        let spellings = value.as_scalar().into_iter().chain(shortest_decimal(value));
        spellings.into_iter().any(|text| self.values.contains(&*text))
    }
}

/// Lets `1.50` match `1.5`. A whole number is left alone, since a float would lose the digits of a long one.
fn shortest_decimal(value: Found<'_>) -> Option<Cow<'_, str>> {
    let Found::Json(json) = value else { return None };
    let number: f64 = json.parse().ok().filter(|_| json.contains(['.', 'e', 'E']))?;
    Some(number.to_string().into())
}
