//! The secret fields of a connector's `config`: sealed when it is saved, and never shown again.

use std::collections::BTreeMap;

use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::{ApiError, Sealed, Secret, Vault, VaultError};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const FIELDS: [&str; 1] = ["secret"];
/// A connector cannot do without this one, so leaving it out also keeps the stored value.
const MAIN_FIELD: &str = "secret";
const LONGEST_SECRET: usize = 8192;

/// Where a connector's secrets are kept in the vault. A secret does not open under another owner.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) id: &'a ConnectorId,
    pub(super) owner: &'a Owner,
}

impl Scope<'_> {
    fn name(self, field: &str) -> String {
        let separator = if self.owner.as_str().contains(':') { '/' } else { ':' };
        format!("{}{separator}connector/{}/{field}", self.owner, self.id)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct SealedSecrets(BTreeMap<String, Sealed>);

pub(super) struct Secrets(BTreeMap<String, Secret>);

impl SealedSecrets {
    /// Moves the secrets out of `config`. One that is empty, or is the stand-in that a GET shows,
    /// keeps its value in `stored`.
    pub(super) fn take_from(
        config: &mut Map<String, Value>,
        stored: &Self,
        vault: &Vault,
        scope: Scope<'_>,
    ) -> Result<Self, ApiError> {
        let mut sealed = BTreeMap::new();
        for field in FIELDS {
            let invalid = |problem: &str| ApiError::invalid_field(&format!("config.{field}"), problem);
            let value = match config.remove(field) {
                None | Some(Value::Null) if field != MAIN_FIELD => None,
                Some(Value::String(text)) if text.len() > LONGEST_SECRET => {
                    return Err(invalid("it may have 8192 bytes"));
                }
                Some(Value::String(text)) if !text.is_empty() => {
                    let secret = Secret::parse(&text).ok_or_else(|| invalid("it holds nothing but white space"))?;
                    Some(vault.seal(&scope.name(field), &secret)?)
                }
                Some(Value::Object(stand_in)) if stand_in.contains_key("$secret") => stored.0.get(field).cloned(),
                None | Some(Value::Null | Value::String(_)) => stored.0.get(field).cloned(),
                Some(_) => return Err(invalid("it must be a string")),
            };
            sealed.extend(value.map(|value| (field.to_owned(), value)));
        }
        Ok(Self(sealed))
    }

    pub(super) fn open(&self, vault: &Vault, scope: Scope<'_>) -> Result<Secrets, VaultError> {
        let opened = self.0.iter().map(|(field, sealed)| Ok((field.clone(), vault.open(&scope.name(field), sealed)?)));
        opened.collect::<Result<_, _>>().map(Secrets)
    }

    /// What a record shows in place of each secret.
    pub(super) fn stand_ins(&self, scope: Scope<'_>) -> impl Iterator<Item = (String, Value)> {
        self.0.keys().map(move |field| (field.clone(), json!({ "$secret": scope.name(field) })))
    }
}

impl Secrets {
    pub(super) fn required(&self, field: &str) -> Result<Secret, ApiError> {
        self.0.get(field).cloned().ok_or_else(|| {
            ApiError::invalid_field(
                &format!("config.{field}"),
                "it is required, and none is stored for this connector and owner",
            )
        })
    }
}
