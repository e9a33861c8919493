//! Which connectors, automations and waiting runs name each agent.

use hookwake_core::Context;
use hookwake_core::ids::AgentName;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use serde::Deserialize;

use crate::{HasStore, params};

/// How many connectors, automations and agents are read, and how many runs of one agent are counted.
const MAX_ROWS: usize = 1000;

/// Only an `amc` connector has an agent without naming one.
const CONNECTORS: &str = "
    SELECT id, coalesce(substr(config ->> '$.bot', length('bot://') + 1), :default_agent) AS agent
    FROM connectors WHERE config ->> '$.bot' IS NOT NULL OR adapter = 'amc' ORDER BY id LIMIT :max";

const AUTOMATIONS: &str = "SELECT id, agent FROM automations WHERE enabled ORDER BY id LIMIT :max";

/// One index seek finds each agent, however long the backlog is.
const BACKLOGS: &str = "
    WITH RECURSIVE busy (name) AS (
        SELECT min(agent) FROM runs INDEXED BY runs_open WHERE finished_at IS NULL
        UNION ALL
        SELECT (SELECT min(agent) FROM runs INDEXED BY runs_open WHERE finished_at IS NULL AND agent > name)
        FROM busy WHERE name IS NOT NULL LIMIT :max
    )
    SELECT name AS agent, (
        SELECT count(*) FROM (
            SELECT 1 FROM runs INDEXED BY runs_open
            WHERE finished_at IS NULL AND agent = name AND state != 'running' LIMIT :max
        )
    ) AS runs
    FROM busy WHERE name IS NOT NULL";

pub struct AgentUses {
    pub connectors: Vec<Mention>,
    /// Only enabled automations are listed.
    pub automations: Vec<Mention>,
    pub backlogs: Vec<AgentBacklog>,
}

/// A connector or an automation, and the agent that it names.
#[derive(Deserialize)]
pub struct Mention {
    pub id: String,
    pub agent: String,
}

/// An agent with open runs, and how many of those are not running.
#[derive(Deserialize)]
pub struct AgentBacklog {
    pub agent: String,
    pub runs: u32,
}

impl AgentUses {
    pub async fn read(cx: &Context) -> Result<Self, StoreError> {
        let params = params!(max = MAX_ROWS, default_agent = AgentName::default_agent());
        let mut batch = cx.store().batch();
        let connectors = batch.query(params.bind(CONNECTORS), Rows::all);
        let automations = batch.query(params.bind(AUTOMATIONS), Rows::all);
        let backlogs = batch.query(params.bind(BACKLOGS), Rows::all);
        let mut results = batch.read().await?;
        Ok(Self {
            connectors: results.take(connectors)?,
            automations: results.take(automations)?,
            backlogs: results.take(backlogs)?,
        })
    }

    /// Whether any of the lists may be incomplete.
    pub fn is_truncated(&self) -> bool {
        self.connectors.len().max(self.automations.len()).max(self.backlogs.len()) >= MAX_ROWS
    }
}
