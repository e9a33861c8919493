//! `memory = "thread"`: which of Claude Code's conversations belongs to each channel.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hookwake_core::ids::{ChannelId, RunId};
use hookwake_runs::protocol::{History, Outcome, Usage};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::agent::environment::Variables;
use crate::files;

const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub(crate) struct Memory {
    /// The agent's own, in the runner's home. It has a file for each channel.
    pub(crate) folder: PathBuf,
    pub(crate) idle: Duration,
}

/// Also the format of its file, which later versions must read.
#[derive(Serialize, Deserialize)]
pub(super) struct Conversation {
    pub(super) session: String,
    /// The last complete run that it holds, or was told of.
    last_run: Option<RunId>,
    /// Claude Code reports the whole conversation's cost each time.
    cost_usd: f64,
    #[serde(skip)]
    pub(super) is_resumed: bool,
    #[serde(skip)]
    file: PathBuf,
}

impl Memory {
    /// The channel's conversation, unless it has been idle too long or another runner has answered since.
    pub(super) fn recall(&self, channel: &ChannelId, history: &History, env: &Variables) -> io::Result<Conversation> {
        let file = self.folder.join(format!("{}.json", hex::encode(Sha256::digest(channel.as_str()))));
        let is_current = |kept: &Conversation| history.last_run.is_none() || kept.last_run == history.last_run;
        match Conversation::read(&file).filter(|kept| is_current(kept) && !self.is_idle(&file)) {
            // Saving it marks it as used.
            Some(kept) => kept.save().map(|()| Conversation { is_resumed: true, ..kept }),
            None => Conversation::begin(file, history, env),
        }
    }

    /// Returns when to do so again.
    pub(in crate::agent) fn forget_idle(&self, env: &Variables) -> Duration {
        let all = std::fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        all.filter(|file| self.is_idle(file)).for_each(|file| forget(&file, env));
        self.idle.min(LONGEST_PAUSE)
    }

    fn is_idle(&self, file: &Path) -> bool {
        let used = file.metadata().and_then(|found| found.modified());
        used.is_ok_and(|used| used.elapsed().is_ok_and(|idle| idle >= self.idle))
    }
}

impl Conversation {
    fn read(file: &Path) -> Option<Self> {
        let kept: Self = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
        uuid::Uuid::parse_str(&kept.session).is_ok().then(|| Self { file: file.to_owned(), ..kept })
    }

    /// It is on disk before Claude Code starts, so that no transcript is ever left without an owner.
    fn begin(file: PathBuf, history: &History, env: &Variables) -> io::Result<Self> {
        forget(&file, env);
        let session = uuid::Builder::from_random_bytes(hookwake_core::random_bytes()).into_uuid().to_string();
        let new = Self { session, last_run: history.last_run.clone(), cost_usd: 0.0, is_resumed: false, file };
        new.save().map(|()| new)
    }

    pub(super) fn begin_again(self, history: &History, env: &Variables) -> io::Result<Self> {
        Self::begin(self.file, history, env)
    }

    /// Notes how a run went, and leaves only that run's own cost in its usage.
    pub(super) fn note(mut self, run: &RunId, outcome: &Outcome, usage: &mut Usage) {
        if let Some(total) = usage.cost_usd.filter(|total| *total > 0.0) {
            usage.cost_usd = Some(if total >= self.cost_usd { total - self.cost_usd } else { total });
            self.cost_usd = total;
        }
        if matches!(outcome, Outcome::Complete { .. }) {
            self.last_run = Some(run.clone());
        }
        if let Err(error) = self.save() {
            tracing::warn!(%run, %error, "the conversation cannot be kept");
        }
    }

    fn save(&self) -> io::Result<()> {
        files::make_private_dir(self.file.parent().unwrap_or(&self.file))?;
        files::write_durably(&self.file, &serde_json::to_vec(self)?)
    }
}

/// Removes a conversation with its transcript, which Claude Code files under the folder where it began.
fn forget(file: &Path, env: &Variables) {
    let variable = |name| env.get(OsStr::new(name)).map(PathBuf::from);
    let claude = variable("CLAUDE_CONFIG_DIR").or_else(|| Some(variable("HOME")?.join(".claude")));
    if let (Some(Conversation { session, .. }), Some(claude)) = (Conversation::read(file), claude) {
        for project in
            std::fs::read_dir(claude.join("projects")).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            let _ = std::fs::remove_dir_all(project.join(&session));
            if std::fs::remove_file(project.join(format!("{session}.jsonl"))).is_ok() {
                // It fails unless the folder is empty now.
                let _ = std::fs::remove_dir(project);
            }
        }
    }
    let _ = std::fs::remove_file(file);
}
