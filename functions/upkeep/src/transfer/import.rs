//! The routes that `hookwake import` writes an export's rows through.

use std::time::Duration;

use axum::Json;
use hookwake_core::extract::JsonBody;
use hookwake_core::{ApiError, Context};
use hookwake_store::SCHEMA_VERSION;
use hookwake_store::transfer::import::{self, Progress};

use super::protocol::{Ending, ImportedPage, Manifest, Standing};
use super::secrets;
use crate::MAX_REQUEST_BYTES;

/// The messages of an older export count their age from the import. Otherwise a restored backup could be swept at once.
const FRESH_FOR: Duration = Duration::from_hours(24);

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
    if file.largest_blob > cx.host().max_body_bytes {
        let (size, largest) = (file.largest_blob, cx.host().max_body_bytes);
        return Err(ApiError::too_large(format!(
            "the file has a body of {size} bytes, and this host holds at most {largest}"
        )));
    }
    let progress = import::begin(&cx, &file.id, file.last_delivery).await?;
    let not_empty = || ApiError::conflict("NOT_EMPTY", "this gateway has messages of its own: import into a new one");
    progress.map(respond).ok_or_else(not_empty)
}

/// Import some rows of a table
///
/// They replace those with the same keys. Open runs and deliveries wait for the import's end.
#[utoipa::path(post, path = "/admin/import/rows", operation_id = "import_rows", request_body = ImportedPage,
    responses((status = 200, body = Standing)))]
pub(crate) async fn rows(
    cx: Context,
    JsonBody(given): JsonBody<ImportedPage, MAX_REQUEST_BYTES>,
) -> Result<Json<Standing>, ApiError> {
    let ImportedPage { id, rows_before, page, transfer_key } = given;
    let (table, vault) = (page.check()?, secrets::transfer_vault(&transfer_key)?);
    let max_rows = page.max_rows_per_request();
    if page.rows.len() > max_rows {
        return Err(ApiError::invalid_field("rows", format!("a request takes {max_rows} of these")));
    }
    let rows_after = rows_before.saturating_add(page.rows.len() as u64);
    let mut rows = page.into_rows();
    secrets::reseal(table, &mut rows, &vault, cx.vault());
    let progress = import::insert_rows(&cx, &id, rows_before, table, rows).await?;
    progress.filter(|progress| progress.rows_done >= rows_after).map(respond).ok_or_else(out_of_step)
}

/// End an import
///
/// Open runs and deliveries go on from here.
#[utoipa::path(post, path = "/admin/import/finish", operation_id = "finish_import", request_body = Ending,
    responses((status = 200, body = Standing)))]
pub(crate) async fn finish(cx: Context, JsonBody(ending): JsonBody<Ending>) -> Result<Json<Standing>, ApiError> {
    let is_stale = ending.exported_at + FRESH_FOR < cx.now();
    let progress = import::finish(&cx, &ending.id, ending.rows, is_stale).await?;
    let progress = progress.filter(|progress| progress.is_finished).ok_or_else(out_of_step)?;
    tracing::info!(rows = progress.rows_done, "import finished");
    Ok(respond(progress))
}

fn respond(Progress { rows_done, is_finished }: Progress) -> Json<Standing> {
    Json(Standing { rows_done, is_finished })
}

fn out_of_step() -> ApiError {
    ApiError::conflict("IMPORT_OUT_OF_STEP", "the gateway is not at that point of that import: run it again")
}
