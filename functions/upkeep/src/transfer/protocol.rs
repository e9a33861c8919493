//! The requests and responses of `hookwake export` and `hookwake import`.

use hookwake_core::{Secret, Timestamp};
use hookwake_store::transfer::Page;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = ExportOutline)]
pub struct Outline {
    /// The version of the store's format.
    pub schema: usize,
    /// In the order in which they are to be exported.
    pub tables: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PageRequest {
    pub table: String,
    /// The last page's `next`.
    pub after: Option<Vec<Value>>,
    /// At most 200. Large rows make a page shorter.
    pub limit: usize,
    /// Secrets leave the gateway sealed under this.
    #[schema(value_type = String)]
    pub transfer_key: Secret,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ExportedPage {
    pub page: Page,
    /// Those that its rows name.
    pub blobs: Vec<NamedBlob>,
    /// The names of the secrets that the gateway's own key does not open. They are as they were stored.
    pub unopened: Vec<String>,
    /// None at the table's end.
    pub next: Option<Vec<Value>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedBlob {
    pub key: String,
    #[schema(value_type = i64)]
    pub stored_at: Timestamp,
}

/// What a gateway must know of a file before it takes any of it.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ImportManifest)]
pub struct Manifest {
    /// From the file's header.
    pub id: String,
    pub schema: usize,
    /// In bytes.
    pub largest_blob: usize,
    /// The greatest key of a delivery.
    pub last_delivery: Option<i64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ImportStanding)]
pub struct Standing {
    /// How many of the file's rows the gateway has.
    pub rows_done: u64,
    pub is_finished: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImportedPage {
    pub id: String,
    /// How many rows come before it in the file.
    pub rows_before: u64,
    pub page: Page,
    #[schema(value_type = String)]
    pub transfer_key: Secret,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ImportEnding)]
pub struct Ending {
    pub id: String,
    /// How many the file has.
    pub rows: u64,
    #[schema(value_type = i64)]
    pub exported_at: Timestamp,
}
