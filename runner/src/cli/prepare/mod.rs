//! The `prepare` commands that come with Hookwake. Each fills the current folder for one event.

mod checkout;
mod github;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use hookwake_agents::TRY_AGAIN_STATUS;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Fetch a GitHub event's commit into repo/, its diff into changes.diff and failed jobs' logs into logs/
    Github(github::GitHub),
}

/// A temporary failure, which is worth another try.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct TryAgain(String);

impl Command {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let Self::Github(github) = self;
        match tokio::task::spawn_blocking(|| github.run()).await? {
            Ok(()) => Ok(ExitCode::SUCCESS),
            Err(error) if error.chain().any(may_pass) => {
                eprintln!("error: {error:#}");
                Ok(TRY_AGAIN_STATUS.into())
            }
            Err(error) => Err(error),
        }
    }
}

fn may_pass(error: &(dyn std::error::Error + 'static)) -> bool {
    // An I/O error does not list what it wraps among its sources.
    let wrapped = error.downcast_ref().and_then(io::Error::get_ref);
    error.is::<TryAgain>() || wrapped.is_some_and(|inner| inner.is::<TryAgain>())
}
