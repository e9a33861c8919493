//! A stored message as AMC's envelope.

use bytes::Bytes;
use hookwake_attachments::{Attachment, File};
use hookwake_core::event::Event;
use hookwake_core::extract::Origin;
use hookwake_core::ids::{ChannelId, MessageId};
use hookwake_core::message::{ChannelType, Source};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::text::head;
use hookwake_core::{Context, Timestamp, limits};
use hookwake_store::messages::{DATE, StoredCall};
use hookwake_store::sql::{flag_column, json_column};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub(crate) struct Envelope {
    id: MessageId,
    source: Source,
    channel_id: ChannelId,
    channel_type: ChannelType,
    sender: Sender,
    text: String,
    attachments: Vec<Attachment>,
    #[schema(required)]
    reply_to: Option<MessageId>,
    /// When it entered the inbox. No two messages have the same.
    #[serde(serialize_with = "Timestamp::rfc3339")]
    timestamp: Timestamp,
    #[serde(skip)]
    pub(crate) seq: Timestamp,
    direction: Direction,
    /// The call's event data. Of a long one, only `body_size`, and `text_is_cut` if `text` is not whole.
    /// A message that was imported from AMC keeps its own.
    #[schema(value_type = Object)]
    raw: Box<RawValue>,
}

#[derive(Serialize, ToSchema)]
struct Sender {
    id: String,
    display_name: String,
    #[schema(required)]
    person_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Inbound,
    Outbound,
}

#[derive(Deserialize)]
struct Row {
    seq: Timestamp,
    date: Timestamp,
    source: Source,
    channel: ChannelId,
    channel_type: ChannelType,
    direction: Direction,
    sender: Option<String>,
    sender_name: Option<String>,
    person: Option<String>,
    reply_to: Option<MessageId>,
    #[serde(deserialize_with = "json_column")]
    attachments: Vec<File>,
    text: Option<String>,
    #[serde(deserialize_with = "flag_column")]
    text_is_cut: bool,
    #[serde(deserialize_with = "flag_column")]
    is_from_amc: bool,
    #[serde(flatten)]
    call: StoredCall,
}

/// How many bytes of each message's text and body an answer holds.
#[derive(Clone, Copy)]
pub(crate) struct Extent(usize);

impl Extent {
    pub(crate) const LISTED: Self = Self(limits::LISTED_TEXT_BYTES);
    pub(crate) const ALONE: Self = Self(limits::PROMPT_BYTES);

    /// SQL for the messages whose `seq` the query `chosen` returns, oldest first.
    pub(crate) fn select(self, chosen: &str) -> String {
        let Self(room) = self;
        // The length of a text stops at a NUL, and that of its bytes does not.
        let is_long = format!("coalesce(length(CAST(text AS BLOB)), body_size) > {room}");
        format!(
            "SELECT seq, {DATE} AS date, id AS message, connector, source, channel, channel_type, direction, sender, sender_name, person,
                    reply_to, attachments, received_at, method, headers, query, body_storage, body_size,
                    amc_batch IS NOT NULL AS is_from_amc,
                    CASE WHEN body_size <= {room} THEN body END AS body, {is_long} AS text_is_cut,
                    CASE WHEN {is_long}
                         THEN substr(coalesce(text, CASE WHEN body_storage != 'base64' THEN body END), 1, {room})
                         ELSE text END AS text
             FROM messages WHERE seq IN ({chosen}) ORDER BY seq"
        )
    }

    pub(crate) async fn envelopes(
        self,
        cx: &Context,
        origin: &Origin,
        rows: Rows,
    ) -> Result<Vec<Envelope>, StoreError> {
        let mut envelopes = Vec::new();
        for row in rows.all()? {
            envelopes.push(self.envelope(cx, origin, row).await?);
        }
        Ok(envelopes)
    }

    async fn envelope(self, cx: &Context, origin: &Origin, row: Row) -> Result<Envelope, StoreError> {
        let Self(room) = self;
        let (id, connector, body_size) = (row.call.message.clone(), row.call.connector.clone(), row.call.body_size);
        let is_shown = (row.direction == Direction::Inbound || row.is_from_amc) && body_size <= room;
        let call = if is_shown { row.call.open(cx).await? } else { None };
        let amcs_raw = call.as_ref().filter(|_| row.is_from_amc).map(|(_, body)| body.clone());
        let event = call.and_then(|(head, body)| Event::parse(head, &body).ok());
        let text = row.text.or_else(|| Some(event.as_ref()?.source().render(room).into_owned()));
        let text_is_cut = row.text_is_cut || text.is_none();
        let raw = match event {
            _ if let Some(raw) = amcs_raw.filter(|_| !text_is_cut) => serde_json::from_slice(&raw),
            Some(event) => raw_of(event, row.source),
            None if row.direction == Direction::Outbound && !text_is_cut => to_raw_value(&json!({})),
            None => {
                to_raw_value(&json!({ "connector": connector, "body_size": body_size, "text_is_cut": text_is_cut }))
            }
        };
        let sender = row.sender.unwrap_or_else(|| connector.to_string());
        Ok(Envelope {
            id,
            source: row.source,
            channel_id: row.channel,
            channel_type: row.channel_type,
            sender: Sender {
                display_name: row.sender_name.unwrap_or_else(|| sender.clone()),
                id: sender,
                person_id: row.person,
            },
            text: head(&text.unwrap_or_default(), room).to_owned(),
            attachments: row.attachments.into_iter().map(|file| Attachment::new(file, origin)).collect(),
            reply_to: row.reply_to,
            timestamp: row.date,
            seq: row.seq,
            direction: row.direction,
            raw: raw.map_err(StoreError::failed)?,
        })
    }
}

fn raw_of(event: Event, source: Source) -> serde_json::Result<Box<RawValue>> {
    let amcs = (source == Source::Discord).then(|| hookwake_chats::amc_fields(&event)).into_iter().flatten();
    let amcs: Vec<_> = amcs.collect();
    let mut json = event.into_json().collect::<Vec<Bytes>>().concat();
    // A push from AMC is an envelope, with a `raw` of its own.
    if amcs.iter().any(|(name, value)| *name == "discord_author_id" && value.is_some()) {
        json.pop();
        json.extend(amcs.into_iter().flat_map(|(name, value)| format!(",\"{name}\":{}", json!(value)).into_bytes()));
        json.push(b'}');
    }
    serde_json::from_slice(&json)
}
