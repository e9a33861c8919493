//! What a body is: JSON of any shape, a form, text, or nothing.

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::value::Strings;
use super::{Fields, Found};
use crate::{ApiError, limits};

const PIECE_BYTES: usize = 256 * limits::KIB;

/// Why a proved call's body cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the content type says JSON, and the body is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("the content type says JSON, and the body is not UTF-8: {0}")]
    NotUtf8(std::str::Utf8Error),
    #[error("the JSON body is nested deeper than the limit of {} levels", limits::JSON_DEPTH)]
    TooDeep,
    #[error("there are more than the limit of {} fields", limits::FORM_FIELDS)]
    TooManyFields,
}

impl From<BodyError> for ApiError {
    fn from(error: BodyError) -> Self {
        Self::invalid(error)
    }
}

#[derive(Debug)]
pub(super) enum Payload {
    /// Known to be valid. A form is here too, as the object of its fields.
    Json(Bytes),
    Text(Bytes),
}

impl Payload {
    pub(super) fn parse(headers: &Fields, body: &Bytes) -> Result<Self, BodyError> {
        if body.is_empty() {
            return Ok(Self::Json(Bytes::from_static(b"null")));
        }
        let media = headers.get("content-type").and_then(|value| value.split(';').next());
        let media = media.unwrap_or_default().trim().to_ascii_lowercase();
        let says_json = media.ends_with("/json") || media.ends_with("+json");
        match Self::json(body.clone()) {
            Err(BodyError::NotJson(_) | BodyError::NotUtf8(_)) if !says_json => {}
            parsed => return parsed,
        }
        if media == "application/x-www-form-urlencoded" { Self::form(body) } else { Ok(Self::Text(body.clone())) }
    }

    pub(super) fn json(bytes: Bytes) -> Result<Self, BodyError> {
        let text = str::from_utf8(&bytes).map_err(BodyError::NotUtf8)?;
        serde_json::from_str::<IgnoredAny>(text).map_err(BodyError::NotJson)?;
        if is_too_deep(&bytes) {
            return Err(BodyError::TooDeep);
        }
        Ok(Self::Json(bytes.slice_ref(bytes.trim_ascii())))
    }

    fn form(body: &[u8]) -> Result<Self, BodyError> {
        // A line end after the last field comes from the file that the form was saved in.
        let fields = match Fields::from_form(body.trim_ascii())?.into_only("payload") {
            // GitHub's default content type, and Slack's interactions, wrap their JSON like this.
            Ok(wrapped) => {
                let wrapped = Bytes::from(wrapped);
                let is_wrapper = wrapped.trim_ascii().starts_with(b"{");
                match Self::json(wrapped.clone()) {
                    parsed @ (Ok(_) | Err(BodyError::TooDeep)) if is_wrapper => return parsed,
                    _ => Fields::from_iter([("payload".to_owned(), String::from_utf8_lossy(&wrapped).into_owned())]),
                }
            }
            Err(fields) => fields,
        };
        Ok(Self::Json(serde_json::to_vec(&fields).map_err(BodyError::NotJson)?.into()))
    }

    pub(super) fn as_found(&self) -> Found<'_> {
        match self {
            Self::Json(bytes) => Found::Json(str::from_utf8(bytes).unwrap_or("null")),
            Self::Text(bytes) => Found::Text(bytes),
        }
    }

    pub(super) fn into_json(self) -> Box<dyn Iterator<Item = Bytes> + Send> {
        match self {
            Self::Json(bytes) => Box::new(pieces(bytes)),
            Self::Text(bytes) => {
                let quote = || [Bytes::from_static(b"\"")];
                Box::new(quote().into_iter().chain(pieces(bytes).map(escaped)).chain(quote()))
            }
        }
    }
}

fn is_too_deep(json: &[u8]) -> bool {
    // Counting is many times quicker than following strings, and settles most bodies.
    let openings = |piece: &[u8]| piece.iter().map(|byte| u8::from(matches!(byte, b'[' | b'{'))).sum::<u8>();
    if json.chunks(128).map(|piece| usize::from(openings(piece))).sum::<usize>() <= limits::JSON_DEPTH {
        return false;
    }
    let mut strings = Strings::default();
    let mut depth = 0_usize;
    json.iter().any(|&byte| {
        match byte {
            _ if strings.contains(byte) => {}
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limits::JSON_DEPTH
    })
}

/// Cuts between characters, so that each piece can be decoded alone.
fn pieces(mut bytes: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let is_continuation = |byte: &&u8| **byte & 0xC0 == 0x80;
        let overhang = bytes.iter().skip(PIECE_BYTES).take(3).take_while(is_continuation).count();
        (!bytes.is_empty()).then(|| bytes.split_to(bytes.len().min(PIECE_BYTES + overhang)))
    })
}

/// The inside of a JSON string.
fn escaped(text: Bytes) -> Bytes {
    let quoted = Bytes::from(serde_json::Value::from(String::from_utf8_lossy(&text)).to_string());
    quoted.slice(1..quoted.len() - 1)
}
