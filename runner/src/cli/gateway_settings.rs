//! `hookwake settings`. Some are secrets, so they come in a file and not as arguments.

use std::path::PathBuf;

use anyhow::Result;
use hookwake_client::{CALL_TIMEOUT, Client};
use http::Method;
use serde_json::Value;

use super::input::read_file;
use super::output::say;

const ROUTE: &str = "/admin/settings";

pub(super) async fn run(client: &Client, changes: Option<PathBuf>) -> Result<()> {
    let settings: Value = match changes.as_deref().map(read_file).transpose()? {
        Some(changes) => client.call(Method::PATCH, ROUTE, CALL_TIMEOUT, |request| request.body(changes)).await?,
        None => client.get(ROUTE).await?,
    };
    say(format_args!("{settings:#}"));
    Ok(())
}
