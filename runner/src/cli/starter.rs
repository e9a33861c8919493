//! The connector that a new home starts with, so that there is something to try at once.

use anyhow::Result;
use hookwake_client::{Address, Client};
use hookwake_core::Secret;
use serde_json::{Value, json};

use crate::home::Home;

const RECORD: &str = "/admin/connectors/hello";
const TITLE: &str = "Starter";
/// Holds the secret as a header for curl to read, which keeps it out of logs and `ps`. It also
/// marks that the connector was made, so that one which was removed stays removed.
const HEADER_FILE: &str = "starter.header";

/// The example command to paste, for as long as the starter connector exists and has not been replaced.
pub(super) async fn invitation(home: &Home, client: &Client, connectors_at: &Address) -> Result<Option<String>> {
    match (client.get::<Value>(RECORD).await.ok(), home.read(HEADER_FILE)?.is_some()) {
        (Some(record), true) if record.get("title").is_some_and(|title| title == TITLE) => {}
        (None, false) => make(home, client).await?,
        _ => return Ok(None),
    }
    let header = format!("@{}", home.join(HEADER_FILE).display());
    let url = format!("{connectors_at}/hooks/hello");
    let body = r#"{"thread":"first","text":"Say hello in five words."}"#;
    let (header, url) = (shlex::try_quote(&header)?, shlex::try_quote(&url)?);
    Ok(Some(format!("\nAsk the agent something, from another terminal:\n\n  curl {url} -H {header} -d '{body}'\n")))
}

async fn make(home: &Home, client: &Client) -> Result<()> {
    let secret = Secret::generate("");
    let config = json!({ "secret": secret, "bot": "bot://default", "reply": "sync", "syncTimeoutSeconds": 120 });
    client.put::<Value>(RECORD, json!({ "title": TITLE, "config": config }).to_string().into()).await?;
    home.write(HEADER_FILE, &format!("Authorization: Bearer {}\n", secret.expose()))
}
