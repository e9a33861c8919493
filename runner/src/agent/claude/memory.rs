//! `memory = "thread"`: which of Claude Code's conversations belongs to each channel.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hookwake_core::ids::{ChannelId, RunId};
use hookwake_runs::protocol::{History, Said};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::meter::EarlierCost;
use super::provider::config_folder;
use super::transcript::Transcript;
use crate::agent::environment::Variables;
use hookwake_files as files;

const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub(crate) struct Memory {
    /// The agent's own, in the runner's home. It has a file for each channel.
    pub(crate) folder: PathBuf,
    pub(crate) idle: Duration,
}

/// Also the format of its file, which later versions must read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Conversation {
    session: String,
    /// The last complete run that it holds, or was told of.
    last_run: Option<RunId>,
    /// Claude Code reports the whole conversation's cost each time.
    cost_usd: f64,
    /// A run has started since that cost was reported.
    #[serde(default)]
    is_cost_outdated: bool,
    /// Claude Code's id for the last message of the last complete run.
    last_answer: Option<String>,
    /// The API has refused something that was said after that answer, and would refuse it again.
    #[serde(default)]
    has_refused_part: bool,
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
            Some(kept) if kept.has_refused_part && kept.last_answer.is_none() => kept.begin_again(history, env),
            // Saving it marks it as used.
            Some(kept) => kept.save_as_started().map(|()| Conversation { is_resumed: true, ..kept }),
            None => Conversation { file, ..Conversation::default() }.begin_again(history, env),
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

    /// A new one in its place. It is on disk before Claude Code starts, so that no transcript is ever left without an owner.
    pub(super) fn begin_again(self, history: &History, env: &Variables) -> io::Result<Self> {
        let Self { file, has_refused_part, .. } = self;
        forget(&file, env);
        let session = uuid::Builder::from_random_bytes(hookwake_core::random_bytes()).into_uuid().to_string();
        let new = Self { session, last_run: history.last_run.clone(), has_refused_part, file, ..Self::default() };
        new.save_as_started().map(|()| new)
    }

    /// A new one beside it, which leaves it as it is unless that one is to [`Self::replace`] it.
    pub(super) fn begin_trial(&self, history: &History, env: &Variables) -> io::Result<Self> {
        Self { file: self.file.with_extension("trial"), ..Self::default() }.begin_again(history, env)
    }

    pub(super) fn replace(mut self, old: Self, env: &Variables) -> io::Result<Self> {
        forget(&old.file, env);
        std::fs::rename(&self.file, &old.file)?;
        self.file = old.file;
        Ok(self)
    }

    pub(super) fn discard(self, env: &Variables) {
        forget(&self.file, env);
    }

    pub(super) fn flags(&self) -> Vec<&str> {
        let start = if self.is_resumed { "--resume" } else { "--session-id" };
        let mut flags = vec![start, &self.session, "--system-prompt-snapshot", "off"];
        if let Some(message) = self.last_answer.as_deref().filter(|_| self.has_refused_part) {
            flags.extend(["--resume-session-at", message]);
        }
        flags
    }

    /// What it must be told of its channel.
    pub(super) fn unheard<'a>(&self, History { said, .. }: &'a History) -> &'a [Said] {
        let length = match self {
            Self { is_resumed: true, .. } => 0,
            Self { has_refused_part: true, .. } => {
                said.iter().rposition(|said| said.is_ours).map_or(0, |last| last + 1)
            }
            _ => said.len(),
        };
        said.get(..length).unwrap_or_default()
    }

    /// Whether a refusal could be for what came before the new message. The first after an answer is taken to be that message's.
    pub(super) fn may_cause_refusal(&self, history: &History) -> bool {
        if self.is_resumed {
            self.has_refused_part || self.last_answer.is_none()
        } else {
            !self.unheard(history).is_empty()
        }
    }

    pub(super) fn earlier_cost(&self) -> EarlierCost {
        EarlierCost { usd: self.cost_usd, is_incomplete: self.is_cost_outdated }
    }

    /// Notes how a run went.
    pub(super) fn note(mut self, run: &RunId, transcript: &Transcript<'_>) {
        match transcript.meter.total_usd() {
            Some(total) if total > 0.0 => (self.cost_usd, self.is_cost_outdated) = (total, false),
            Some(_) => {}
            None => self.is_cost_outdated = true,
        }
        if transcript.is_answered() {
            (self.last_run, self.last_answer) = (Some(run.clone()), transcript.last_message.clone());
            self.has_refused_part = false;
        }
        self.has_refused_part |= transcript.is_refused();
        if let Err(error) = self.save() {
            tracing::warn!(%run, %error, "the conversation cannot be kept");
        }
    }

    /// As it must be found if the runner is killed during the run.
    fn save_as_started(&self) -> io::Result<()> {
        Self { is_cost_outdated: true, ..self.clone() }.save()
    }

    fn save(&self) -> io::Result<()> {
        files::make_private_dir(self.file.parent().unwrap_or(&self.file))?;
        files::write_durably(&self.file, &serde_json::to_vec(self)?)
    }
}

/// Removes a conversation with its transcript, which Claude Code files under the folder where it began.
fn forget(file: &Path, env: &Variables) {
    if let (Some(Conversation { session, .. }), Some(claude)) = (Conversation::read(file), config_folder(env)) {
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
