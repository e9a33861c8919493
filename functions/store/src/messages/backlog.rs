//! The messages of a Missy connector that has no bot. They wait until a client pops them.

use std::time::Duration;

use hookwake_core::event::Fields;
use hookwake_core::ids::{ConnectorId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{Context, Secret};
use serde::Deserialize;

use crate::sql::json_column;
use crate::{Batch, HasStore, params};

pub(super) const WAITING: &str = "SELECT count(*) FROM backlog WHERE connector = :connector AND pop_id IS NULL";
/// A popped row stays this long, so that a repeated batch finds the same message and pops no second one.
const POP_KEPT: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
pub struct BacklogMessage {
    pub id: MessageId,
    pub text: String,
    pub sender: String,
    #[serde(deserialize_with = "json_column")]
    pub headers: Fields,
}

pub(super) fn join(batch: &mut Batch<'_>, message: &MessageId) {
    let join = "INSERT OR IGNORE INTO backlog (connector, seq) SELECT connector, seq FROM messages WHERE id = :id";
    batch.push(params!(id = message).bind(join));
}

/// Takes the oldest message off the backlog. The message itself stays in the store.
pub async fn pop(cx: &Context, connector: &ConnectorId) -> Result<Option<BacklogMessage>, StoreError> {
    let now = cx.now();
    let params = params!(connector = connector, pop = Secret::generate(""), now = now, forgotten = now - POP_KEPT);
    let mut batch = cx.store().batch();
    batch.push(params.bind("DELETE FROM backlog WHERE connector = :connector AND popped_at < :forgotten"));
    batch.push(params.bind(
        "UPDATE backlog SET pop_id = :pop, popped_at = :now
         WHERE connector = :connector
           AND seq = (SELECT seq FROM backlog WHERE connector = :connector AND pop_id IS NULL ORDER BY seq LIMIT 1)
           AND NOT EXISTS (SELECT 1 FROM backlog WHERE connector = :connector AND pop_id = :pop)",
    ));
    let select = "SELECT id, text, sender, headers FROM backlog JOIN messages USING (seq)
                  WHERE backlog.connector = :connector AND pop_id = :pop";
    let popped = batch.query(params.bind(select), Rows::first);
    batch.commit().await?.take(popped)
}
