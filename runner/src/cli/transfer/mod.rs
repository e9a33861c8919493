//! `hookwake export` and `hookwake import`.

mod amc;
mod archive;
mod calls;
mod export;
mod import;
mod key;
mod progress;

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use hookwake_client::Client;

#[derive(clap::Args)]
pub(super) struct Export {
    /// The file to write. Without HOOKWAKE_BACKUP_KEY, the key to its secrets goes into FILE.key
    file: PathBuf,
}

#[derive(clap::Args)]
pub(super) struct Import {
    /// A file that `export` wrote. With --amc, AMC's database or its folder
    #[arg(required_unless_present = "amc")]
    path: Option<PathBuf>,
    /// Import the messages of an AMC install, by default the one at AMC_DB_PATH or in AMC's usual place
    #[arg(long)]
    amc: bool,
}

impl Export {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let path = std::path::absolute(self.file)?;
        // Dropping the export removes its draft.
        tokio::select! {
            done = export::run(client, &path) => done,
            _ = tokio::signal::ctrl_c() => bail!("stopped, and nothing was written"),
        }
    }
}

impl Import {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        if self.amc {
            return amc::run(client, self.path).await;
        }
        import::run(client, &self.path.context("name the file to import")?).await
    }
}
