//! Which gateway a command talks to, and with which token.
//!
//! A token that was found on disk goes only to the gateway that it was stored for.

use anyhow::{Context as _, Result};
use hookwake_core::Secret;

use crate::client::{Address, Client};
use crate::home::{ADMIN_TOKEN, Home};

pub(super) fn variable(name: &str) -> Option<Secret> {
    Secret::parse(std::env::var(name).ok()?.trim())
}

pub(super) fn find(home: &Home) -> Result<Client> {
    let local = home.served_at()?.map(|address| address.parse::<Address>()).transpose()?;
    let address = match variable("HOOKWAKE_URL") {
        Some(url) => url.expose().parse().context("HOOKWAKE_URL")?,
        None => local.clone().with_context(|| {
            let home = home.path().display();
            format!("no gateway runs in {home}: start `hookwake serve`, or set HOOKWAKE_URL and HOOKWAKE_TOKEN")
        })?,
    };
    let token = match variable("HOOKWAKE_TOKEN") {
        None if local.is_some_and(|local| local.is_same_gateway(&address)) => home.secret(ADMIN_TOKEN)?,
        token => token,
    };
    let token = token.with_context(|| format!("there is no token for {address}: set HOOKWAKE_TOKEN"))?;
    if address.is_in_the_clear() {
        tracing::warn!("{address} is not https, so the token and the work cross the network unencrypted");
    }
    Ok(Client::new(address, token))
}
