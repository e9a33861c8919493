//! Reading any table in the order of its primary key, in pages that are bounded in rows and bytes.
//!
//! A table's export ends at the key that was its last when the first page was read, so it never chases new rows.

use axum::Json;
use hookwake_core::extract::JsonBody;
use hookwake_core::sql::{Param, Rows, Statement};
use hookwake_core::{ApiError, Context, Timestamp, limits};
use hookwake_store::HasStore;
use hookwake_store::SCHEMA_VERSION;
use hookwake_store::attachments::pieces;
use serde_json::Value;

use super::page::{Row, text_in};
use super::protocol::{ExportedPage, NamedBlob, Outline, PageRequest};
use super::tables::{self, EXPORTED, Table, bytes_in};
use super::{Page, secrets};
use crate::IS_IMPORTING;

const MOST_ROWS: usize = 200;
/// What a free Worker has the CPU time for. A larger row is a page of its own.
const MOST_BYTES: usize = 128 * limits::KIB;
const SMALL_COLUMNS_BYTES: usize = 200;
/// A column that the query adds: how many rows it looked at.
const SEEN: &str = "page_seen";

/// Begin an export
///
/// For `hookwake export`, as are the other routes under `/admin/export`.
#[utoipa::path(get, path = "/admin/export", operation_id = "outline_export", responses((status = 200, body = Outline)))]
pub(crate) async fn outline(cx: Context) -> Result<Json<Outline>, ApiError> {
    if !cx.store().read(format!("SELECT 1 AS found WHERE {IS_IMPORTING}").as_str()).await?.is_empty() {
        return Err(ApiError::conflict(
            "IMPORT_UNFINISHED",
            "an import into this gateway is not finished: run it again",
        ));
    }
    Ok(Json(Outline { schema: SCHEMA_VERSION, tables: EXPORTED.iter().map(|table| table.name.to_owned()).collect() }))
}

/// Export some rows of a table
#[utoipa::path(post, path = "/admin/export/rows", operation_id = "export_rows", request_body = PageRequest,
    responses((status = 200, body = ExportedPage)))]
pub(crate) async fn page(
    cx: Context,
    JsonBody(request): JsonBody<PageRequest>,
) -> Result<Json<ExportedPage>, ApiError> {
    let (table, vault) = (tables::named(&request.table)?, secrets::transfer_vault(&request.transfer_key)?);
    let limit = request.limit.clamp(1, MOST_ROWS);
    let key_of =
        |row: &Row| Vec::from_iter(table.key.iter().map(|column| row.get(*column).cloned().unwrap_or_default()));
    // A cursor is the key of the last row that was read, followed by the key at which to end.
    let (Rows(mut rows), end) = match request.after {
        None => {
            let [rows, Rows(last)] = cx.store().read_together([select(table, None, limit), last_key(table)]).await?;
            (rows, last.first().map(key_of).unwrap_or_default())
        }
        Some(mut cursor) if cursor.len() == 2 * table.key.len() => {
            (cx.store().read(select(table, Some(&cursor), limit)).await?, cursor.split_off(table.key.len()))
        }
        Some(_) => return Err(ApiError::invalid_field("after", "it must be the next of an earlier page")),
    };
    let seen = rows.iter_mut().filter_map(|row| row.remove(SEEN)?.as_u64()).max().unwrap_or(0);
    let is_last = rows.len() < limit && rows.len() as u64 == seen;
    let next = rows.last().filter(|_| !is_last).map(|row| [key_of(row), end].concat());
    let blobs = rows.iter().filter_map(|row| blobs_of(table, row)).flatten().collect();
    let unopened = secrets::reseal(table, &mut rows, cx.vault(), &vault);
    Ok(Json(ExportedPage { page: Page::of(table, rows), blobs, unopened, next }))
}

fn last_key(Table { name, key, .. }: &Table) -> Statement {
    let columns = |suffix| Vec::from_iter(key.iter().map(|column| format!("\"{column}\"{suffix}"))).join(", ");
    format!("SELECT {} FROM {name} ORDER BY {} LIMIT 1", columns(""), columns(" DESC")).as_str().into()
}

fn select(Table { name, key, large }: &Table, cursor: Option<&[Value]>, limit: usize) -> Statement {
    let places =
        |skipped: usize| Vec::from_iter((1..=key.len()).map(|place| format!("?{}", skipped + place))).join(", ");
    let (after, end) = (places(0), places(key.len()));
    let key = Vec::from_iter(key.iter().map(|column| format!("\"{column}\""))).join(", ");
    let is_next = if cursor.is_some() { format!("({key}) > ({after}) AND ({key}) <= ({end})") } else { "1".to_owned() };
    let sql = format!(
        "SELECT {name}.*, {SEEN} FROM (
             SELECT {key}, page_bytes, sum(page_bytes) OVER (ORDER BY {key}) AS page_total, count(*) OVER () AS {SEEN}
             FROM (
                 SELECT {key}, {SMALL_COLUMNS_BYTES} + {} AS page_bytes FROM {name}
                 WHERE {is_next} ORDER BY {key} LIMIT {limit}
             )
         ) CROSS JOIN {name} USING ({key})
         WHERE page_total <= max({MOST_BYTES}, page_bytes) ORDER BY page_total",
        bytes_in(large)
    );
    Statement { sql, params: cursor.into_iter().flatten().map(Param::of).collect() }
}

fn blobs_of(table: &Table, row: &Row) -> Option<Vec<NamedBlob>> {
    let (id, number) = (text_in(row, "id")?, |column| row.get(column)?.as_i64());
    let (keys, stored_at) = match table.name {
        "messages" if text_in(row, "body_storage")? == "blob" => (vec![id.to_owned()], number("received_at")?),
        "attachments" => {
            (pieces::keys(&id.parse().ok()?, number("size_bytes")?.try_into().ok()?), number("created_at")?)
        }
        _ => return None,
    };
    Some(keys.into_iter().map(|key| NamedBlob { key, stored_at: Timestamp::from_millis(stored_at) }).collect())
}
