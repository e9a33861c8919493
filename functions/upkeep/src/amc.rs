//! Taking in the messages of an AMC install, beside those that the gateway has.
//!
//! They keep their ids and times, start no run or push, and are never swept. What is here already is skipped.

use axum::Json;
use axum::http::StatusCode;
use hookwake_core::extract::JsonBody;
use hookwake_core::ids::{AttachmentId, ChannelId, MessageId};
use hookwake_core::message::ChannelType;
use hookwake_core::sql::Statement;
use hookwake_core::text::head;
use hookwake_core::{ApiError, Context, Timestamp, limits, random_bytes};
use hookwake_store::HasStore;
use hookwake_store::attachments::{File, pieces};
use hookwake_store::messages::allowlist::MAX_FIELD_BYTES;
use hookwake_store::messages::dedupe::{DEDUPE_WINDOW, dedupe_key};
use hookwake_store::messages::ranges;
use hookwake_store::messages::stow_body;
use hookwake_store::{params, staging};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::ROWS_BYTES;

/// Each is a statement, since it must see which times those before it took.
pub const MOST_A_REQUEST: usize = 30;

/// SQL for `:time`, or else the first millisecond after it that no message has.
const FREE_SEQ: &str = "CASE WHEN NOT EXISTS (SELECT 1 FROM messages WHERE seq = :time) THEN :time ELSE (
    SELECT seq + 1 FROM messages AS taken
    WHERE seq >= :time AND NOT EXISTS (SELECT 1 FROM messages WHERE seq = taken.seq + 1) ORDER BY seq LIMIT 1
) END";

/// Also the id and the adapter of the connector that its messages belong to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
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
    let params = params!(platforms = install.platforms, position = position, now = cx.now());
    let misfit = "SELECT id FROM connectors WHERE id IN (SELECT value FROM json_each(:platforms)) AND adapter != id";
    // In one batch, since a bridge that finds a connector without a cursor starts at the end of chat.db.
    let batch = [
        format!(
            "INSERT OR IGNORE INTO connectors (id, adapter, owner, updated_at, secrets, config)
             SELECT value, value, 'host', :now, '{{}}', '{{}}' FROM json_each(:platforms) WHERE NOT EXISTS ({misfit})"
        ),
        format!(
            "INSERT OR IGNORE INTO bridge_cursors (connector, name, position)
             SELECT 'imessage', 'chat.db', :position WHERE :position IS NOT NULL AND NOT EXISTS ({misfit})"
        ),
        misfit.to_owned(),
    ];
    let [misfit] = cx.store().write(batch.map(|sql| params.bind(&sql)).into()).await?;
    match misfit.value::<String>()? {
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
    JsonBody(messages): JsonBody<Vec<Message>, ROWS_BYTES>,
) -> Result<Json<Receipt>, ApiError> {
    if messages.len() > MOST_A_REQUEST {
        return Err(ApiError::invalid(format!("a request takes {MOST_A_REQUEST} messages")));
    }
    let mark = hex::encode(random_bytes::<8>());
    let params = params!(ids = Vec::from_iter(messages.iter().map(|message| &message.id)), mark = mark);
    let mut batch = Vec::new();
    for message in messages {
        batch.extend(message.insert(&cx, &mark).await?);
    }
    let given = "json_each(:ids) AS given CROSS JOIN messages ON messages.id = given.value";
    let added = format!("SELECT seq FROM {given} WHERE amc_batch = :mark");
    let listed = format!("{given} CROSS JOIN json_each(messages.attachments) AS file WHERE amc_batch IS NOT NULL");
    batch.extend([
        ranges::leave_unread(&params, &added),
        params.bind(&format!(
            "INSERT OR IGNORE INTO attachment_channels SELECT file.value ->> 'id', channel FROM {listed}"
        )),
        params.bind(&format!("SELECT count(*) FROM ({added})")),
        params.bind(&format!(
            "SELECT DISTINCT file.value ->> 'id' AS id FROM {listed}
             AND NOT EXISTS (SELECT 1 FROM attachments AS kept WHERE kept.id = file.value ->> 'id')"
        )),
    ]);
    let [added, missing] = cx.store().write(batch).await?;
    Ok(Json(Receipt { added: added.value()?.unwrap_or(0), missing: missing.column()? }))
}

