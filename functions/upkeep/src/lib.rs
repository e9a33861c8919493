//! The store as a whole: sweeping what is finished, moving everything to another gateway, and taking
//! in the messages of an AMC install.
//!
//! Each request and each tick does a bounded part, which is safe to repeat.

pub mod amc;
mod sweep;
pub mod transfer;

use axum::Router;
use axum::middleware::{from_extractor, map_response};
use axum::routing::{get, post};
use hookwake_access::Admin;
use hookwake_core::{limits, with_top_level_message};

pub use sweep::tick;
use transfer::{blobs, export, import, repair};

/// JSON can spell one byte of the largest row with six.
const ROWS_BYTES: usize = 16 * limits::MIB;
/// SQL that is true while the store holds only a part of an export.
const IS_IMPORTING: &str = "EXISTS (SELECT 1 FROM imports WHERE finished_at IS NULL)";

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    export::outline,
    export::page,
    blobs::get,
    blobs::put,
    import::begin,
    import::rows,
    repair::finish,
    amc::begin,
    amc::messages,
    amc::attachment
))]
pub struct Api;

pub fn router() -> Router {
    Router::new()
        .route("/admin/export", get(export::outline))
        .route("/admin/export/rows", post(export::page))
        .route("/admin/blobs/{key}", get(blobs::get).put(blobs::put))
        .route("/admin/import", post(import::begin))
        .route("/admin/import/rows", post(import::rows))
        .route("/admin/import/finish", post(repair::finish))
        .route("/admin/import/amc", post(amc::begin))
        .route("/admin/import/amc/messages", post(amc::messages))
        .route("/admin/import/amc/attachments", post(amc::attachment))
        .route_layer(from_extractor::<Admin>())
        .layer(map_response(with_top_level_message))
}
