//! Dotted paths into the event data, such as `body.labels.*.name`.

use std::fmt;
use std::str::FromStr;

use crate::text::quoted;

const MAX_SEGMENTS: usize = 32;
pub(super) const WILDCARD: &str = "*";

/// Keys and array indexes from the top of the event data. `*` stands for every item of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventPath(Vec<String>);

#[derive(Debug, thiserror::Error)]
#[error("{} is not a path: {problem}", quoted(.text))]
pub struct PathError {
    text: String,
    problem: &'static str,
}

impl EventPath {
    /// The path of a field of the body, for keys that the code knows.
    pub fn in_body(keys: &[&str]) -> Self {
        Self(["body"].iter().chain(keys).map(|key| (*key).to_owned()).collect())
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|segment| segment == WILDCARD)
    }

    pub(super) fn segments(&self) -> &[String] {
        &self.0
    }
}

impl FromStr for EventPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let segments: Vec<&str> = text.trim().split('.').collect();
        if let Some(problem) = problem(&segments) {
            return Err(PathError { text: text.to_owned(), problem });
        }
        let is_header = segments.first() == Some(&"headers");
        let own = |segment: &str| if is_header { segment.to_ascii_lowercase() } else { segment.to_owned() };
        Ok(Self(segments.into_iter().map(own).collect()))
    }
}

fn problem(segments: &[&str]) -> Option<&'static str> {
    let any = |is_wrong: fn(&str) -> bool| segments.iter().copied().any(is_wrong);
    Some(match segments {
        _ if segments.len() > MAX_SEGMENTS => "it has more than 32 parts",
        _ if any(is_bracket_index) || segments.iter().rev().skip(1).any(|segment| segment.ends_with("[]")) => {
            "name an item as labels.0.name, or every item as labels.*.name"
        }
        _ if any(|segment| segment.contains('*') && segment != WILDCARD) => "* must stand alone between dots",
        _ if any(|segment| segment.is_empty() || segment != segment.trim()) => "a dot must have a name on each side",
        _ if any(|segment| segment.contains(['|', '{', '}', '(', ')', '\n'])) => {
            "filters and expressions are not supported"
        }
        ["headers", name] if ["authorization", "cookie"].contains(&&*name.to_lowercase()) => {
            "credentials are left out of the event"
        }
        ["query", "token"] => "credentials are left out of the event",
        ["connector" | "method"] | ["headers"] | ["headers", _] | ["query" | "body", ..] => return None,
        ["connector" | "method" | "headers", ..] => "that value is text, and has no parts",
        _ => "it must start with body, headers, query, method or connector",
    })
}

/// `labels[0]` and `labels[*]` are other tools' syntax; `user[name]` is a form field's name.
fn is_bracket_index(segment: &str) -> bool {
    let inside = segment.split_once('[').and_then(|(_, rest)| rest.strip_suffix(']'));
    inside.is_some_and(|inside| inside.starts_with(|c: char| c.is_ascii_digit() || "*?'\"".contains(c)))
}

impl fmt::Display for EventPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}
