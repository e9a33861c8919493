//! Files that messages carry: upload, fetch and expiry.
//!
//! A run reaches only those that were uploaded or sent in its own channel.

mod copy;
mod fetch;
pub mod pieces;
mod sweep;
mod upload;

use axum::Router;
use axum::routing::{get, post};
use hookwake_access::Reach;
use hookwake_core::extract::Origin;
use hookwake_core::ids::{AttachmentId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_core::{ApiError, Context, Timestamp, limits};
use hookwake_store::HasStore;
use hookwake_store::sql::flag_column;
use hookwake_store::{Settings, params};
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

pub use copy::{drop_from, keep};
pub use fetch::serve;
pub use sweep::tick;
pub use upload::{Naming, receive};

pub const LARGEST: usize = 25 * limits::MIB;
pub const MOST_A_MESSAGE: usize = 10;
const PREFIX: &str = "/attachments/";

#[derive(OpenApi)]
#[openapi(paths(upload::upload, fetch::fetch))]
pub struct Api;

pub fn router() -> Router {
    Router::new().route("/attachments", post(upload::upload)).route("/attachments/{id}", get(fetch::fetch))
}

/// Also the form in which a message's row keeps it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct File {
    pub id: AttachmentId,
    mime: String,
    size_bytes: usize,
}

/// As an envelope has it.
#[derive(Serialize, ToSchema)]
pub struct Attachment {
    #[serde(flatten)]
    file: File,
    url: String,
}

impl File {
    pub fn at(self, Origin(origin): &Origin) -> Attachment {
        Attachment { url: format!("{origin}{PREFIX}{}", self.id), file: self }
    }
}

#[derive(Deserialize)]
struct Record {
    #[serde(flatten)]
    file: File,
    name: Option<String>,
    created_at: Timestamp,
    /// Such a one never expires.
    #[serde(deserialize_with = "flag_column")]
    is_from_amc: bool,
}

/// The attachment that a URL of ours names, with or without its host. Nothing is ever fetched from it.
pub fn id_in(url: &str) -> Option<AttachmentId> {
    let (before, id) = url.trim().rsplit_once(PREFIX)?;
    let is_ours = before.is_empty() || before.starts_with("http://") || before.starts_with("https://");
    id.parse().ok().filter(|_| is_ours)
}

/// Each of `ids`, in order, or 404 for the first that is gone or out of reach.
pub async fn files(cx: &Context, reach: &Reach, ids: &[AttachmentId]) -> Result<Vec<File>, ApiError> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let records = find(cx, reach, ids).await?;
    let file = |id: &AttachmentId| records.iter().map(|record| &record.file).find(|file| file.id == *id).cloned();
    ids.iter().map(|id| file(id).ok_or_else(|| not_found(id))).collect()
}

/// For the batch that stores `message`: lets its channel reach its attachments.
pub fn share(message: &MessageId) -> Statement {
    params!(message = message).bind(
        "INSERT OR IGNORE INTO attachment_channels
         SELECT file.value ->> 'id', channel FROM messages, json_each(attachments) AS file WHERE messages.id = :message",
    )
}

/// An expired one is gone at once, whenever the sweep comes.
async fn find(cx: &Context, reach: &Reach, ids: &[AttachmentId]) -> Result<Vec<Record>, StoreError> {
    let records = params!(ids = ids, channel = reach.channel()).bind(
        "SELECT * FROM attachments WHERE id IN (SELECT value FROM json_each(:ids)) AND (
             :channel IS NULL OR EXISTS (SELECT 1 FROM attachment_channels WHERE attachment = id AND channel = :channel)
         )",
    );
    let [records, settings] = cx.store().read_together([records, Settings::query()]).await?;
    let expired = cx.now() - Settings::of(settings)?.attachment_retention();
    Ok(records
        .all::<Record>()?
        .into_iter()
        .filter(|record| record.is_from_amc || record.created_at > expired)
        .collect())
}

/// The contract has no code of its own for this.
fn not_found(id: &AttachmentId) -> ApiError {
    ApiError::not_found("MESSAGE_NOT_FOUND", format!("there is no attachment {id}, or it has expired"))
}
