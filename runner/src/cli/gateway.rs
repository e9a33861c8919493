//! Which gateway a command talks to, and with which token.
//!
//! A token that was found on disk goes only to the gateway that it was stored for.

use anyhow::{Context as _, Result};
use hookwake_client::{Address, Client};
use hookwake_core::Secret;

use super::login;
use crate::home::{ADMIN_TOKEN, Home};

pub(super) fn variable(name: &str) -> Option<Secret> {
    Secret::parse(std::env::var(name).ok()?.trim())
}

/// The variables come first, then the login, then the `serve` that runs in this home.
pub(super) fn find(home: &Home) -> Result<Client> {
    let (url, token) = (variable("HOOKWAKE_URL"), variable("HOOKWAKE_TOKEN"));
    let login = if url.is_some() && token.is_some() { None } else { login::saved(home)? };
    let local = home.served_at()?.map(|address| address.parse::<Address>()).transpose()?;
    let address = match url {
        Some(url) => url.expose().parse().context("HOOKWAKE_URL")?,
        None => login.as_ref().map(|(address, _)| address).or(local.as_ref()).cloned().with_context(|| {
            let home = home.path().display();
            format!("no gateway runs in {home}: start `hookwake serve`, or name one with `hookwake login URL`")
        })?,
    };
    let token = match (token, login) {
        (None, Some((known, token))) if known.is_same_gateway(&address) => Some(token),
        (None, _) if local.is_some_and(|local| local.is_same_gateway(&address)) => home.secret(ADMIN_TOKEN)?,
        (token, _) => token,
    };
    let token = token
        .with_context(|| format!("there is no token for {address}: set HOOKWAKE_TOKEN, or run `hookwake login`"))?;
    Ok(connect(address, token))
}

pub(super) fn connect(address: Address, token: Secret) -> Client {
    if address.is_in_the_clear() {
        tracing::warn!("{address} is not https, so the token and the work cross the network unencrypted");
    }
    Client::new(address, token)
}
