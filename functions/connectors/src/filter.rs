//! A connector's `match`: every path must hold one of its values.

use std::borrow::Cow;
use std::collections::HashSet;

use hookwake_core::ApiError;
use hookwake_core::event::{Event, EventPath, Found};
use hookwake_core::text::quoted;
use serde_json::{Map, Value};

const MOST_CLAUSES: usize = 64;

#[derive(Debug, Default)]
pub struct Filter(Vec<Clause>);

#[derive(Debug)]
struct Clause {
    path: EventPath,
    values: HashSet<String>,
    longest: usize,
}

enum Verdict<'a> {
    Absent,
    Differs(Found<'a>),
    Holds,
}

impl Filter {
    /// `field` is where the clauses are in the record, for errors to name.
    pub fn parse(field: &str, clauses: Map<String, Value>) -> Result<Self, ApiError> {
        if clauses.len() > MOST_CLAUSES {
            return Err(ApiError::invalid_field(field, format!("it may have {MOST_CLAUSES} paths")));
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
        let mut verdicts: Vec<(&Clause, Verdict<'_>)> = self.0.iter().map(|clause| (clause, Verdict::Absent)).collect();
        event.select(&paths, &mut |index, value| match verdicts.get_mut(index) {
            Some((_, Verdict::Holds)) | None => {}
            Some((clause, verdict)) if clause.allows(value) => *verdict = Verdict::Holds,
            Some((_, verdict @ Verdict::Absent)) => *verdict = Verdict::Differs(value),
            Some(_) => {}
        });
        verdicts.into_iter().find_map(|(Clause { path, .. }, verdict)| match verdict {
            Verdict::Holds => None,
            Verdict::Absent if event.is_in_text(path) => {
                Some(format!("match: the call has no {path}, since its body is neither JSON nor a form"))
            }
            Verdict::Absent => Some(format!("match: the call has no {path}")),
            Verdict::Differs(value) => Some(format!("match: {path} is {}", quoted(&value.render(100)))),
        })
    }
}

impl Clause {
    /// A list passes by any of its items, or by all of them joined with commas.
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

/// `1.50` is also `1.5`. Whole numbers are compared by their digits alone, however many.
fn shortest_decimal(value: Found<'_>) -> Option<Cow<'_, str>> {
    let Found::Json(json) = value else { return None };
    let number: f64 = json.parse().ok().filter(|_| json.contains(['.', 'e', 'E']))?;
    Some(number.to_string().into())
}
