//! Importing the messages of an install of AMC, the inbox service whose API this gateway also serves.
//!
//! The messages keep their ids and times, start no run or push, and are never swept.
//! Messages that are already here are skipped.

use axum::Json;
use axum::http::StatusCode;
use hookwake_core::extract::JsonBody;
use hookwake_core::ids::{AttachmentId, ChannelId, MessageId};
use hookwake_core::message::ChannelType;
use hookwake_core::text::head;
use hookwake_core::{ApiError, Context, Timestamp, limits};
use hookwake_store::attachments::File;
use hookwake_store::messages::allowlist::MAX_FIELD_BYTES;
use hookwake_store::messages::dedupe::{DEDUPE_WINDOW, dedupe_key};
use hookwake_store::messages::{Direction, Disposition, NewMessage, stow_body};
use hookwake_store::transfer::amc::{self, Imported, MessageBatch};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::MAX_REQUEST_BYTES;

/// Each message needs a statement of its own, since it must see which times the messages before it took.
pub const MAX_MESSAGES_PER_REQUEST: usize = 30;

/// Also the id and the adapter of the connector that its messages belong to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = AmcPlatform)]
pub enum Platform {
    Discord,
    Imessage,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = AmcInstall)]
pub struct Install {
    pub platforms: Vec<Platform>,
    /// The last row of `chat.db` that AMC has read.
    pub imessage_rowid: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = AmcFate)]
pub enum Fate {
    Received,
    Quarantined,
    Sent,
    Unsent,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = AmcMessage)]
pub struct Message {
    pub id: MessageId,
    pub platform: Platform,
    pub channel: ChannelId,
    pub channel_type: ChannelType,
    pub fate: Fate,
    /// The platform's, in milliseconds.
    #[schema(value_type = i64)]
    pub time: Timestamp,
    #[schema(value_type = i64)]
    pub received_at: Timestamp,
    pub sender: String,
    pub sender_name: Option<String>,
    pub person: Option<String>,
    pub reply_to: Option<MessageId>,
    pub text: String,
    pub attachments: Vec<Attachment>,
    #[schema(value_type = Object)]
    pub raw: Box<RawValue>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = AmcAttachment)]
pub struct Attachment {
    pub id: AttachmentId,
    pub mime: Option<String>,
    pub size: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = AmcReceipt)]
pub struct Receipt {
    /// How many were not here before.
    pub added: usize,
    /// The attachments that these messages list, and whose bytes are not here.
    pub missing: Vec<AttachmentId>,
}

/// Begin an import from AMC
///
/// Makes the connectors that are missing, with no agent, and gives iMessage's a cursor unless it has one.
#[utoipa::path(post, path = "/admin/import/amc", operation_id = "begin_amc_import", request_body = Install,
    responses((status = 204)))]
pub(crate) async fn begin(cx: Context, JsonBody(install): JsonBody<Install>) -> Result<StatusCode, ApiError> {
    let position = install.imessage_rowid.map(|rowid| json!({ "rowid": rowid }));
    let platforms = Vec::from_iter(install.platforms.into_iter().map(<&str>::from));
    match amc::create_connectors(&cx, &platforms, position).await? {
        Some(id) => Err(ApiError::conflict(
            "CONNECTOR_IN_THE_WAY",
            format!("AMC's messages belong to the connector {id}, and the one of that id has another adapter"),
        )),
        None => Ok(StatusCode::NO_CONTENT),
    }
}

/// Import some of AMC's messages
#[utoipa::path(post, path = "/admin/import/amc/messages", operation_id = "import_amc_messages",
    request_body = Vec<Message>, responses((status = 200, body = Receipt)))]
pub(crate) async fn messages(
    cx: Context,
    JsonBody(messages): JsonBody<Vec<Message>, MAX_REQUEST_BYTES>,
) -> Result<Json<Receipt>, ApiError> {
    if messages.len() > MAX_MESSAGES_PER_REQUEST {
        return Err(ApiError::invalid(format!("a request takes {MAX_MESSAGES_PER_REQUEST} messages")));
    }
    let mut batch = MessageBatch::new(&cx);
    for message in messages {
        message.add_to(&cx, &mut batch).await?;
    }
    let Imported { added, missing } = batch.commit().await?;
    Ok(Json(Receipt { added, missing }))
}

/// Import one of AMC's attachments
///
/// After its pieces have been put under `/admin/blobs`.
#[utoipa::path(post, path = "/admin/import/amc/attachments", operation_id = "import_amc_attachment",
    request_body = Attachment, responses((status = 204)))]
pub(crate) async fn attachment(cx: Context, JsonBody(given): JsonBody<Attachment>) -> Result<StatusCode, ApiError> {
    amc::insert_attachment(&cx, &given.into_file()).await?;
    Ok(StatusCode::NO_CONTENT)
}

impl Attachment {
    fn into_file(self) -> File {
        File::described(self.id, self.mime, self.size)
    }
}

impl Message {
    async fn add_to(self, cx: &Context, batch: &mut MessageBatch<'_>) -> Result<(), ApiError> {
        let (direction, disposition, reason) = match self.fate {
            Fate::Received => (Direction::Inbound, Disposition::Accepted, None),
            Fate::Quarantined => {
                (Direction::Inbound, Disposition::Quarantined, Some("its sender is not on the allowlist"))
            }
            Fate::Sent => (Direction::Outbound, Disposition::Accepted, None),
            Fate::Unsent => (Direction::Outbound, Disposition::Unsent, Some("AMC did not send it")),
        };
        let (now, platform, platform_id) = (cx.now(), self.platform.into(), self.platform_id());
        // With this key, the message is skipped if a bridge has already brought it.
        let key = platform_id.clone().filter(|_| direction == Direction::Inbound).map(dedupe_key);
        let (body_storage, body) = stow_body(cx, &self.id, &self.raw.get().to_owned().into()).await?;
        let label = |text| head(text, MAX_FIELD_BYTES);
        let message = NewMessage {
            channel_type: self.channel_type,
            direction,
            disposition,
            reason,
            dedupe_key: key.as_deref(),
            dedupe_until: key.as_ref().map(|_| now + DEDUPE_WINDOW),
            sender: Some(label(&self.sender)),
            sender_name: self.sender_name.as_deref().map(label),
            person: self.person.as_deref().map(label),
            reply_to: self.reply_to.as_ref(),
            attachments: json!(Vec::from_iter(self.attachments.into_iter().map(Attachment::into_file))),
            body_size: self.raw.get().len(),
            body_storage,
            text: Some(head(&self.text, limits::PROMPT_BYTES + 4)),
            body: body.as_deref(),
            // Even an empty id makes replies in the message's channel go to the bridge.
            platform_id: Some(label(platform_id.as_deref().unwrap_or_default())),
            ..NewMessage::inbound(&self.id, platform, platform, self.channel.as_str(), self.received_at)
        };
        // A time in the future would drag every later message's time along.
        batch.add(message, self.time.clamp(Timestamp::from_millis(1), now));
        Ok(())
    }

    /// The id that the platform's bridge would give this message.
    fn platform_id(&self) -> Option<String> {
        let places: &[&str] = match self.platform {
            Platform::Discord => &["/discord_message_id"],
            Platform::Imessage => &["/chat_db_row/message_guid", "/guid"],
        };
        let raw: Value = serde_json::from_str(self.raw.get()).ok()?;
        places.iter().find_map(|place| match raw.pointer(place)? {
            Value::String(id) if !id.is_empty() => Some(id.clone()),
            Value::Number(id) => Some(id.to_string()),
            _ => None,
        })
    }
}
