//! Text with `{{event.…}}` placeholders. It is parsed once, so that what a caller supplies is
//! never itself expanded.

use std::str::FromStr;

use crate::Timestamp;
use crate::event::{Event, EventPath, Found, PathError};
use crate::limits::PROMPT_BYTES;
use crate::prompt::{Part, Prompt};
use crate::text::quoted;

const MOST_PLACEHOLDERS: usize = 256;

#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Literal(String),
    Field(EventPath),
    ReceivedAt,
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
        _ => match name.trim().strip_prefix("event.") {
            Some(path) => Piece::Field(path.parse()?),
            None => return Err(TemplateError::Unknown(format!("{{{{{name}}}}}"))),
        },
    })
}

/// What a call holds at one placeholder.
enum Filling<'a> {
    Missing,
    One(Found<'a>),
    /// The values under a `*`, joined with commas.
    Many(String),
}

impl Template {
    /// A field that the call does not hold is left empty.
    pub fn render(&self, event: &Event, received_at: Timestamp) -> Prompt {
        let mut fillings = self.fillings(event).into_iter();
        let mut prompt = Prompt::default();
        for piece in &self.0 {
            match piece {
                _ if prompt.is_cut() => break,
                Piece::Literal(text) => prompt.push(Part::Operator, text),
                Piece::ReceivedAt => prompt.push(Part::Operator, &received_at.to_string()),
                Piece::Field(_) => match fillings.next() {
                    Some(Filling::One(value)) => {
                        let part = if value.holds_text() { Part::Caller } else { Part::Operator };
                        prompt.push(part, &value.render(prompt.room()));
                    }
                    Some(Filling::Many(list)) => prompt.push(Part::Caller, &list),
                    Some(Filling::Missing) | None => {}
                },
            }
        }
        prompt
    }

    fn fillings<'a>(&self, event: &'a Event) -> Vec<Filling<'a>> {
        let fields = self.0.iter().filter_map(|piece| if let Piece::Field(path) = piece { Some(path) } else { None });
        let paths: Vec<&EventPath> = fields.collect();
        let mut fillings: Vec<Filling<'a>> = paths.iter().map(|_| Filling::Missing).collect();
        // Once the lists together fill a prompt, it will be cut whatever else they would hold.
        let mut listed = 0;
        event.select(&paths, &mut |index, value| {
            let (Some(filling), Some(path)) = (fillings.get_mut(index), paths.get(index)) else { return };
            if !path.has_wildcard() {
                *filling = Filling::One(value);
            } else if listed <= PROMPT_BYTES {
                let item = value.render(PROMPT_BYTES);
                listed += item.len();
                match filling {
                    Filling::Many(list) => {
                        list.extend([", ", &item]);
                        listed += 2;
                    }
                    _ => *filling = Filling::Many(item.into_owned()),
                }
            }
        });
        fillings
    }
}
