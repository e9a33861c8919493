//! Results on their way to the gateway. Each is on disk until the gateway has answered for it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use hookwake_core::ids::RunId;
use hookwake_runs::protocol::Report;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::client::Address;
use crate::home::Home;
use hookwake_files as files;

/// One gateway's folder of results.
pub(crate) struct Results(PathBuf);

/// Also the format of its file, which later versions must read.
#[derive(Serialize, Deserialize)]
pub(super) struct Held {
    pub(super) run: RunId,
    pub(super) report: Report,
}

impl Results {
    /// For the gateway in the same home, on whichever port it listens next.
    pub(crate) fn local(home: &Home) -> Result<Self> {
        Self::open(home, "local")
    }

    pub(crate) fn of(home: &Home, gateway: &Address) -> Result<Self> {
        Self::open(home, &hex::encode(Sha256::digest(gateway.to_string()).split_at(8).0))
    }

    fn open(home: &Home, name: &str) -> Result<Self> {
        let folder = home.join("results").join(name);
        files::make_private_dir(&folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        Ok(Self(folder))
    }

    /// What an earlier runner could not hand in.
    pub(super) fn left_over(&self) -> Result<Vec<Held>> {
        let mut held = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            // Another runner in this home may have removed it meanwhile.
            match files::if_present(fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice::<Held>(&bytes)?))) {
                Ok(result) => held.extend(result),
                Err(error) => tracing::warn!(file = %path.display(), %error, "a kept result cannot be read"),
            }
        }
        Ok(held)
    }

    /// A result that the disk will not take is still worth handing in.
    pub(super) async fn keep(&self, run: RunId, report: Report) -> Held {
        let held = Held { run, report };
        let (path, json) = (self.path(&held), serde_json::to_vec(&held));
        let write =
            async { anyhow::Ok(tokio::task::spawn_blocking(move || files::write_durably(&path, &json?)).await??) };
        if let Err(error) = write.await {
            tracing::warn!(run = %held.run, %error, "the result could not be kept on disk");
        }
        held
    }

    pub(super) fn remove(&self, held: &Held) {
        // One that stays is handed in again, which changes nothing.
        let _ = fs::remove_file(self.path(held));
    }

    /// Keeps an answer that the gateway will never take, under a name that is not sent again.
    pub(super) fn set_aside(&self, held: &Held) {
        let file = self.path(held).with_extension("refused");
        match fs::rename(self.path(held), &file) {
            Ok(()) => tracing::warn!(run = %held.run, file = %file.display(), "the gateway did not take the answer"),
            Err(error) => tracing::warn!(run = %held.run, %error, "an answer that the gateway did not take is lost"),
        }
    }

    pub(super) fn path(&self, held: &Held) -> PathBuf {
        self.0.join(format!("{}.{}.json", held.run, held.report.attempt))
    }
}
