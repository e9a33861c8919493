//! `hookwake.toml`: the only place that says what an agent is and may do.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use hookwake_core::ids::{AgentName, ConnectorId};
use hookwake_core::text;
use hookwake_runs::protocol::LeaseSeconds;
use serde::Deserialize;

use crate::agent::prepare::Prepare;
use crate::agent::{Agent, Claude, Kind, Server, Servers, SystemPrompt, Tool};
use crate::bridge::{Bridge, BridgeTable};
use crate::files;
use crate::home::Home;

pub(crate) const FILE: &str = "hookwake.toml";

const DEFAULT_TIMEOUT_SECONDS: u32 = 300;
const DEFAULT_AGENT_CONCURRENCY: u32 = 4;
const DEFAULT_RUNNER_CONCURRENCY: u32 = 8;
/// Under the 30 seconds after which hosted Spin and many proxies end a request.
const DEFAULT_POLL_SECONDS: u32 = 25;

pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) concurrency: u32,
    pub(crate) lease: LeaseSeconds,
    pub(crate) poll: Duration,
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
    #[serde(default)]
    env: BTreeMap<String, String>,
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
            let agent = table.into_agent(folder).with_context(|| format!("[agents.{name}]"))?;
            agents.insert(name, agent);
        }
        let bridge = |(id, table): (ConnectorId, BridgeTable)| {
            table.into_bridge(&id, folder).with_context(|| format!("[bridges.{id}]")).map(|bridge| (id, bridge))
        };
        let busiest = agents.values().map(|agent| agent.concurrency).fold(DEFAULT_RUNNER_CONCURRENCY, u32::max);
        Ok(Self {
            name: runner.name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned()),
            concurrency: or(runner.concurrency, busiest),
            lease: runner.lease_seconds,
            poll: Duration::from_secs(or(runner.poll_seconds, DEFAULT_POLL_SECONDS).into()),
            agents,
            bridges: bridges.into_iter().map(bridge).collect::<Result<_>>()?,
        })
    }
}

impl AgentTable {
    fn into_agent(self, folder: &Path) -> Result<Agent> {
        let is_claude = self.claude.is_some()
            || self.tools.is_some()
            || self.system_prompt_file.is_some()
            || self.inbox.is_some()
            || self.mcp_servers.is_some();
        let (program, kind) = match self.command.as_deref() {
            Some(_) if is_claude => {
                bail!("`claude`, `tools`, `inbox`, `mcp_servers` and `system_prompt_file` do not go with `command`")
            }
            Some([]) => bail!("`command` is empty: list the program, then its arguments"),
            Some([program, arguments @ ..]) => (program.into(), Kind::Command(arguments.to_vec())),
            None => {
                let file = self.system_prompt_file.map(|path| SystemPrompt::File(resolve(&path, folder)));
                let (tools, system_prompt) = (self.tools.unwrap_or_default(), file.unwrap_or_default());
                let servers = Servers::new(self.inbox.unwrap_or(true), self.mcp_servers.unwrap_or_default());
                let servers = servers.map_err(anyhow::Error::msg)?;
                let claude = Claude { tools, servers, system_prompt, skips_permissions: false };
                (self.claude.unwrap_or_else(|| "claude".into()), Kind::Claude(claude))
            }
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
        if matches!(&kind, Kind::Claude(claude) if !claude.tools.is_empty() || claude.servers.inbox.is_some())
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
        })
    }
}

fn or(number: Option<NonZeroU32>, default: u32) -> u32 {
    number.map_or(default, NonZeroU32::get)
}

pub(crate) fn resolve(path: &Path, folder: &Path) -> PathBuf {
    folder.join(files::expand_home(path))
}
