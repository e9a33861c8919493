//! Text with `{{event.…}}` placeholders. It is parsed once, so that what a caller supplies is
//! never itself expanded.

use std::str::FromStr;

use crate::Timestamp;
use crate::event::{Event, EventPath, Found, PathError};
use crate::prompt::{Part, Prompt};
use crate::text::quoted;

const MOST_PLACEHOLDERS: usize = 256;

#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

/// What a template can name besides the event.
pub struct Occasion<'a> {
    pub received_at: Timestamp,
    pub trigger_title: &'a str,
    /// Of the calls in its run.
    pub count: usize,
}

#[derive(Clone, Debug)]
enum Piece {
    Literal(String),
    Field(EventPath),
    /// A path with a `*`.
    List(EventPath),
    ReceivedAt,
    TriggerTitle,
    Count,
}

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("the placeholder at {} has no closing }}}}; write \\{{{{ for two plain braces", quoted(.0))]
    Unclosed(String),
    #[error("{} is not a placeholder: use one like {{{{event.body.FIELD}}}}, or write \\{{{{ for two plain braces", quoted(.0))]
    Unknown(String),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error("there are more than the limit of {MOST_PLACEHOLDERS} placeholders")]
    TooMany,
}

impl FromStr for Template {
    type Err = TemplateError;

    fn from_str(mut text: &str) -> Result<Self, TemplateError> {
        let mut pieces = Vec::new();
        let mut placeholders = 0;
        while let Some((before, after)) = text.split_once("{{") {
            if let Some(before) = before.strip_suffix('\\') {
                pieces.push(Piece::Literal(format!("{before}{{{{")));
                text = after;
                continue;
            }
            placeholders += 1;
            if placeholders > MOST_PLACEHOLDERS {
                return Err(TemplateError::TooMany);
            }
            let (name, rest) = after.split_once("}}").ok_or_else(|| TemplateError::Unclosed(format!("{{{{{after}")))?;
            pieces.extend([Piece::Literal(before.to_owned()), placeholder(name)?]);
            text = rest;
        }
        pieces.push(Piece::Literal(text.to_owned()));
        Ok(Self(pieces))
    }
}

fn placeholder(name: &str) -> Result<Piece, TemplateError> {
    Ok(match name.trim() {
        "at" => Piece::ReceivedAt,
        "trigger" => Piece::TriggerTitle,
        "count" => Piece::Count,
        // ahpd's others, as they are for a run that one webhook call starts.
        "event" => Piece::Literal("Webhook call".to_owned()),
        "session" | "sessionTitle" => Piece::Literal(String::new()),
        _ => match name.trim().strip_prefix("event.") {
            Some(path) => {
                let path: EventPath = path.parse()?;
                if path.has_wildcard() { Piece::List(path) } else { Piece::Field(path) }
            }
            None => return Err(TemplateError::Unknown(format!("{{{{{name}}}}}"))),
        },
    })
}

impl Template {
    /// Adds to `prompt`. A field that the call does not hold is left empty.
    pub fn render(&self, prompt: &mut Prompt, event: &Event, occasion: &Occasion<'_>) {
        let Occasion { received_at, trigger_title, count } = occasion;
        let mut values = self.single_values(event).into_iter();
        for piece in &self.0 {
            match piece {
                _ if prompt.is_cut() => break,
                Piece::Literal(text) => prompt.push(Part::Operator, text),
                Piece::ReceivedAt => prompt.push(Part::Operator, &received_at.to_string()),
                Piece::TriggerTitle => prompt.push(Part::Operator, trigger_title),
                Piece::Count => prompt.push(Part::Operator, &count.to_string()),
                Piece::List(path) => prompt.push(Part::Caller, &list(event, path, prompt.room())),
                Piece::Field(_) => {
                    if let Some(value) = values.next().flatten() {
                        let part = if value.holds_text() { Part::Caller } else { Part::Operator };
                        prompt.push(part, &value.render(prompt.room()));
                    }
                }
            }
        }
    }

    /// What it renders for a call that has none of its fields; `None` if it names no field.
    pub fn with_empty_fields(&self) -> Option<String> {
        let has_fields = self.0.iter().any(|piece| matches!(piece, Piece::Field(_) | Piece::List(_)));
        let literals = self.0.iter().filter_map(|piece| match piece {
            Piece::Literal(text) => Some(&**text),
            Piece::Count => Some("1"),
            _ => None,
        });
        has_fields.then(|| literals.collect())
    }

    /// The value of each [`Piece::Field`], found in one pass.
    fn single_values<'a>(&self, event: &'a Event) -> Vec<Option<Found<'a>>> {
        let fields = self.0.iter().filter_map(|piece| if let Piece::Field(path) = piece { Some(path) } else { None });
        let paths: Vec<&EventPath> = fields.collect();
        let mut values = vec![None; paths.len()];
        event.select(&paths, &mut |index, value| {
            if let Some(slot) = values.get_mut(index) {
                *slot = Some(value);
            }
        });
        values
    }
}

/// The values under a `*`, joined with commas. It stops once it has passed `room`.
fn list(event: &Event, path: &EventPath, room: usize) -> String {
    let (mut list, mut separator) = (String::new(), "");
    event.select(&[path], &mut |_, value| {
        if list.len() <= room {
            list.extend([std::mem::replace(&mut separator, ", "), &value.render(room)]);
        }
    });
    list
}
