//! The body of a send, and the checks on it that need no store.

use hookwake_attachments::MAX_FILES_PER_MESSAGE;
use hookwake_core::ids::{AttachmentId, MessageId};
use hookwake_core::{ApiError, limits};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_TEXT_BYTES: usize = 256 * limits::KIB;
/// The limit on a request that holds a send. JSON can spell one byte of a text with six.
pub const SEND_BYTES: usize = 7 * MAX_TEXT_BYTES;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Draft {
    #[schema(min_length = 1)]
    pub(super) channel_id: String,
    /// It may be empty if there are attachments.
    pub(super) text: String,
    /// A message in the same channel.
    pub(super) reply_to: Option<MessageId>,
    #[schema(max_items = 10)]
    attachments: Option<Vec<Attached>>,
}

/// Exactly one of `url` and `path`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Attached {
    /// An attachment that the gateway has: its `url`, from an upload or a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A local file. Only `hookwake mcp` takes this, and uploads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The type of the file at `path`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime: Option<String>,
}

impl Draft {
    /// Checks the draft, and returns the attachments that it names.
    pub(super) fn check(&self) -> Result<Vec<AttachmentId>, ApiError> {
        let attachments = self.attachments.as_deref().unwrap_or_default();
        if self.channel_id.is_empty() {
            return Err(ApiError::invalid_field("channel_id", "it is empty"));
        }
        if self.text.is_empty() && attachments.is_empty() {
            return Err(ApiError::invalid_field("text", "it is empty, and there is no attachment"));
        }
        if self.text.len() > MAX_TEXT_BYTES {
            return Err(ApiError::too_large(format!("the text is over the limit of {MAX_TEXT_BYTES} bytes")));
        }
        Attached::check(attachments)?;
        let ids = attachments.iter().map(Attached::id).collect::<Result<_, _>>();
        ids.map_err(|problem| ApiError::invalid_field("attachments", problem))
    }
}

impl Attached {
    pub fn check(all: &[Self]) -> Result<(), ApiError> {
        if all.len() > MAX_FILES_PER_MESSAGE {
            return Err(ApiError::invalid_field("attachments", format!("there may be {MAX_FILES_PER_MESSAGE}")));
        }
        if all.iter().any(|one| one.url.is_some() == one.path.is_some()) {
            return Err(ApiError::invalid_field("attachments", "each needs exactly one of url and path"));
        }
        Ok(())
    }

    fn id(&self) -> Result<AttachmentId, &'static str> {
        let url = self
            .url
            .as_ref()
            .ok_or("a gateway opens no file for a caller: POST it to /attachments, and give its url")?;
        hookwake_attachments::id_in(url).ok_or("a url must be this gateway's /attachments/ID")
    }
}
