//! `hookwake.toml`: the only place that says what an agent is and may do.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use hookwake_core::ids::{AgentName, ConnectorId};
use hookwake_core::text;
use hookwake_runs::protocol::{Caps, LONGEST_ASK_SECONDS, LeaseSeconds};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::agent::prepare::Prepare;
use crate::agent::{Agent, Asking, Claude, Kind, Memory, Server, Servers, SystemPrompt, Tool};
use crate::bridge::{Bridge, BridgeTable};
use crate::home::Home;
use hookwake_files as files;

pub(crate) const FILE: &str = "hookwake.toml";

const DEFAULT_TIMEOUT_SECONDS: u32 = 300;
const DEFAULT_ASK_SECONDS: u32 = 3600;
const DEFAULT_MEMORY_SECONDS: u32 = 7 * 24 * 3600;
const DEFAULT_AGENT_CONCURRENCY: u32 = 4;
const DEFAULT_RUNNER_CONCURRENCY: u32 = 8;
/// Under the 30 seconds after which hosted Spin and many proxies end a request.
const DEFAULT_POLL_SECONDS: u32 = 25;
/// A closed MacBook wakes by itself for up to 45 seconds at a time.
const DEFAULT_AWAKE_SECONDS: u32 = 60;

pub(crate) struct Settings {
    pub(crate) name: String,
    /// Tells one version of the file from another.
    pub(crate) digest: String,
    pub(crate) concurrency: u32,
    pub(crate) lease: LeaseSeconds,
    pub(crate) poll: Duration,
    /// How long the machine must stay awake after a sleep before work goes on.
    pub(crate) awake: Duration,
    pub(crate) agents: BTreeMap<AgentName, Agent>,
    pub(crate) bridges: BTreeMap<ConnectorId, Bridge>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    runner: RunnerTable,
    #[serde(default)]
    agents: BTreeMap<AgentName, AgentTable>,
    #[serde(default)]
    bridges: BTreeMap<ConnectorId, BridgeTable>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct RunnerTable {
    name: Option<String>,
    concurrency: Option<NonZeroU32>,
    #[serde(default)]
    lease_seconds: LeaseSeconds,
    poll_seconds: Option<NonZeroU32>,
    awake_seconds: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct AgentTable {
    command: Option<Vec<String>>,
    claude: Option<PathBuf>,
    tools: Option<Vec<Tool>>,
    inbox: Option<bool>,
    mcp_servers: Option<BTreeMap<AgentName, Server>>,
    system_prompt_file: Option<PathBuf>,
    workspace: Option<PathBuf>,
    prepare: Option<Vec<String>>,
    prepare_env: Option<BTreeMap<String, String>>,
    prepare_timeout_seconds: Option<NonZeroU32>,
    timeout_seconds: Option<NonZeroU32>,
    concurrency: Option<NonZeroU32>,
    daily_runs: Option<u32>,
    daily_usd: Option<Dollars>,
    max_budget_usd: Option<Dollars>,
    max_turns: Option<NonZeroU32>,
    model: Option<String>,
    memory: Option<Remembered>,
    memory_idle_seconds: Option<NonZeroU32>,
    ask: Option<Vec<Tool>>,
    ask_timeout_seconds: Option<NonZeroU32>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Remembered {
    None,
    Thread,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        (amount.is_finite() && amount >= 0.0).then_some(Self(amount)).ok_or("an amount of dollars is 0 or more")
    }
}

impl Settings {
    pub(crate) fn load(home: &Home) -> Result<Self> {
        let source = home.read(FILE)?.unwrap_or_default();
        Self::parse(&source, home.path()).with_context(|| home.join(FILE).display().to_string())
    }

    fn parse(source: &str, folder: &Path) -> Result<Self> {
        let File { runner, agents: mut tables, bridges } = text::from_toml(source).map_err(anyhow::Error::msg)?;
        tables.entry(AgentName::default_agent()).or_default();
        let mut agents = BTreeMap::new();
        for (name, table) in tables {
            let agent = table.into_agent(&name, folder).with_context(|| format!("[agents.{name}]"))?;
            agents.insert(name, agent);
        }
        let bridge = |(id, table): (ConnectorId, BridgeTable)| {
            table.into_bridge(&id, folder).with_context(|| format!("[bridges.{id}]")).map(|bridge| (id, bridge))
        };
        let busiest = agents.values().map(|agent| agent.concurrency).fold(DEFAULT_RUNNER_CONCURRENCY, u32::max);
        Ok(Self {
            name: runner.name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned()),
            digest: digest(source),
            concurrency: or(runner.concurrency, busiest),
            lease: runner.lease_seconds,
            poll: Duration::from_secs(or(runner.poll_seconds, DEFAULT_POLL_SECONDS).into()),
            awake: Duration::from_secs(runner.awake_seconds.unwrap_or(DEFAULT_AWAKE_SECONDS).into()),
            agents,
            bridges: bridges.into_iter().map(bridge).collect::<Result<_>>()?,
        })
    }
}

impl AgentTable {
    /// The first of its keys that only Claude has a use for.
    fn key_for_claude(&self) -> Option<&'static str> {
        let keys = [
            ("claude", self.claude.is_some()),
            ("tools", self.tools.is_some()),
            ("inbox", self.inbox.is_some()),
            ("mcp_servers", self.mcp_servers.is_some()),
            ("system_prompt_file", self.system_prompt_file.is_some()),
            ("max_budget_usd", self.max_budget_usd.is_some()),
            ("max_turns", self.max_turns.is_some()),
            ("model", self.model.is_some()),
            ("memory", self.memory == Some(Remembered::Thread)),
            ("ask", self.ask.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }

    fn take_claude(&mut self, name: &AgentName, folder: &Path) -> Result<Claude> {
        let tools = self.tools.take().unwrap_or_default();
        ensure!(tools.iter().all(Tool::is_built_in), "list an MCP server's tools in its own table, not in `tools`");
        let patience = or(self.ask_timeout_seconds, DEFAULT_ASK_SECONDS);
        ensure!(patience <= LONGEST_ASK_SECONDS, "`ask_timeout_seconds` can be at most {LONGEST_ASK_SECONDS}");
        ensure!(self.max_budget_usd.is_none_or(|Dollars(budget)| budget > 0.0), "`max_budget_usd` must be above 0");
        let servers = Servers::new(self.inbox.unwrap_or(true), self.mcp_servers.take().unwrap_or_default());
        let flags = [
            self.model.take().map(|model| format!("--model={}", model.trim())),
            self.max_turns.map(|turns| format!("--max-turns={turns}")),
            self.max_budget_usd.map(|Dollars(budget)| format!("--max-budget-usd={budget}")),
        ];
        Ok(Claude {
            tools,
            servers: servers.map_err(anyhow::Error::msg)?,
            system_prompt: self
                .system_prompt_file
                .take()
                .map(|path| SystemPrompt::File(resolve(&path, folder)))
                .unwrap_or_default(),
            skips_permissions: false,
            asking: Asking {
                tools: self.ask.take().unwrap_or_default(),
                patience: Duration::from_secs(patience.into()),
            },
            memory: (self.memory == Some(Remembered::Thread)).then(|| Memory {
                folder: folder.join("memory").join(name.as_str()),
                idle: Duration::from_secs(or(self.memory_idle_seconds, DEFAULT_MEMORY_SECONDS).into()),
            }),
            flags: flags.into_iter().flatten().collect(),
        })
    }

    fn into_agent(mut self, name: &AgentName, folder: &Path) -> Result<Agent> {
        let (program, kind) = match self.command.take().as_deref() {
            Some(_) if let Some(key) = self.key_for_claude() => {
                bail!("Claude's settings do not go with `command`: remove `{key}`")
            }
            Some([]) => bail!("`command` is empty: list the program, then its arguments"),
            Some([program, arguments @ ..]) => (program.into(), Kind::Command(arguments.to_vec())),
            None => (
                self.claude.take().unwrap_or_else(|| "claude".into()),
                Kind::Claude(Box::new(self.take_claude(name, folder)?)),
            ),
        };
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            bail!("{name:?} in `env` is not a variable's name");
        }
        let prepare = Prepare::from_settings(self.prepare, self.prepare_env, self.prepare_timeout_seconds, folder)?;
        if prepare.is_some() && self.workspace.is_some() {
            bail!("`prepare` does not go with `workspace`: it fills a new folder for each run");
        }
        let workspace = self.workspace.map(|path| resolve(&path, folder));
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if matches!(&kind, Kind::Claude(claude) if !claude.tools.is_empty() || !claude.asking.tools.is_empty() || claude.servers.inbox.is_some())
            && workspace.as_deref().is_some_and(|workspace| real(folder).starts_with(real(workspace)))
        {
            bail!(
                "its `workspace` holds Hookwake's home, so its tools could read the tokens there: name a narrower one"
            );
        }
        let is_bare_name = program.components().count() == 1;
        Ok(Agent {
            program: if is_bare_name { program } else { resolve(&program, workspace.as_deref().unwrap_or(folder)) },
            kind,
            workspace,
            prepare,
            env: self.env,
            timeout: Duration::from_secs(or(self.timeout_seconds, DEFAULT_TIMEOUT_SECONDS).into()),
            concurrency: or(self.concurrency, DEFAULT_AGENT_CONCURRENCY),
            caps: Caps { daily_runs: self.daily_runs, daily_usd: self.daily_usd.map(|Dollars(cap)| cap) },
        })
    }
}

/// It goes to the gateway, so it is too short to confirm a guess at a secret in the file.
fn digest(source: &str) -> String {
    Sha256::digest(source).iter().take(3).map(|byte| format!("{byte:02x}")).collect()
}

fn or(number: Option<NonZeroU32>, default: u32) -> u32 {
    number.map_or(default, NonZeroU32::get)
}

pub(crate) fn resolve(path: &Path, folder: &Path) -> PathBuf {
    folder.join(files::expand_home(path))
}
