//! The store as a whole: sweeping what is finished, moving everything to another gateway, and taking
//! in the messages of an AMC install.
//!
//! Each request and each tick does a bounded part of the work, which is safe to repeat.

pub mod amc;
mod sweep;
pub mod transfer;

use axum::Router;
use axum::middleware::{from_extractor, map_response};
use hookwake_access::Admin;
use hookwake_core::{limits, with_top_level_message};

pub use sweep::tick;
use transfer::{blobs, export, import};

/// This fits the largest row even if JSON escapes each of its bytes as six.
const MAX_REQUEST_BYTES: usize = 16 * limits::MIB;

hookwake_core::routes!(
    export::outline,
    export::page,
    blobs::get,
    blobs::put,
    import::begin,
    import::rows,
    import::finish,
    amc::begin,
    amc::messages,
    amc::attachment
);

pub fn router() -> Router {
    routes().route_layer(from_extractor::<Admin>()).layer(map_response(with_top_level_message))
}
