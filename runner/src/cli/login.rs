//! `hookwake login` and `logout`: the gateway that commands use when no variable names one.

use anyhow::{Context as _, Result, ensure};
use hookwake_client::Address;
use hookwake_core::{Secret, text};
use hookwake_files::if_present;
use serde::{Deserialize, Serialize};

use super::gateway::{connect, variable};
use super::input::read_secret;
use super::output::say;
use crate::home::Home;

const FILE: &str = "login.json";

/// This is also the format of the login's file, which later versions must read.
#[derive(Serialize, Deserialize)]
struct Saved {
    url: String,
    token: Secret,
}

#[derive(Deserialize)]
struct Identity {
    scope: String,
}

pub(super) fn saved(home: &Home) -> Result<Option<(Address, Secret)>> {
    let Some(json) = home.read(FILE)? else { return Ok(None) };
    // serde's message could quote the token.
    let Saved { url, token } = serde_json::from_str(&text::from_file(&json))
        .ok()
        .with_context(|| format!("{} is damaged: run `hookwake login` again", home.join(FILE).display()))?;
    Ok(Some((url.parse()?, token)))
}

pub(super) async fn login(home: &Home, address: Address) -> Result<()> {
    let token = variable("HOOKWAKE_TOKEN").map_or_else(|| ask_for_token(&address), Ok)?;
    let Identity { scope } = connect(address.clone(), token.clone()).get("/runner/v1/whoami").await?;
    ensure!(scope != "run", "that token lasts for one run: use a runner's or an admin's");
    home.write(FILE, &serde_json::to_string_pretty(&Saved { url: address.to_string(), token })?)?;
    say(format_args!("Logged in to {address} as {scope}. `hookwake work` takes its work."));
    Ok(())
}

pub(super) fn logout(home: &Home) -> Result<()> {
    match if_present(std::fs::remove_file(home.join(FILE)))? {
        Some(()) => say("Logged out. The token itself works until it is revoked."),
        None => say("There was no login."),
    }
    Ok(())
}

fn ask_for_token(address: &Address) -> Result<Secret> {
    read_secret(&format!("Token for {address}"))?
        .context("no token was given: type it, pipe it in, or set HOOKWAKE_TOKEN")
}
