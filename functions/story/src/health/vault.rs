//! The check that the vault key opens the stored secrets.

use hookwake_connectors::View;
use hookwake_core::Context;
use hookwake_core::ports::StoreError;
use hookwake_store::reports::health::secret_holders;

use super::{Problem, Subject};

/// Runs only the check of the vault key, for a host that is starting.
pub async fn vault_problem(cx: &Context) -> Result<Option<Problem>, StoreError> {
    check(cx, &hookwake_connectors::list(cx).await?).await
}

pub(super) async fn check(cx: &Context, connectors: &[View]) -> Result<Option<Problem>, StoreError> {
    let (settings, subscriptions) = secret_holders(cx).await?;
    let locked = Vec::from_iter(connectors.iter().filter(|view| view.needs_another_key()).map(|view| view.id.clone()));
    let holders = [
        ("connectors", !locked.is_empty()),
        ("settings", !settings.secrets_open(cx)),
        ("registered webhooks", subscriptions.iter().any(|subscription| subscription.secret(cx).is_err())),
    ];
    let holders = Vec::from_iter(holders.into_iter().filter_map(|(holder, is_locked)| is_locked.then_some(holder)));
    if holders.is_empty() {
        return Ok(None);
    }
    let fault = if cx.vault().check_key().is_err() { "is missing" } else { "is not the one that sealed the secrets" };
    let problem = Problem::error(
        Subject::Gateway,
        format!("the vault key {fault}, so some {} do not work", holders.join(" and ")),
        "restore vault.key or HOOKWAKE_VAULT_KEY, and start the gateway again; if the key is lost, set a new one and \
         save each secret again",
    );
    Ok(Some(problem.affecting(locked)))
}
