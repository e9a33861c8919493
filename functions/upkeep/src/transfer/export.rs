//! Reading any table in the order of its primary key, in pages that are bounded in rows and bytes.

use axum::Json;
use hookwake_attachments::pieces;
use hookwake_core::extract::JsonBody;
use hookwake_core::sql::{Param, Rows, Statement};
use hookwake_core::{ApiError, Context, SCHEMA_VERSION, Timestamp, limits};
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
    if request.after.as_ref().is_some_and(|after| after.len() != table.key.len()) {
        return Err(ApiError::invalid_field("after", "it must be the next of an earlier page"));
    }
    let limit = request.limit.clamp(1, MOST_ROWS);
    let Rows(mut rows) = cx.store().read(select(table, request.after.as_deref(), limit)).await?;
    let seen = rows.iter_mut().filter_map(|row| row.remove(SEEN)?.as_u64()).max().unwrap_or(0);
    let is_last = rows.len() < limit && rows.len() as u64 == seen;
    let key_of = |row: &Row| table.key.iter().map(|column| row.get(*column).cloned().unwrap_or_default()).collect();
    let next = rows.last().filter(|_| !is_last).map(key_of);
    let blobs = rows.iter().filter_map(|row| blobs_of(table, row)).flatten().collect();
    let unopened = secrets::reseal(table, &mut rows, cx.vault(), &vault);
    Ok(Json(ExportedPage { page: Page::of(table, rows), blobs, unopened, next }))
}

fn select(Table { name, key, large }: &Table, after: Option<&[Value]>, limit: usize) -> Statement {
    let places = Vec::from_iter((1..=key.len()).map(|place| format!("?{place}"))).join(", ");
    let key = Vec::from_iter(key.iter().map(|column| format!("\"{column}\""))).join(", ");
    let is_next = if after.is_some() { format!("({key}) > ({places})") } else { "1".to_owned() };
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
    Statement { sql, params: after.into_iter().flatten().map(Param::of).collect() }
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
