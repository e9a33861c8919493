//! The notification that a webhook gets for a new message. It names the message, and holds none of its text.

use hookwake_core::ids::MessageId;
use hookwake_store::wallets::mail::Heading;
use serde_json::json;

use crate::mail::{CHANNEL_PREFIX, mail_id};
use crate::time;

pub fn notification_body(id: &MessageId, heading: Heading, to: &str) -> String {
    let Heading { seq, sent_at, sender, recipient, channel } = heading;
    // A token's holder gets the ids that the inbox's tools take.
    let (msg_id, thread) = match channel.strip_prefix(CHANNEL_PREFIX).filter(|_| recipient.is_some()) {
        Some(thread) => (mail_id(seq, id), thread),
        None => (id.to_string(), channel.as_str()),
    };
    json!({
        "event": "inbox_message",
        "from": sender,
        "to": to,
        "thread_id": thread,
        "msg_id": msg_id,
        "sent_at": time(sent_at),
    })
    .to_string()
}
