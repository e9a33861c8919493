//! What was sent lately. In a chat with oneself, each send comes back as a row that is marked inbound.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use hookwake_core::Timestamp;
use hookwake_files as files;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const WINDOW_MS: u64 = 60_000;
const MAX_KEPT: usize = 200;

/// The recent sends are kept in a file, since an echo may be read only after a restart.
pub(super) struct Echoes(Mutex<PathBuf>);

#[derive(Serialize, Deserialize)]
struct Sent {
    digest: String,
    at: Timestamp,
    /// The row that was this send's echo. A second row with the same text is a person's.
    echo: Option<i64>,
}

fn digest(handle: &str, text: &str) -> String {
    hex::encode(Sha256::digest(format!("{handle}\n{}", text.trim())))
}

impl Echoes {
    pub(super) fn in_folder(folder: &Path) -> Self {
        Self(Mutex::new(folder.join("sent.json")))
    }

    pub(super) fn expect(&self, handle: &str, text: &str, at: Timestamp) {
        self.change(|all| {
            all.drain(..all.len().saturating_sub(MAX_KEPT));
            all.push(Sent { digest: digest(handle, text), at, echo: None });
            true
        });
    }

    /// Whether a row is the echo of a send.
    pub(super) fn claim(&self, handle: &str, text: &str, at: Timestamp, rowid: i64) -> bool {
        let digest = digest(handle, text);
        self.change(|all| {
            let is_its_send = |sent: &&mut Sent| {
                sent.digest == digest
                    && sent.at.millis().abs_diff(at.millis()) <= WINDOW_MS
                    && sent.echo.is_none_or(|echo| echo == rowid)
            };
            all.iter_mut().find(is_its_send).map(|sent| sent.echo = Some(rowid)).is_some()
        })
    }

    /// Applies `change` to the file. The closure returns whether it changed anything.
    fn change(&self, change: impl FnOnce(&mut Vec<Sent>) -> bool) -> bool {
        let file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut all =
            std::fs::read(&*file).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let has_changed = change(&mut all);
        if has_changed && let Err(error) = files::write_durably(&file, &serde_json::to_vec(&all).unwrap_or_default()) {
            tracing::warn!(%error, "what was sent cannot be kept, so its echo may start a run");
        }
        has_changed
    }
}
