//! Running an agent once: its folder, its environment, and what its output means.

mod attachments;
mod claude;
mod command;
mod environment;
pub(crate) mod prepare;
mod process;
mod question;
pub(crate) mod supervisor;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use hookwake_core::ids::AgentName;
use hookwake_core::limits::ANSWER_BYTES;
use hookwake_core::prompt::Prompt;
use hookwake_core::text::head;
use hookwake_runs::protocol::{Caps, Input, Outcome, Usage};
use tempfile::TempDir;

use attachments::Attachments;
pub(crate) use claude::{
    Asking, Claude, InboxAt, Login, Memory, Server, Servers, SystemPrompt, Tool, has_own_key, provider_variables,
};
pub(crate) use environment::FOR_CLAUDE;
pub(crate) use process::Stop;
use process::{Ending, Launch};

use crate::desk::Desk;

const CUT_NOTICE: &str = "\n[The answer was cut here: it is longer than 1.5 MiB.]";

#[derive(Debug)]
pub(crate) struct Agent {
    /// An absolute path, or a name to look for on `PATH`.
    pub(crate) program: PathBuf,
    pub(crate) kind: Kind,
    /// Without one, each run gets an empty folder.
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) prepare: Option<prepare::Prepare>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) timeout: Duration,
    pub(crate) concurrency: u32,
    pub(crate) caps: Caps,
}

#[derive(Debug)]
pub(crate) enum Kind {
    /// The program's arguments.
    Command(Vec<String>),
    Claude(Box<Claude>),
}

/// Why an agent can take no run for now, and what the operator can do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unavailable(pub(crate) String);

impl Unavailable {
    pub(crate) fn unknown(name: &AgentName) -> Self {
        Self(format!(
            "this runner has no such agent: unless another runner has, add [agents.{name}] to hookwake.toml and start it again"
        ))
    }
}

impl From<io::Error> for Unavailable {
    fn from(error: io::Error) -> Self {
        Self(format!("a run cannot be set up on this machine: {}", error.kind()))
    }
}

/// A private folder that lasts for one run.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> io::Result<Self> {
        tempfile::Builder::new()
            .prefix("hookwake-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .map(Self)
    }

    fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(&path).map(|()| path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = hookwake_files::remove_tree(self.0.path()) {
            tracing::warn!(folder = %self.0.path().display(), %error, "a run's folder cannot be removed");
        }
    }
}

/// What both kinds of agent are given.
struct Job<'a> {
    desk: &'a Desk<'a>,
    prompt: &'a Prompt,
    event_file: PathBuf,
    attachments: Attachments,
    scratch: &'a Scratch,
    stop: &'a Stop,
}

impl Agent {
    /// Finds what would keep every run from starting, without using one.
    pub(crate) async fn check(&self) -> Result<(), Unavailable> {
        let scratch = Scratch::new()?;
        let launch = self.launch(&scratch)?;
        if let Some(prepare) = &self.prepare {
            prepare.check(&launch)?;
        }
        match &self.kind {
            Kind::Command(_) => Ok(()),
            Kind::Claude(claude) => claude.check(launch, &self.env).await,
        }
    }

    pub(crate) async fn run(
        &self,
        input: &Input,
        desk: &Desk<'_>,
        stop: &Stop,
    ) -> Result<(Outcome, Usage), Unavailable> {
        let scratch = Scratch::new()?;
        let event_file = scratch.folder("event")?.join("event.json");
        std::fs::write(&event_file, input.event.get())?;
        let mut launch = self.launch(&scratch)?;
        launch.env.extend(environment::of_run(desk, &event_file));
        if let Some(prepare) = &self.prepare
            && let Err(outcome) =
                prepare.run(&launch, environment::of_run(desk, &event_file), desk.run.attempt, stop).await?
        {
            return Ok((outcome, Usage::default()));
        }
        let attachments = match Attachments::fetch(&input.attachments, desk, &scratch, stop).await? {
            Ok(attachments) => attachments,
            Err(outcome) => return Ok((outcome, Usage::default())),
        };
        launch.env.extend(attachments.folder.iter().map(|folder| (attachments::VARIABLE.into(), folder.into())));

        let job = Job { desk, prompt: &input.prompt, event_file, attachments, scratch: &scratch, stop };
        let started = Instant::now();
        let (outcome, usage) = match &self.kind {
            Kind::Command(arguments) => (command::run(launch, arguments, job).await?, Usage::default()),
            Kind::Claude(claude) => claude.run(launch, &self.env, job).await?,
        };
        Ok((outcome, Usage { duration_ms: started.elapsed().as_millis().try_into().ok(), ..usage }))
    }

    /// Returns when to do so again, unless the agent has no memory.
    pub(crate) fn forget_idle(&self) -> Option<Duration> {
        let Kind::Claude(claude) = &self.kind else { return None };
        Some(claude.memory.as_ref()?.forget_idle(&environment::of(self)))
    }

    fn launch(&self, scratch: &Scratch) -> Result<Launch, Unavailable> {
        let folder = match &self.workspace {
            Some(folder) if folder.is_dir() => folder.clone(),
            Some(folder) => {
                let folder = folder.display();
                return Err(Unavailable(format!(
                    "its workspace {folder} is not a folder: make it, or correct `workspace`"
                )));
            }
            None => scratch.folder("work")?,
        };
        let env = environment::of(self);
        let program = which::which_in(&self.program, env.get(std::ffi::OsStr::new("PATH")), &folder).map_err(|_| {
            let remedy = match self.kind {
                Kind::Command(_) => "install it, or give its full path in `command`",
                Kind::Claude(_) => "install Claude Code, or give its full path as `claude` in hookwake.toml",
            };
            Unavailable(format!("the program {} was not found, or is not executable: {remedy}", self.program.display()))
        })?;
        let scratch = scratch.0.path().to_owned();
        Ok(Launch { program, arguments: Vec::new(), env, folder, scratch, timeout: self.timeout })
    }
}

fn complete(mut text: String) -> Outcome {
    if text.len() > ANSWER_BYTES {
        text = format!("{}{CUT_NOTICE}", head(&text, ANSWER_BYTES - CUT_NOTICE.len()));
    }
    Outcome::Complete { text }
}

/// The outcome of an agent that gave no answer.
fn unanswered(ending: Ending, stderr: &str) -> Outcome {
    let cause = match ending {
        Ending::Stopped(why) => return Outcome::interrupted(why),
        Ending::TimedOut(limit) => format!("the agent timed out after {} seconds", limit.as_secs()),
        Ending::Exited(0) | Ending::Dismissed => "the agent ended without a result".to_owned(),
        Ending::Exited(code) => format!("the agent exited with status {code}"),
    };
    Outcome::Error { error: if stderr.is_empty() { cause } else { format!("{cause}: {stderr}") } }
}
