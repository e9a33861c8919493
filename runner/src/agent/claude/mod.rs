//! Claude Code as an agent, shut off from everything that its settings do not name.
//!
//! By default `claude -p` reads any file that a message mentions with `@`, runs a leading
//! `/command`, has some twenty tools, and loads its user's hooks, memory and MCP servers.

mod asking;
mod login;
mod memory;
mod message;
mod meter;
mod prices;
mod provider;
mod servers;
mod setup;
mod system_prompt;
mod tool_calls;
mod tools;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hookwake_runs::protocol::{History, Outcome, Said, Usage};
use semver::Version;
use tokio::sync::{mpsc, watch};

pub(crate) use asking::Asking;
pub(crate) use login::Login;
use memory::Conversation;
pub(crate) use memory::Memory;
use meter::Meter;
use provider::Provider;
pub(crate) use provider::{has_own_key, provider_variables};
pub(crate) use servers::{InboxAt, Server, Servers};
pub(crate) use system_prompt::SystemPrompt;
pub(crate) use tools::Tool;
use transcript::Transcript;

use super::process::{Ended, Ending, Heard, Launch, Stop};
use super::{Job, Unavailable};

/// The first to honour `client_composed`.
const OLDEST: Version = Version::new(2, 1, 248);
const VERSION_PATIENCE: Duration = Duration::from_secs(5);

const FLAGS: [&str; 12] = [
    "-p",
    "--input-format",
    "stream-json",
    "--output-format",
    "stream-json",
    "--verbose",
    "--include-partial-messages",
    "--setting-sources",
    "",
    "--disable-slash-commands",
    "--strict-mcp-config",
    "--system-prompt-file",
];

/// `--restricted` confines file tools to the working folder. `--bare` would break a subscription's login.
const CONFINED: &str = "--restricted";
const NEVER_ASK: &[&str] = &["--permission-mode", "dontAsk"];
const ASK_THE_RUNNER: &[&str] = &["--permission-mode", "manual", "--permission-prompt-tool", "stdio"];

/// An agent's `env` cannot change these.
const HARDENING: [(&str, &str); 5] = [
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    ("ENABLE_TOOL_SEARCH", "false"),
];

/// Left alone, it retries a refused key for three minutes.
const DEFAULTS: [(&str, &str); 2] = [("CLAUDE_CODE_MAX_RETRIES", "2"), ("API_TIMEOUT_MS", "120000")];

/// A subagent in the background would make the first result an interim one, and one that is not heard is not metered.
const DEFAULTS_FOR_SUBAGENTS: [(&str, &str); 2] =
    [("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"), ("CLAUDE_CODE_FORWARD_SUBAGENT_TEXT", "1")];

#[derive(Debug)]
pub(crate) struct Claude {
    pub(crate) tools: Vec<Tool>,
    pub(crate) servers: Servers,
    pub(crate) system_prompt: SystemPrompt,
    /// It gets every built-in tool, on the whole machine. Only AMC's own setting turns this on.
    pub(crate) skips_permissions: bool,
    pub(crate) asking: Asking,
    pub(crate) memory: Option<Memory>,
    /// For its model and its limits on one run.
    pub(crate) flags: Vec<String>,
}

impl Claude {
    /// A wrapper script may not tell its version. An old one behind it refuses our flags instead.
    pub(super) async fn check(&self, launch: Launch, own_env: &BTreeMap<String, String>) -> Result<(), Unavailable> {
        self.system_prompt.read()?;
        Provider::find(own_env, &launch.env)?;
        let mut start = Vec::new();
        let keep = |output: &[u8]| {
            start.extend(output.iter().take(100_usize.saturating_sub(start.len())));
            Heard::More
        };
        let launch = Launch { arguments: vec!["--version".into()], timeout: VERSION_PATIENCE, ..launch };
        // These are a shell's and `env`'s statuses for a program that is not there or will not run.
        if let Ended { ending: Ending::Exited(126 | 127), stderr } = launch.run(b"", keep, &Stop::default()).await? {
            return Err(Unavailable(format!(
                "Claude Code does not start ({stderr:?}): give the runner the PATH that it needs"
            )));
        }
        match String::from_utf8_lossy(&start).split_whitespace().next().map(Version::parse) {
            Some(Ok(version)) if version < OLDEST => Err(too_old(&format!("it is version {version}"))),
            _ => Ok(()),
        }
    }

    /// What it spends is noted at the job's desk as it goes, so that it counts however the run ends.
    pub(super) async fn run(
        &self,
        bare_launch: Launch,
        own_env: &BTreeMap<String, String>,
        job: Job<'_>,
    ) -> Result<(Outcome, Usage), Unavailable> {
        let (provider, mut launch) = (Provider::find(own_env, &bare_launch.env)?, bare_launch.clone());
        self.equip(&mut launch, &provider, &job)?;
        let (transcript, ended) = if let Some(memory) = &self.memory {
            self.converse_with_memory(memory, &launch, &job).await?
        } else {
            launch.arguments.push("--no-session-persistence".into());
            self.converse(launch, &job, &[], Meter::default()).await?
        };
        if transcript.found_no_login() {
            return Err(login::explain_absence(bare_launch, &provider).await);
        }
        transcript.judge(ended)
    }

