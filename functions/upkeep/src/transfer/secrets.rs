//! Sealing a row's secrets under another key.

use std::collections::BTreeMap;

use hookwake_core::{ApiError, MIN_VAULT_KEY_CHARS, Sealed, Secret, Vault};
use hookwake_store::transfer::tables::Table;
use hookwake_store::transfer::{Row, text_in};
use hookwake_store::{Settings, outbox};
use serde_json::{Value, json};

pub(super) fn transfer_vault(key: &Secret) -> Result<Vault, ApiError> {
    let too_short = || format!("it must have at least {MIN_VAULT_KEY_CHARS} characters");
    Vault::new(key).ok_or_else(|| ApiError::invalid_field("transferKey", too_short()))
}

/// Returns the names of the secrets that `from` does not open. They stay as they are, so that one lost secret
/// does not prevent a backup.
pub(super) fn reseal(table: &Table, rows: &mut [Row], from: &Vault, to: &Vault) -> Vec<String> {
    let mut unopened = Vec::new();
    let mut reseal = |name: String, sealed: Sealed| {
        from.open(&name, &sealed).and_then(|secret| to.seal(&name, &secret)).unwrap_or_else(|_| {
            unopened.push(name);
            sealed
        })
    };
    for row in rows {
        let resealed = match table.name {
            "connectors" => of_connector(row, &mut reseal),
            "settings" => of_setting(row, &mut reseal),
            "subscriptions" => of_subscription(row, &mut reseal),
            _ => None,
        };
        row.extend(resealed.map(|(column, value)| (column.to_owned(), value)));
    }
    unopened
}

/// The column that holds the secrets, and its new value.
type Resealed = Option<(&'static str, Value)>;

fn of_connector(row: &Row, reseal: &mut impl FnMut(String, Sealed) -> Sealed) -> Resealed {
    let (id, owner) = (text_in(row, "id")?.parse().ok()?, text_in(row, "owner")?.parse().ok()?);
    let mut secrets: BTreeMap<String, Sealed> = serde_json::from_str(text_in(row, "secrets")?).ok()?;
    for (field, sealed) in &mut secrets {
        *sealed = reseal(hookwake_connectors::secret_name(&id, &owner, field), sealed.clone());
    }
    Some(("secrets", json!(secrets).to_string().into()))
}

fn of_setting(row: &Row, reseal: &mut impl FnMut(String, Sealed) -> Sealed) -> Resealed {
    let name = Settings::secret_name(text_in(row, "name")?)?;
    let sealed = serde_json::from_str(text_in(row, "value")?).ok()?;
    Some(("value", json!(reseal(name, sealed)).to_string().into()))
}

fn of_subscription(row: &Row, reseal: &mut impl FnMut(String, Sealed) -> Sealed) -> Resealed {
    let name = outbox::subscription::vault_name(text_in(row, "subscriber")?);
    let sealed = serde_json::from_value(row.get("secret")?.clone()).ok()?;
    Some(("secret", json!(reseal(name, sealed))))
}
