//! `agent_send_message`.

use hookwake_core::Context;
use hookwake_core::ids::MessageId;
use hookwake_store::Settings;
use hookwake_store::wallets::NamedWallet;
use hookwake_store::wallets::mail::{NewMail, RETENTION, Usage};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{CHANNEL_PREFIX, mail_id};
use crate::address::Address;
use crate::{ToolError, refuse, spend_allowance, time};

const MAX_BODY_BYTES: usize = 4096;
const MAX_THREAD_ID_BYTES: usize = 128;
const MAX_PER_THREAD: u32 = 500;
const MAX_SENDS_PER_DAY: u32 = 5;
const MAX_SENDS_PER_DAY_ON_CHAIN: u32 = 100;

/// Send a message to another wallet's mailbox. It is kept for 30 days.
#[derive(Deserialize, ToSchema)]
pub(crate) struct Send {
    #[schema(value_type = String)]
    to_wallet: Address,
    /// 1 to 4096 bytes.
    body: String,
    /// Without one, the two wallets share a thread.
    thread_id: Option<String>,
    #[schema(inline)]
    intent: Option<Intent>,
}

#[derive(Clone, Copy, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Intent {
    GameInvite,
    TaskOffer,
    TaskClarification,
}

pub(crate) async fn send(
    cx: &Context,
    settings: &Settings,
    from: &NamedWallet,
    given: Send,
) -> Result<Value, ToolError> {
    let thread = given.checked_thread(&from.wallet)?;
    let (id, now) = (MessageId::generate(cx.now()), cx.now());
    let max_sends = if from.is_on_chain { MAX_SENDS_PER_DAY_ON_CHAIN } else { MAX_SENDS_PER_DAY };
    let mail = NewMail {
        id: &id,
        from: &from.wallet,
        to: &given.to_wallet.to_string(),
        channel: &format!("{CHANNEL_PREFIX}{thread}"),
        text: &given.body,
        intent: given.intent.map(Into::into),
        now,
    };
    // The limits are checked first, so that a wallet that is over its own spends nothing of the shared allowance.
    if let Some(before) = mail.usage(cx).await? {
        check_limits(&before, max_sends)?;
    }
    spend_allowance(cx, settings).await?;
    match mail.insert(cx, max_sends, MAX_PER_THREAD).await? {
        Some(Usage { seq: Some(seq), sent_at: Some(sent_at), sent_today, .. }) => Ok(json!({
            "sent": true,
            "msg_id": mail_id(seq, &id),
            "to_wallet": given.to_wallet,
            "thread_id": thread,
            "expires_at": time(sent_at + RETENTION),
            "sends_remaining_today": max_sends.saturating_sub(sent_today),
        })),
        after => after
            .map_or(Ok(()), |after| check_limits(&after, max_sends))
            .and_then(|()| refuse("the message was not stored")),
    }
}

impl Send {
    fn checked_thread(&self, from: &str) -> Result<String, ToolError> {
        if !(1..=MAX_BODY_BYTES).contains(&self.body.len()) {
            return refuse(format!("body: it must have 1 to {MAX_BODY_BYTES} bytes"));
        }
        let mut pair = [from.to_owned(), self.to_wallet.to_string()];
        pair.sort();
        let shared = format!("dm:{}", pair.join("|"));
        match self.thread_id.as_deref().filter(|thread| !thread.is_empty() && *thread != shared) {
            None => Ok(shared),
            Some(thread)
                if thread.len() > MAX_THREAD_ID_BYTES || thread.contains(|c: char| c == '/' || c.is_control()) =>
            {
                refuse(format!("thread_id: it may have {MAX_THREAD_ID_BYTES} bytes, and no slash or control character"))
            }
            Some(thread) => Ok(thread.to_owned()),
        }
    }
}

fn check_limits(usage: &Usage, max_sends: u32) -> Result<(), ToolError> {
    if usage.sent_today >= max_sends {
        refuse(format!("this wallet has used its {max_sends} sends of the day: come back after 00:00 UTC"))
    } else if usage.in_thread >= MAX_PER_THREAD {
        refuse(format!("the thread has {MAX_PER_THREAD} messages: start another"))
    } else {
        Ok(())
    }
}
