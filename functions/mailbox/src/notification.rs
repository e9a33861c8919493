//! What a webhook is told of a message: that it is there, and nothing that it says.

use hookwake_core::{Context, Timestamp};
use hookwake_delivery::{Delivery, OutgoingRequest, RequestError, subscription};
use hookwake_store::HasStore;
use hookwake_store::messages::DATE;
use hookwake_store::params;
use serde::Deserialize;
use serde_json::json;

use crate::mail::{CHANNEL_PREFIX, mail_id};
use crate::time;

#[derive(Deserialize)]
struct Heading {
    seq: Timestamp,
    sent_at: Timestamp,
    sender: String,
    recipient: Option<String>,
    channel: String,
}

pub async fn notification_letter(cx: &Context, delivery: &Delivery) -> Result<OutgoingRequest, RequestError> {
    let id = &delivery.message;
    let find = params!(id = id).bind(&format!(
        "SELECT seq, {DATE} AS sent_at, coalesce(sender, connector) AS sender, recipient, channel
         FROM messages WHERE id = :id"
    ));
    let heading = cx.store().read(find).await?.first()?;
    let Heading { seq, sent_at, sender, recipient, channel } =
        heading.ok_or_else(|| RequestError::impossible("its message is gone"))?;
    // A token's holder gets the ids that the inbox's tools take.
    let (msg_id, thread) = match channel.strip_prefix(CHANNEL_PREFIX).filter(|_| recipient.is_some()) {
        Some(thread) => (mail_id(seq, id), thread),
        None => (id.to_string(), channel.as_str()),
    };
    let body = |to: &str| {
        json!({
            "event": "inbox_message",
            "from": sender,
            "to": to,
            "thread_id": thread,
            "msg_id": msg_id,
            "sent_at": time(sent_at),
        })
        .to_string()
    };
    subscription::letter(cx, delivery, body).await
}
