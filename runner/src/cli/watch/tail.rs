//! `hookwake tail`: a line for each call, and another whenever it moves on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use hookwake_core::ids::ConnectorId;
use hookwake_core::text::head;
use serde_json::Value;

use super::calls_path;
use crate::cli::output::{clock, items_at, say, say_marked, text_at};
use crate::client::{CallError, Client};

const SHORTEST_PAUSE: Duration = Duration::from_millis(300);
/// Each look at an edge gateway is a request of its day's quota.
const LONGEST_REMOTE_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_LOCAL_PAUSE: Duration = Duration::from_secs(1);
/// Of the calls that are not over, the newest are followed.
const MOST_FOLLOWED: usize = 200;

#[derive(clap::Args)]
pub(in crate::cli) struct Tail {
    /// Only this connector's
    #[arg(long, value_name = "ID")]
    connector: Option<ConnectorId>,
    /// Only those at this stage, such as refused, skipped, waiting or failed
    #[arg(long)]
    stage: Option<String>,
    /// Only those that hold this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// How many earlier calls to start with
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(0..=200))]
    lines: u32,
    /// Stop after those
    #[arg(long)]
    no_follow: bool,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Seen {
    /// The time of the newest stored call.
    newest: String,
    /// The stage of each that may still move on.
    open: BTreeMap<String, String>,
    /// Their times are by another clock than the stored calls'.
    refusals: BTreeSet<String>,
}

impl Tail {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let mut seen = Seen::default();
        let (earlier, _) = self
            .page(client, &[("stage", self.stage.as_deref().unwrap_or_default()), ("limit", &self.lines.to_string())])
            .await?;
        earlier.iter().take(self.lines as usize).rev().for_each(|call| self.print(call));
        if self.no_follow {
            return Ok(());
        }
        // A call can reach the wanted stage later, so from here on all stages are followed.
        let (latest, _) = self.page(client, &[("limit", "200")]).await?;
        latest.iter().rev().for_each(|call| _ = seen.note(call));
        eprintln!("Following {}. Times are UTC.", client.address());

        let longest = if client.address().is_loopback() { LONGEST_LOCAL_PAUSE } else { LONGEST_REMOTE_PAUSE };
        let (mut pause, mut is_reachable) = (SHORTEST_PAUSE, true);
        loop {
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(longest);
            match self.changes(client, &seen).await {
                Ok(calls) => {
                    is_reachable = true;
                    for call in calls.iter().filter(|call| seen.note(call)) {
                        pause = longest / 10;
                        if self.stage.as_ref().is_none_or(|stage| stage.eq_ignore_ascii_case(text_at(call, "/stage"))) {
                            self.print(call);
                        }
                    }
                }
                Err(error @ CallError::Token(_)) => return Err(error.into()),
                Err(error) if std::mem::take(&mut is_reachable) => tracing::warn!("{error}. Still trying"),
                Err(_) => {}
            }
        }
    }

    /// The calls that were open, and then the new ones, oldest first.
    async fn changes(&self, client: &Client, seen: &Seen) -> Result<Vec<Value>, CallError> {
        let (mut calls, mut before) = (Vec::new(), String::new());
        loop {
            let (page, next) =
                self.page(client, &[("since", &seen.newest), ("before", &before), ("limit", "200")]).await?;
            calls.extend(page);
            before = next;
            if before.is_empty() {
                break;
            }
        }
        if !seen.open.is_empty() {
            let ids = Vec::from_iter(seen.open.keys().map(String::as_str)).join(",");
            calls.extend(self.page(client, &[("ids", &ids), ("limit", "200")]).await?.0);
        }
        calls.reverse();
        Ok(calls)
    }

    /// Newest first, and where the next page begins.
    async fn page(&self, client: &Client, query: &[(&str, &str)]) -> Result<(Vec<Value>, String), CallError> {
        let filters = [
            ("connector", self.connector.as_ref().map_or("", ConnectorId::as_str)),
            ("search", self.search.as_deref().unwrap_or_default()),
        ];
        let page: Value = client.get(&calls_path(&[&filters, query].concat())).await?;
        Ok((items_at(&page, "/calls").to_vec(), text_at(&page, "/nextBefore").to_owned()))
    }

    fn print(&self, call: &Value) {
        if self.json {
            return say(call);
        }
        let said = [text_at(call, "/reason"), text_at(call, "/text")]
            .into_iter()
            .find(|text| !text.is_empty())
            .unwrap_or_default();
        let said = Vec::from_iter(head(said, 160).split_whitespace()).join(" ");
        let facts = format!("{:<12}  {:<30}  {said}", text_at(call, "/connector"), text_at(call, "/id"));
        say_marked(&format!("{}  ", clock(text_at(call, "/at"))), text_at(call, "/stage"), &facts);
    }
}

impl Seen {
    /// Returns whether it is news.
    fn note(&mut self, call: &Value) -> bool {
        let [id, at, stage] = ["/id", "/at", "/stage"].map(|field| text_at(call, field).to_owned());
        if id.is_empty() {
            return self.refusals.insert(call.to_string());
        }
        let is_news = self.open.remove(&id).map_or(at > self.newest, |known| known != stage);
        if ["waiting", "running", "asking"].contains(&&*stage) {
            self.open.insert(id, stage);
        }
        if self.open.len() > MOST_FOLLOWED {
            self.open.pop_first();
        }
        self.newest = at.max(std::mem::take(&mut self.newest));
        is_news
    }
}
