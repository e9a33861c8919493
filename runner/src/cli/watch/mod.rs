//! Seeing what happens, and making it happen again: `status`, `tail`, `show`, `replay` and `trigger`.

mod rehearse;
mod show;
mod status;
mod tail;

use std::process::ExitCode;

use anyhow::Result;
use hookwake_client::Client;

use super::output::Listing;

/// The exit statuses beyond 0, a failure's 1 and a usage error's 2.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Fine = 0,
    /// A call started nothing; or for `status`, a fault holds up work or an answer.
    Idle = 3,
    Failed = 4,
    Cancelled = 5,
    TimedOut = 6,
}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the runners, the backlog, today's spending and what needs a look. Exits with 3 if a fault holds up work or an answer
    Status(Listing),
    /// List the latest calls, and follow what becomes of each
    Tail(tail::Tail),
    /// Tell one call's story
    Show(show::Show),
    /// Make a stored call again, or all that have failed since a time
    Replay(rehearse::Replay),
    /// Make a test call to a connector
    Trigger(rehearse::Trigger),
}

impl Command {
    pub(super) async fn run(self, client: &Client) -> Result<ExitCode> {
        let exit = match self {
            Self::Status(listing) => status::run(client, listing.json).await?,
            Self::Tail(tail) => tail.run(client).await.map(|()| Exit::Fine)?,
            Self::Show(show) => show.run(client).await.map(|()| Exit::Fine)?,
            Self::Replay(replay) => replay.run(client).await?,
            Self::Trigger(trigger) => trigger.run(client).await?,
        };
        Ok(ExitCode::from(exit as u8))
    }
}

/// Empty values are left out.
fn calls_path(query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    format!("/admin/calls?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
}
