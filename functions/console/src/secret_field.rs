//! A password field that keeps what was typed when its form is refused.
//!
//! A blank field means "keep the stored secret", so one that came back blank would lose the new secret without a word.
//! It comes back sealed instead: the page does not hold the secret, and the field can still be cleared or typed over.

use hookwake_core::{ApiError, Sealed, Secret};
use maud::{Markup, html};
use serde_json::json;

use crate::session::Session;

/// What a sealed value starts with.
const MARK: &str = "hookwake-sealed:";

impl Session {
    /// `posted` is the field's value in the form that was refused, if one was.
    pub(crate) fn secret_field(&self, name: &str, posted: &str, hint: &str) -> Markup {
        let value = if posted.contains(MARK) { Some(posted.to_owned()) } else { self.seal(name, posted) };
        html! {
            input type="password" name=(name) value=[&value] autocomplete="new-password";
            small { @if value.is_some() { "What you typed is kept, and is not saved yet." } @else { (hint) } }
        }
    }

    /// What was typed into the field, in this form or before it was refused.
    pub(crate) fn typed_secret(&self, name: &str, posted: &str) -> Result<String, ApiError> {
        if !posted.contains(MARK) {
            return Ok(posted.to_owned());
        }
        let sealed = posted.strip_prefix(MARK).and_then(|sealed| serde_json::from_value::<Sealed>(json!(sealed)).ok());
        let typed = sealed.and_then(|sealed| self.cx.vault().open(&self.scoped(name), &sealed).ok());
        let edited = || ApiError::invalid_field(name, "it cannot be edited in part: clear it, and enter it again");
        typed.map(|typed| typed.expose().to_owned()).ok_or_else(edited)
    }

    fn seal(&self, name: &str, typed: &str) -> Option<String> {
        let sealed = self.cx.vault().seal(&self.scoped(name), &Secret::parse(typed)?).ok()?;
        Some(format!("{MARK}{}", json!(sealed).as_str()?))
    }
}
