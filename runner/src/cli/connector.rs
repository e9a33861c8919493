//! `hookwake connector`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use hookwake_core::Secret;
use hookwake_core::ids::{AgentName, AutomationId, ConnectorId};
use hookwake_senders::Scheme;
use http::StatusCode;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::{Value, json};

use super::output::{Listing, say};
use super::read_input;
use crate::client::Client;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a connector with a new secret, and say what to enter at the sender
    Add(Add),
    /// Save a connector from its JSON record. An empty secret keeps the stored one
    Put {
        id: ConnectorId,
        /// The record's file, or - for stdin
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// List the connectors
    List(Listing),
    /// Remove a connector. Calls that it has accepted still run
    Remove { id: ConnectorId },
}

#[derive(clap::Args)]
pub(super) struct Add {
    /// The last part of its URL
    id: ConnectorId,
    /// How a caller is proved, such as bearer or github
    #[arg(long, value_name = "SCHEME", default_value = "bearer", value_parser = scheme)]
    auth: Scheme,
    /// The agent that is given each call's text [default: default]
    #[arg(long, value_name = "AGENT", value_parser = agent)]
    bot: Option<AgentName>,
    /// The automation that each call starts, in place of a bot
    #[arg(long, value_name = "ID", conflicts_with_all = ["bot", "reply"])]
    automation: Option<AutomationId>,
    /// With sync, a call waits for the agent's answer [default: none]
    #[arg(long, value_name = "MODE")]
    reply: Option<String>,
    /// Skip calls that hold another value at PATH, such as body.action=opened. Repeat a path to allow more values
    #[arg(long = "match", value_name = "PATH=VALUE", value_parser = clause)]
    clauses: Vec<(String, String)>,
    /// A name for people
    #[arg(long)]
    title: Option<String>,
}

impl Command {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Add(add) => add.run(client).await?,
            Self::Put { id, file } => {
                client.put::<Value>(&record(&id), read_input(&file)?).await?;
                say(format_args!("Saved the connector {id}: {}/hooks/{id}", client.address()));
            }
            Self::List(listing) => listing.show(
                &client.get("/admin/connectors").await?,
                "connectors",
                &[
                    ("ID", &["/id"]),
                    ("PATH", &["/path"]),
                    ("STARTS", &["/config/bot", "/config/automation"]),
                    ("STATE", &["/problem", "/state"]),
                ],
                "There are no connectors. Make one with `hookwake connector add ID`.",
            )?,
            Self::Remove { id } => {
                client.delete::<Value>(&record(&id)).await?;
                say(format_args!("Removed the connector {id}."));
            }
        }
        Ok(())
    }
}

impl Add {
    async fn run(self, client: &Client) -> Result<()> {
        let Self { id, auth, bot, automation, reply, clauses, title } = self;
        match client.get::<Value>(&record(&id)).await {
            Ok(_) => bail!("the connector {id} exists: change it with `hookwake connector put`, or remove it first"),
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {}
            Err(error) => return Err(error.into()),
        }
        let mut filter = BTreeMap::<String, Vec<String>>::new();
        for (path, value) in clauses {
            filter.entry(path).or_default().push(value);
        }
        let secret = Secret::generate("");
        let bot = automation.is_none().then(|| format!("bot://{}", bot.unwrap_or_else(AgentName::default_agent)));
        let needs_thread = bot.is_some();
        let config = [
            ("auth", json!(auth)),
            ("secret", json!(secret)),
            ("bot", json!(bot)),
            ("automation", json!(automation)),
            ("reply", json!(reply)),
            ("match", json!(Some(filter).filter(|filter| !filter.is_empty()))),
        ];
        let config: BTreeMap<_, _> = config.into_iter().filter(|(_, value)| !value.is_null()).collect();
        client.put::<Value>(&record(&id), json!({ "title": title, "config": config }).to_string().into()).await?;

        // A sender with bodies of its own cannot name a thread in them.
        let query = if needs_thread && auth != Scheme::Bearer { format!("?thread={id}") } else { String::new() };
        say(format_args!("Made the connector {id}.\n"));
        say(format_args!("  URL:     {}/hooks/{id}{query}\n  Secret:  {}\n", client.address(), secret.expose()));
        say(format_args!("{} The secret is not shown again.", auth.setup()));
        if needs_thread && query.is_empty() {
            say(r#"Send a body like {"thread": "any-name", "text": "What the agent is asked"}."#);
        }
        if client.address().is_loopback() {
            say("Only this machine can reach that URL. For a public one, see docs/deploy.md.");
        }
        Ok(())
    }
}

fn record(id: &ConnectorId) -> String {
    format!("/admin/connectors/{id}")
}

fn scheme(name: &str) -> Result<Scheme, serde::de::value::Error> {
    Scheme::deserialize(name.to_lowercase().into_deserializer())
}

fn agent(name: &str) -> Result<AgentName> {
    Ok(name.trim_start_matches("bot://").parse()?)
}

fn clause(text: &str) -> Result<(String, String)> {
    let (path, value) = text.split_once('=').context("write it as PATH=VALUE")?;
    Ok((path.trim().to_owned(), value.trim().to_owned()))
}