    async fn converse_with_memory(
        &self,
        memory: &Memory,
        launch: &Launch,
        job: &Job<'_>,
    ) -> Result<(Transcript<'_>, Ended), Unavailable> {
        let (run, history) = (job.desk.run, job.desk.history(memory.idle).await);
        let history = history.map_err(|error| Unavailable(format!("its channel's history did not arrive: {error}")))?;
        let mut conversation = memory.recall(&run.channel_id, &history, &launch.env)?;
        let (mut transcript, mut ended) = self.converse_in(&conversation, &history, launch, job).await?;
        if conversation.is_resumed && transcript.found_no_conversation(&ended) {
            tracing::warn!(run = %run.id, "the channel's conversation is lost, so it starts afresh from the recent messages");
            conversation = conversation.begin_again(&history, &launch.env)?;
            (transcript, ended) = self.converse_in(&conversation, &history, launch, job).await?;
        }
        if transcript.is_refused() && !transcript.model_has_spoken && conversation.may_cause_refusal(&history) {
            // The message is sent by itself, to tell which of the two the API objects to.
            let trial = conversation.begin_trial(&history, &launch.env)?;
            let (alone, alone_ended) = self.converse_in(&trial, &History::default(), launch, job).await?;
            if !alone.model_has_spoken {
                trial.discard(&launch.env);
                conversation.note(&run.id, &transcript);
                return Ok((alone, alone_ended));
            }
            tracing::warn!(run = %run.id, "the API refuses the channel's conversation, so a new one takes its place");
            conversation = trial.replace(conversation, &launch.env)?;
            (transcript, ended) = (alone, alone_ended);
        }
        conversation.note(&run.id, &transcript);
        Ok((transcript, ended))
    }

    async fn converse_in(
        &self,
        conversation: &Conversation,
        history: &History,
        launch: &Launch,
        job: &Job<'_>,
    ) -> Result<(Transcript<'_>, Ended), Unavailable> {
        let mut launch = launch.clone();
        launch.arguments.extend(conversation.flags().into_iter().map(Into::into));
        self.converse(launch, job, conversation.unheard(history), Meter::new(conversation.earlier_cost())).await
    }

    /// `earlier` is what it is told of its channel before the message.
    async fn converse(
        &self,
        launch: Launch,
        job: &Job<'_>,
        earlier: &[Said],
        meter: Meter,
    ) -> Result<(Transcript<'_>, Ended), Unavailable> {
        let ((ask, questions), (waits, is_waiting)) = (mpsc::unbounded_channel(), watch::channel(false));
        let mut transcript = Transcript::of(self, meter, Some(ask).filter(|_| !self.asking.tools.is_empty()));
        let line = message::input_line(job, self.servers.inbox == Some(InboxAt::Gateway), earlier);
        let input = stream::iter([line.into_bytes()]).chain(self.asking.answers(questions, job.desk, &waits));
        let spent_before = job.desk.spending();
        let note_spending = |meter: &Meter| job.desk.note_spending(meter::sum(spent_before, meter.spending()));
        let read = |output: &[u8]| {
            let heard = transcript.read(output);
            note_spending(&transcript.meter);
            heard
        };
        let ended = launch.converse(input, read, is_waiting, job.stop).await?;
        transcript.end_line();
        note_spending(&transcript.meter);
        Ok((transcript, ended))
    }

    fn equip(&self, launch: &mut Launch, provider: &Provider, job: &Job<'_>) -> Result<(), Unavailable> {
        let system_prompt = job.scratch.folder("claude")?.join("system-prompt.md");
        std::fs::write(&system_prompt, self.system_prompt.read()?)?;
        launch.arguments.extend(FLAGS.map(Into::into));
        launch.arguments.push(system_prompt.into());
        let servers = job.scratch.folder("claude")?.join("mcp.json");
        std::fs::write(&servers, self.servers.config(provider)?)?;
        launch.arguments.extend(["--mcp-config".into(), servers.into()]);
        if self.skips_permissions {
            launch.arguments.push("--dangerously-skip-permissions".into());
        } else {
            let mode = if self.asking.tools.is_empty() { NEVER_ASK } else { ASK_THE_RUNNER };
            launch.arguments.extend([CONFINED].iter().chain(mode).map(Into::into));
            let tools = tools::flags(self.tool_names(), &self.tools, self.servers.allowed());
            launch.arguments.extend(tools.into_iter().map(Into::into));
        }
        provider.equip(launch, self.asking.settings(&self.tools))?;
        launch.arguments.extend(self.flags.iter().map(Into::into));
        if let Some(folder) = job.event_file.parent().filter(|_| job.prompt.is_cut()) {
            launch.arguments.extend(["--add-dir".into(), folder.into()]);
        }
        launch.arguments.extend(job.attachments.folder.iter().flat_map(|folder| ["--add-dir".into(), folder.into()]));
        // It leaves files there.
        launch.env.insert("TMPDIR".into(), job.scratch.folder("tmp")?.into());
        let has_subagents = self.tool_names().contains(tools::SUBAGENTS);
        for (name, value) in DEFAULTS.into_iter().chain(DEFAULTS_FOR_SUBAGENTS.into_iter().filter(|_| has_subagents)) {
            launch.env.entry(name.into()).or_insert_with(|| value.into());
        }
        launch.env.extend(HARDENING.map(|(name, value)| (name.into(), value.into())));
        Ok(())
    }

    /// The built-in tools that it has, with or without asking.
    fn tool_names(&self) -> BTreeSet<String> {
        self.tools
            .iter()
            .chain(&self.asking.tools)
            .filter(|tool| tool.is_built_in())
            .map(|tool| tool.name().to_owned())
            .collect()
    }
}

fn too_old(sign: &str) -> Unavailable {
    Unavailable(format!("Claude Code is too old ({sign}; {OLDEST} or later is needed): run `claude update`"))
}
