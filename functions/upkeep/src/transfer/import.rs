//! Taking in a file's rows, in order. The store counts them, so an import that is cut short goes on
//! where it stopped, and a page that comes twice is written once.

use axum::Json;
use hookwake_core::extract::JsonBody;
use hookwake_core::sql::{Param, Rows, Statement};
use hookwake_core::{ApiError, Context};
use hookwake_store::HasStore;
use hookwake_store::sql::flag_column;
use hookwake_store::{SCHEMA_VERSION, params};
use serde::Deserialize;
use serde_json::json;

use super::page::Row;
use super::protocol::{ImportedPage, Manifest, Standing};
use super::{Page, repair, secrets};
use crate::ROWS_BYTES;

pub(super) const STANDING: &str =
    "SELECT rows_done, finished_at IS NOT NULL AS is_finished FROM imports WHERE id = :id";
/// SQL that is true while the import `:id` has exactly `:done` rows and is not finished.
pub(super) const IS_AT: &str =
    "EXISTS (SELECT 1 FROM imports WHERE imports.id = :id AND rows_done = :done AND finished_at IS NULL)";
/// Deliveries that the gateway owes meanwhile get their keys after this one's. Having no message, it goes at the end.
const RESERVE_DELIVERY_KEYS: &str = "
    INSERT OR IGNORE INTO deliveries (key, id, kind, message, endpoint, state)
    SELECT :last_delivery + 1, 'dlv_00000000000000000000000000_import', 'callback', 'msg_00000000000000000000000000',
           'an import that is under way', 'delivered'
    WHERE :last_delivery IS NOT NULL";

/// Begin an import, or learn how far it has come
///
/// For `hookwake import`, as are the other routes under `/admin/import`. 409 `NOT_EMPTY` if the gateway
/// has messages that are not this file's.
#[utoipa::path(post, path = "/admin/import", operation_id = "begin_import", request_body = Manifest,
    responses((status = 200, body = Standing)))]
pub(crate) async fn begin(cx: Context, JsonBody(file): JsonBody<Manifest>) -> Result<Json<Standing>, ApiError> {
    cx.vault().check_key()?;
    if file.schema > SCHEMA_VERSION {
        let known = format!("this gateway knows only up to {SCHEMA_VERSION}: upgrade it");
        return Err(ApiError::conflict(
            "EXPORT_TOO_NEW",
            format!("the file's store has format {}, and {known}", file.schema),
        ));
    }
    if file.largest_blob > cx.host().largest_body {
        let (size, largest) = (file.largest_blob, cx.host().largest_body);
        return Err(ApiError::too_large(format!(
            "the file has a body of {size} bytes, and this host holds at most {largest}"
        )));
    }
    let params = params!(id = file.id, last_delivery = file.last_delivery);
    let is_empty = "NOT EXISTS (SELECT 1 FROM messages)";
    let batch = [
        format!("DELETE FROM imports WHERE id != :id AND {is_empty}"),
        format!("DELETE FROM deliveries WHERE {is_empty}"),
        format!("INSERT OR IGNORE INTO imports (id) SELECT :id WHERE {is_empty}"),
        format!("{RESERVE_DELIVERY_KEYS} AND {is_empty} AND EXISTS (SELECT 1 FROM ({STANDING}) WHERE NOT is_finished)"),
        STANDING.to_owned(),
    ];
    let [found] = cx.store().write(batch.map(|sql| params.bind(&sql)).into()).await?;
    let not_empty = || ApiError::conflict("NOT_EMPTY", "this gateway has messages of its own: import into a new one");
    standing(found)?.map(Json).ok_or_else(not_empty)
}

/// Import some rows of a table
///
/// They replace those with the same keys. Open runs and deliveries wait for the import's end.
#[utoipa::path(post, path = "/admin/import/rows", operation_id = "import_rows", request_body = ImportedPage,
    responses((status = 200, body = Standing)))]
pub(crate) async fn rows(
    cx: Context,
    JsonBody(given): JsonBody<ImportedPage, ROWS_BYTES>,
) -> Result<Json<Standing>, ApiError> {
    let ImportedPage { id, rows_before, page, transfer_key } = given;
    let (table, vault) = (page.check()?, secrets::transfer_vault(&transfer_key)?);
    if page.rows.len() > page.rows_a_request() {
        return Err(ApiError::invalid_field("rows", format!("a request takes {} of these", page.rows_a_request())));
    }
    let (rows_after, rows_an_insert) = (rows_before.saturating_add(page.rows.len() as u64), page.rows_an_insert());
    let mut rows = page.into_rows();
    secrets::reseal(table, &mut rows, &vault, cx.vault());
    rows.iter_mut().for_each(|row| repair::hold_back(table, row));

    let params = params!(id = id, done = rows_before, after = rows_after);
    let mut batch = Vec::new();
    if table.name == "messages" {
        let params = params.clone().and(params!(keys = Vec::from_iter(rows.iter().map(keys_of))));
        batch.extend(free_keys().map(|sql| params.bind(&sql)));
    }
    let (page, guard) = (Page::of(table, rows), params.bind(IS_AT));
    batch.extend(page.rows.chunks(rows_an_insert).map(|rows| insert(&page, rows, &guard)));
    batch.push(params.bind(&format!("UPDATE imports SET rows_done = :after WHERE id = :id AND {IS_AT}")));
    batch.push(params.bind(STANDING));
    let [found] = cx.store().reconfigure(batch).await?;
    standing(found)?.filter(|standing| standing.rows_done >= rows_after).map(Json).ok_or_else(out_of_step)
}

pub(super) fn standing(rows: Rows) -> Result<Option<Standing>, ApiError> {
    #[derive(Deserialize)]
    struct Stored {
        rows_done: u64,
        #[serde(deserialize_with = "flag_column")]
        is_finished: bool,
    }
    Ok(rows.first()?.map(|Stored { rows_done, is_finished }| Standing { rows_done, is_finished }))
}

pub(super) fn out_of_step() -> ApiError {
    ApiError::conflict("IMPORT_OUT_OF_STEP", "the gateway is not at that point of that import: run it again")
}

/// Every value is a parameter of its own: JSON would swell a long text past D1's limit.
fn insert(page: &Page, rows: &[Vec<serde_json::Value>], guard: &Statement) -> Statement {
    let mut params = guard.params.clone();
    let mut place = |value| {
        params.push(Param::of(value));
        format!("?{}", params.len())
    };
    let tuples = rows.iter().map(|row| format!("({})", Vec::from_iter(row.iter().map(&mut place)).join(", ")));
    let sql = format!(
        "INSERT OR REPLACE INTO {} (\"{}\") SELECT * FROM (VALUES {}) WHERE {}",
        page.table,
        page.columns.join("\", \""),
        Vec::from_iter(tuples).join(", "),
        guard.sql
    );
    Statement { sql, params }
}

fn keys_of(message: &Row) -> serde_json::Value {
    json!(["connector", "dedupe_key", "send_key"].map(|column| message.get(column)))
}

/// A key can pass to a newer message during an export, and then both have it. The older must lose only the key.
fn free_keys() -> [String; 2] {
    let holders = "SELECT seq FROM json_each(:keys) AS given CROSS JOIN messages WHERE";
    [
        ("dedupe_key", "connector = given.value ->> 0 AND dedupe_key = given.value ->> 1"),
        ("send_key", "send_key = given.value ->> 2"),
    ]
    .map(|(key, is_same)| format!("UPDATE messages SET {key} = NULL WHERE seq IN ({holders} {is_same}) AND {IS_AT}"))
}