/// Import one of AMC's attachments
///
/// After its pieces have been put under `/admin/blobs`.
#[utoipa::path(post, path = "/admin/import/amc/attachments", operation_id = "import_amc_attachment",
    request_body = Attachment, responses((status = 204)))]
pub(crate) async fn attachment(cx: Context, JsonBody(given): JsonBody<Attachment>) -> Result<StatusCode, ApiError> {
    let keys = pieces::keys(&given.id, given.size);
    let insert = params!(file = given.into_file(), now = cx.now()).bind(
        "INSERT OR IGNORE INTO attachments (id, mime, size_bytes, created_at, is_from_amc)
         VALUES (:file ->> 'id', :file ->> 'mime', :file ->> 'size_bytes', :now, 1)",
    );
    let [] = cx.store().write(staging::adopt(&keys, vec![insert])).await?;
    Ok(StatusCode::NO_CONTENT)
}

impl Attachment {
    fn into_file(self) -> File {
        File::described(self.id, self.mime, self.size)
    }
}

impl Message {
    /// It does nothing if a message has its id, or a bridge has brought the same one.
    async fn insert(self, cx: &Context, mark: &str) -> Result<Vec<Statement>, ApiError> {
        let (direction, disposition, reason) = match self.fate {
            Fate::Received => ("inbound", "accepted", None),
            Fate::Quarantined => ("inbound", "quarantined", Some("its sender is not on the allowlist")),
            Fate::Sent => ("outbound", "accepted", None),
            Fate::Unsent => ("outbound", "unsent", Some("AMC did not send it")),
        };
        let (now, platform_id) = (cx.now(), self.platform_id());
        let key = platform_id.clone().filter(|_| direction == "inbound").map(dedupe_key);
        let (storage, body) = stow_body(cx, &self.id, &self.raw.get().to_owned().into()).await?;
        let label = |text: &str| head(text, MAX_FIELD_BYTES).to_owned();
        let params = params!(
            // One in the future would drag every later message's time along.
            time = self.time.clamp(Timestamp::from_millis(1), now),
            id = self.id,
            platform = self.platform,
            channel = self.channel,
            channel_type = self.channel_type,
            direction = direction,
            disposition = disposition,
            reason = reason,
            received_at = self.received_at,
            key = key,
            until = key.as_ref().map(|_| now + DEDUPE_WINDOW),
            sender = label(&self.sender),
            sender_name = self.sender_name.as_deref().map(label),
            person = self.person.as_deref().map(label),
            reply_to = self.reply_to,
            files = Vec::from_iter(self.attachments.into_iter().map(Attachment::into_file)),
            size = self.raw.get().len(),
            storage = storage,
            text = head(&self.text, limits::PROMPT_BYTES + 4),
            body = body,
            // Even an empty one sends replies in its channel to the bridge.
            platform_id = label(&platform_id.unwrap_or_default()),
            mark = mark,
        );
        let insert = params.bind(&format!(
            "INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition, reason,
                                   received_at, dedupe_key, dedupe_until, sender, sender_name, person, reply_to,
                                   attachments, method, body_size, body_storage, headers, query, text, body,
                                   platform_id, amc_batch)
             VALUES ({FREE_SEQ}, :id, :platform, :platform, :channel, :channel_type, :direction, :disposition, :reason,
                     :received_at, :key, :until, :sender, :sender_name, :person, :reply_to,
                     :files, 'POST', :size, :storage, '{{}}', '{{}}', :text, :body, :platform_id, :mark)
             ON CONFLICT DO NOTHING"
        ));
        Ok(staging::adopt(&storage.blob_keys(&self.id), vec![insert]))
    }

    /// What its bridge would know it by.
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
