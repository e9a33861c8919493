//! The secret fields of a connector's `config`: sealed when it is saved, and never shown again.

use std::collections::BTreeMap;

use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::{ApiError, Sealed, Secret, Vault, VaultError};
use hookwake_senders::{Call, ProofError, ProvedCall, Sender};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const FIELDS: [&str; 5] = [MAIN_FIELD, PREVIOUS_FIELD, "verifyToken", "token", "privateKey"];
/// Leaving this one out also keeps the stored value, so that no slip leaves a connector open.
const MAIN_FIELD: &str = "secret";
const PREVIOUS_FIELD: &str = "previousSecret";
const LONGEST_SECRET: usize = 8192;

/// Where a connector's secrets are kept in the vault. A secret does not open under another owner.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) id: &'a ConnectorId,
    pub(crate) owner: &'a Owner,
}

impl Scope<'_> {
    fn name(self, field: &str) -> String {
        let separator = if self.owner.as_str().contains(':') { '/' } else { ':' };
        format!("{}{separator}connector/{}/{field}", self.owner, self.id)
    }
}

/// The name that one of a connector's secrets is sealed under.
pub fn secret_name(id: &ConnectorId, owner: &Owner, field: &str) -> String {
    Scope { id, owner }.name(field)
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct SealedSecrets(BTreeMap<String, Sealed>);

pub(crate) struct Secrets(BTreeMap<String, Secret>);

/// A connector's secret, and during a rotation the one before it.
pub struct SecretPair {
    current: Secret,
    previous: Option<Secret>,
}

impl SealedSecrets {
    /// Moves the secrets out of `config`. One that is empty, or is the stand-in that a GET shows,
    /// keeps its value in `stored`. `null` removes it.
    pub(crate) fn take_from(
        config: &mut Map<String, Value>,
        stored: &Self,
        vault: &Vault,
        scope: Scope<'_>,
    ) -> Result<Self, ApiError> {
        let mut sealed = BTreeMap::new();
        for field in FIELDS {
            let invalid = |problem: &str| ApiError::invalid_field(&format!("config.{field}"), problem);
            let value = match config.remove(field) {
                Some(Value::Null) => None,
                None if field != MAIN_FIELD => None,
                Some(Value::String(text)) if text.len() > LONGEST_SECRET => {
                    return Err(invalid("it may have 8192 bytes"));
                }
                Some(Value::String(text)) if !text.is_empty() => {
                    let secret = Secret::parse(&text).ok_or_else(|| invalid("it holds nothing but white space"))?;
                    secret.check_not_placeholder(&format!("config.{field}"))?;
                    Some(vault.seal(&scope.name(field), &secret)?)
                }
                // It may name another field: that is how the present secret becomes the previous one.
                Some(Value::Object(ref stand_in)) if let Some(name) = stand_in.get("$secret") => {
                    let kept = stored.0.iter().find(|(known, _)| *name == scope.name(known));
                    match kept.ok_or_else(|| invalid("none is stored here to keep: give its value"))? {
                        (known, value) if known == field => Some(value.clone()),
                        (known, value) => {
                            Some(vault.seal(&scope.name(field), &vault.open(&scope.name(known), value)?)?)
                        }
                    }
                }
                None | Some(Value::String(_)) => stored.0.get(field).cloned(),
                Some(_) => return Err(invalid("it must be the value itself, as a string")),
            };
            sealed.extend(value.map(|value| (field.to_owned(), value)));
        }
        Ok(Self(sealed))
    }

    /// Whether `config` relies on the main secret that is stored.
    pub(crate) fn is_kept_by(&self, config: &Map<String, Value>) -> bool {
        self.0.contains_key(MAIN_FIELD) && config.get(MAIN_FIELD).is_none_or(|given| given == "")
    }

    pub(crate) fn open(&self, vault: &Vault, scope: Scope<'_>) -> Result<Secrets, VaultError> {
        let opened = self.0.iter().map(|(field, sealed)| Ok((field.clone(), vault.open(&scope.name(field), sealed)?)));
        opened.collect::<Result<_, _>>().map(Secrets)
    }

    /// Sealing one value twice gives two texts, so both must be opened.
    pub(crate) fn has_same_values(&self, other: &Self, vault: &Vault, scope: Scope<'_>) -> bool {
        let (Ok(Secrets(ours)), Ok(Secrets(theirs))) = (self.open(vault, scope), other.open(vault, scope)) else {
            return false;
        };
        ours.keys().eq(theirs.keys())
            && ours.values().zip(theirs.values()).all(|(our, their)| our.matches(their.expose().as_bytes()))
    }

    /// What a record shows in place of each secret.
    pub(crate) fn stand_ins(&self, scope: Scope<'_>) -> impl Iterator<Item = (String, Value)> {
        self.0.keys().map(move |field| (field.clone(), json!({ "$secret": scope.name(field) })))
    }
}

impl Secrets {
    pub(crate) fn take(&mut self, field: &str) -> Option<Secret> {
        self.0.remove(field)
    }

    pub(crate) fn pair(&mut self) -> Option<SecretPair> {
        Some(SecretPair { current: self.take(MAIN_FIELD)?, previous: self.take(PREVIOUS_FIELD) })
    }

    pub(crate) fn required_pair(&mut self) -> Result<SecretPair, ApiError> {
        let missing =
            || ApiError::invalid_field("config.secret", "it is required, and none is stored for this connector");
        self.pair().ok_or_else(missing)
    }

    pub(crate) fn check_all_taken(&self) -> Result<(), ApiError> {
        let unused = |field| ApiError::invalid_field(&format!("config.{field}"), "this connector has no use for it");
        self.0.keys().next().map(unused).map_or(Ok(()), Err)
    }
}

impl SecretPair {
    pub fn current(&self) -> &Secret {
        &self.current
    }

    pub fn prove(&self, call: Call<'_>, sender: &dyn Sender) -> Result<ProvedCall, ProofError> {
        call.prove(sender, &self.current, self.previous.as_ref())
    }
}
