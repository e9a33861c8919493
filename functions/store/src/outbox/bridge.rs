//! The lease by which one runner holds a connector's bridge, and the bridge's cursors.

use std::collections::BTreeMap;

use hookwake_core::ids::ConnectorId;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{Context, Timestamp};

use crate::{Batch, HasStore, params};

/// SQL that is true while `:holder` holds the bridge of `:connector`.
pub(crate) const IS_HOLDER: &str = "EXISTS (SELECT 1 FROM connector_states WHERE id = :connector AND holder = :holder)";

/// A runner's request to take a bridge or to keep it.
pub struct LeaseRequest<'a> {
    /// Names the runner's process.
    pub holder: &'a str,
    /// The runner's name, which people see.
    pub runner: &'a str,
    pub problem: Option<&'a str>,
    pub until: Timestamp,
    pub wants_cursors: bool,
}

pub struct Lease {
    /// The name of the runner that holds the bridge, if that is not the one that asked.
    pub other_runner: Option<String>,
    pub cursors: BTreeMap<String, String>,
}

/// Takes or renews the lease, unless another holder's is still running.
pub async fn hold(cx: &Context, id: &ConnectorId, request: LeaseRequest<'_>) -> Result<Lease, StoreError> {
    let LeaseRequest { holder, runner, problem, until, wants_cursors } = request;
    let params = params!(id = id, holder = holder, runner = runner, problem = problem, until = until, now = cx.now());
    let mut batch = cx.store().batch();
    batch.push(params.bind(
        "INSERT INTO connector_states (id, holder, runner, held_until, problem) VALUES (:id, :holder, :runner, :until, :problem)
         ON CONFLICT DO UPDATE SET holder = :holder, runner = :runner, held_until = :until, problem = :problem
         WHERE holder = :holder OR coalesce(held_until, 0) <= :now",
    ));
    let other = params.bind("SELECT runner FROM connector_states WHERE id = :id AND holder != :holder");
    let other = batch.query(other, Rows::value);
    let cursors = params.bind(if wants_cursors {
        "SELECT json_group_object(name, position) FROM bridge_cursors WHERE connector = :id"
    } else {
        "SELECT '{}' AS cursors"
    });
    let cursors = batch.query(cursors, |rows| {
        serde_json::from_str(&rows.value::<String>()?.unwrap_or_default()).map_err(StoreError::failed)
    });
    let mut results = batch.commit().await?;
    Ok(Lease { other_runner: results.take(other)?, cursors: results.take(cursors)? })
}

/// A bridge's note of how far it has read. It counts only while `holder` holds the bridge.
pub struct CursorMove {
    pub holder: String,
    pub name: String,
    /// `None` deletes the cursor.
    pub position: Option<String>,
}

impl CursorMove {
    /// Moves the cursor with no message. Returns whether its holder holds the bridge.
    pub async fn commit(&self, cx: &Context, connector: &ConnectorId) -> Result<bool, StoreError> {
        let mut batch = cx.store().batch();
        self.add_to(&mut batch, connector.as_str());
        let holds =
            params!(connector = connector, holder = self.holder).bind(&format!("SELECT 1 AS holds WHERE {IS_HOLDER}"));
        let holds = batch.query(holds, Rows::any);
        batch.commit().await?.take(holds)
    }

    pub(crate) fn add_to(&self, batch: &mut Batch<'_>, connector: &str) {
        let params = params!(connector = connector, holder = self.holder, name = self.name, position = self.position);
        batch.push(params.bind(&match self.position {
            Some(_) => {
                format!("INSERT OR REPLACE INTO bridge_cursors SELECT :connector, :name, :position WHERE {IS_HOLDER}")
            }
            None => format!("DELETE FROM bridge_cursors WHERE connector = :connector AND name = :name AND {IS_HOLDER}"),
        }));
    }
}
