//! Unfinished work in an import: out of every claim's reach while rows arrive, and set right at the end.
//!
//! Its runners and attempts belonged to another gateway, and the tables were read at different times.
//! A run's own row decides: if that is open, whatever its end had already caused elsewhere is undone.

use std::time::Duration;

use axum::Json;
use hookwake_core::extract::JsonBody;
use hookwake_core::ports::Topic;
use hookwake_core::{ApiError, Context};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde_json::{Value, json};

use super::import::{IS_AT, STANDING, out_of_step, standing};
use super::page::{Row, text_in};
use super::protocol::{Ending, Standing};
use super::tables::Table;

/// The messages of an older file count their age from its import, or a restored backup could be swept at once.
const FRESH_FOR: Duration = Duration::from_hours(24);

const OPEN_RUNS: &str = "SELECT id, posts FROM runs INDEXED BY runs_open WHERE finished_at IS NULL";

/// The oldest open run of each agent and channel.
const HEADS: &str = "
    SELECT min(key) FROM runs INDEXED BY runs_open WHERE finished_at IS NULL AND leader IS NULL GROUP BY agent, channel";

pub(super) fn hold_back(table: &Table, row: &mut Row) {
    let changes = match (table.name, text_in(row, "state")) {
        ("runs", Some("running")) => {
            json!({ "state": "waiting", "claim_id": null, "can_resume": 0, "awaited_until": null })
        }
        // Only a run that was running keeps a lease, to be known by.
        ("runs", Some("ready" | "waiting")) => {
            json!({ "state": "waiting", "claim_id": null, "can_resume": 0, "lease_until": null })
        }
        ("deliveries", Some("pending")) => json!({ "due_at": null, "resume_at": row.get("due_at") }),
        ("deliveries", Some("parked" | "offered" | "sending")) => {
            json!({ "state": "pending", "due_at": null, "resume_at": 0 })
        }
        // A platform that was told a URL still calls the gateway that the file came from.
        ("connector_states", _) => {
            json!({ "holder": null, "runner": null, "held_until": null, "problem": null, "registered_digest": "" })
        }
        _ => return,
    };
    if let Value::Object(mut changes) = changes {
        // A page has room for one more column. Those that an older file's runs lack are right by default.
        changes.retain(|column, _| table.name != "runs" || row.contains_key(column));
        row.extend(changes);
    }
}

/// End an import
///
/// Open runs and deliveries go on from here.
#[utoipa::path(post, path = "/admin/import/finish", operation_id = "finish_import", request_body = Ending,
    responses((status = 200, body = Standing)))]
pub(crate) async fn finish(cx: Context, JsonBody(ending): JsonBody<Ending>) -> Result<Json<Standing>, ApiError> {
    let now = cx.now();
    let params =
        params!(id = ending.id, done = ending.rows, now = now, is_stale = ending.exported_at + FRESH_FOR < now);
    let lacks_message = |is_its: &str| format!("NOT EXISTS (SELECT 1 FROM messages WHERE {is_its})");
    let repairs = [
        format!("DELETE FROM runs WHERE {}", lacks_message("seq = runs.key / 64")),
        format!("DELETE FROM backlog WHERE {}", lacks_message("messages.seq = backlog.seq")),
        format!("DELETE FROM deliveries WHERE {}", lacks_message("messages.id = deliveries.message")),
        // A burst's first run was read before the others, which may have been merged into it or have ended since.
        "UPDATE runs SET state = 'waiting', finished_at = NULL, leader = CASE WHEN runs.key <= head.up_to THEN head.key END
         FROM (SELECT key, merged_up_to AS up_to FROM runs INDEXED BY runs_open WHERE finished_at IS NULL) AS head
         WHERE runs.leader = head.key AND runs.state != 'cancelled'"
            .to_owned(),
        // A run that ended between the two tables' export is open again, and owes these anew when it ends.
        format!(
            "DELETE FROM deliveries WHERE state != 'delivered' AND id IN (
                 SELECT 'dlv_' || substr(run.id, 5) || '-' || (value ->> '$.target.says')
                 FROM ({OPEN_RUNS}) AS run, json_each(run.posts)
             )"
        ),
        format!(
            "UPDATE deliveries SET state = 'held', resume_at = NULL, scheduled_at = NULL, failures = 0
             WHERE state IN ('pending', 'dead') AND due_at IS NULL AND id IN (SELECT 'dlv_' || substr(id, 5) FROM ({OPEN_RUNS}))"
        ),
        "DELETE FROM approvals WHERE NOT EXISTS (SELECT 1 FROM runs WHERE key = approvals.run)".to_owned(),
        "DELETE FROM delivery_attempts WHERE NOT EXISTS (SELECT 1 FROM deliveries WHERE key = delivery)".to_owned(),
        format!("UPDATE runs SET state = 'waiting' WHERE state = 'ready' AND key NOT IN ({HEADS})"),
        // One that must not start again is left to end as it does when its lease runs out.
        format!(
            "UPDATE runs SET ready_at = coalesce(ready_at, :now), lease_until = :now, state = CASE
                 WHEN lease_until IS NOT NULL AND (has_acted OR cancelled_at IS NOT NULL) THEN 'running' ELSE 'ready' END
             WHERE key IN ({HEADS}) AND state = 'waiting'"
        ),
        "UPDATE deliveries SET due_at = coalesce(resume_at, 0), resume_at = NULL WHERE state = 'pending' AND due_at IS NULL"
            .to_owned(),
        "INSERT OR REPLACE INTO age_floor SELECT 1, :now WHERE :is_stale".to_owned(),
        "DELETE FROM sweeps WHERE 1".to_owned(),
        // This store's marks know nothing of the messages that came, so those are as old as their times say.
        "DELETE FROM age_marks WHERE 1".to_owned(),
        "INSERT INTO age_marks SELECT 0, :now, coalesce((SELECT max(seq) FROM messages), 0), 0 WHERE 1".to_owned(),
        "UPDATE imports SET finished_at = :now WHERE id = :id".to_owned(),
    ];
    let repairs = repairs.iter().map(|sql| params.bind(&format!("{sql} AND {IS_AT}")));
    let [found] = cx.store().write(repairs.chain([params.bind(STANDING)]).collect()).await?;
    let standing = standing(found)?.filter(|standing| standing.is_finished).ok_or_else(out_of_step)?;
    tracing::info!(rows = standing.rows_done, "import finished");
    cx.bell().ring(&Topic::Work);
    cx.bell().tick_at(now);
    Ok(Json(standing))
}
