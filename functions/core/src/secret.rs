//! Secret text that cannot be printed by accident, and the randomness to make it.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::ApiError;

/// A token, key or shared secret. `Debug` hides it and there is no `Display`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret(String);

impl Secret {
    /// Takes a secret as it was typed or saved. A file's byte order mark and line ends are no
    /// part of it, and what is left must not be blank.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']);
        (!text.trim().is_empty()).then(|| Self(text.to_owned()))
    }

    /// Refuses a secret that is only a reference to one, such as `${NAME}`, which some other tool was meant to fill
    /// in. Anyone who has seen the file that it came from could guess it.
    pub fn check_not_placeholder(&self, field: &str) -> Result<(), ApiError> {
        if !is_placeholder(self.0.trim()) {
            return Ok(());
        }
        Err(ApiError::invalid_field(
            field,
            format!(
                "it looks like a variable, and Hookwake expands none. Give the value itself, for example by piping \
                 the file through `jq '.{field} = env.NAME'`"
            ),
        ))
    }

    /// 256 random bits in hex, after `prefix`.
    pub fn generate(prefix: &str) -> Self {
        Self(format!("{prefix}{}", hex::encode(random_bytes::<32>())))
    }

    pub fn new(text: String) -> Self {
        Self(text)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares digests, so that the time taken reveals neither content nor length.
    pub fn matches(&self, candidate: &[u8]) -> bool {
        Sha256::digest(&self.0).ct_eq(&Sha256::digest(candidate)).into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// The forms of shells, CI systems and template engines.
fn is_placeholder(text: &str) -> bool {
    let is_variable = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    let is_enclosed = |(open, close): (&str, &str)| text.starts_with(open) && text.ends_with(close);
    let holds_variable =
        text.split("${").skip(1).any(|rest| rest.split_once('}').is_some_and(|(name, _)| is_variable(name)));
    [("${", "}"), ("$(", ")"), ("{{", "}}")].into_iter().any(is_enclosed)
        || text.strip_prefix('$').is_some_and(is_variable)
        || holds_variable
}

/// Bytes from the host's secure random source.
#[expect(clippy::expect_used, reason = "every host has one, and nothing is safe without it")]
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the host has a random source");
    bytes
}
