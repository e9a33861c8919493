//! All that follows when a run ends, however it does.

use crate::sql::Params;
use hookwake_core::sql::Statement;

use super::merge::followers;

/// SQL for the state in which a run ends, given `:end_state`.
pub const END_STATE: &str = "CASE WHEN cancelled_at THEN 'cancelled' ELSE :end_state END";

/// These go before the statement that ends the runs which `ending` selects, while that still holds. `params`
/// must have `:now`, `:end_state` and `:has_answer`. The last returns the ids of the runs that were merged into them.
pub fn statements(params: &Params, ending: &str) -> [Statement; 4] {
    let followers = followers(ending);
    [
        params.bind(&format!(
            "UPDATE runs SET state = 'ready', ready_at = :now
             WHERE state = 'waiting' AND key IN (
                 SELECT (
                     SELECT min(behind.key) FROM runs AS behind INDEXED BY runs_open
                     WHERE behind.agent = ending.agent AND behind.channel = ending.channel
                       AND behind.finished_at IS NULL AND behind.leader IS NULL AND behind.key > ending.key
                 )
                 FROM runs AS ending WHERE {ending} AND state IN ('ready', 'running')
             )"
        )),
        crate::outbox::release_callbacks(params, &format!("key IN (SELECT key FROM runs WHERE {ending} UNION ALL {followers})")),
        crate::outbox::owe_posts(params, ending),
        params.bind(&format!(
            "UPDATE runs SET finished_at = :now, state = (SELECT {END_STATE} FROM runs AS head WHERE head.key = runs.leader)
             WHERE key IN ({followers}) RETURNING id"
        )),
    ]
}
