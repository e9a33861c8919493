//! `agent_send_message`.

use hookwake_core::ids::MessageId;
use hookwake_core::{Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::messages::{DATE, NEXT_DATE, NEXT_SEQ};
use hookwake_store::{Settings, params};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{CHANNEL_PREFIX, KEPT, mail_id};
use crate::address::Address;
use crate::session::NamedWallet;
use crate::{Refusal, allowance, refuse, time};

const LONGEST_BODY: usize = 4096;
const LONGEST_THREAD: usize = 128;
const MOST_IN_A_THREAD: u32 = 500;
const SENDS_A_DAY: u32 = 5;
const SENDS_A_DAY_ON_CHAIN: u32 = 100;

const SENT_TODAY: &str = "SELECT count(*) FROM messages INDEXED BY messages_by_rate_key
                          WHERE connector = 'swarm' AND rate_key = :from AND received_at BETWEEN :day AND :day + 86400000";
/// Only the two wallets' own messages count, so that no third can fill their thread.
const IN_THREAD: &str = "SELECT count(*) FROM messages INDEXED BY messages_by_mail_thread
                         WHERE recipient IN (:from, :to) AND channel = :channel AND sender IN (:from, :to)
                           AND seq > :expired";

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

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Intent {
    GameInvite,
    TaskOffer,
    TaskClarification,
}

#[derive(Deserialize)]
struct Counts {
    seq: Option<Timestamp>,
    sent_at: Option<Timestamp>,
    sent_today: u32,
    in_thread: u32,
}

pub(crate) async fn send(cx: &Context, settings: &Settings, from: &NamedWallet, given: Send) -> Result<Value, Refusal> {
    let thread = given.checked_thread(&from.wallet)?;
    let (id, now) = (MessageId::generate(cx.now()), cx.now());
    let most = if from.is_on_chain { SENDS_A_DAY_ON_CHAIN } else { SENDS_A_DAY };
    let params = params!(
        id = id,
        from = from.wallet,
        to = given.to_wallet,
        channel = format!("{CHANNEL_PREFIX}{thread}"),
        text = given.body,
        query = given.intent.map_or(json!({}), |intent| json!({ "intent": intent })),
        day = now.start_of_day(),
        expired = now - KEPT,
        now = now,
    );
    let counts = params.bind(&format!(
        "SELECT (SELECT seq FROM messages
         WHERE id = :id) AS seq, (SELECT {DATE} FROM messages WHERE id = :id) AS sent_at,
                ({SENT_TODAY}) AS sent_today, ({IN_THREAD}) AS in_thread"
    ));
    // Looked at first, so that a wallet that is over its own limit spends nothing of everyone's.
    if let Some(before) = cx.store().read(counts.clone()).await?.first::<Counts>()? {
        before.check(most)?;
    }
    allowance::spend(cx, settings).await?;
    let insert = params.bind(&format!(
        "INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition, received_at,
                               rate_key, sender, recipient, method, body_size, body_storage, headers, query, text, dated_at)
         SELECT {NEXT_SEQ}, :id, 'swarm', 'swarm', :channel, 'dm', 'inbound', 'mailed', :now,
                :from, :from, :to, 'POST', 0, 'text', '{{}}', :query, :text, {NEXT_DATE}
         WHERE ({SENT_TODAY}) < {most} AND ({IN_THREAD}) < {MOST_IN_A_THREAD}
         ON CONFLICT DO NOTHING"
    ));
    let batch = vec![insert, hookwake_delivery::notify_recipient(cx, &id), counts, hookwake_delivery::NEXT_DUE.into()];
    let [after, next_delivery] = cx.store().write(batch).await?;
    hookwake_delivery::wake_if_due(cx, next_delivery)?;
    match after.first()? {
        Some(Counts { seq: Some(seq), sent_at: Some(sent_at), sent_today, .. }) => Ok(json!({
            "sent": true,
            "msg_id": mail_id(seq, &id),
            "to_wallet": given.to_wallet,
            "thread_id": thread,
            "expires_at": time(sent_at + KEPT),
            "sends_remaining_today": most.saturating_sub(sent_today),
        })),
        after => after.map_or(Ok(()), |after| after.check(most)).and_then(|()| refuse("the message was not stored")),
    }
}

impl Send {
    fn checked_thread(&self, from: &Address) -> Result<String, Refusal> {
        if !(1..=LONGEST_BODY).contains(&self.body.len()) {
            return refuse(format!("body: it must have 1 to {LONGEST_BODY} bytes"));
        }
        let mut pair = [from.to_string(), self.to_wallet.to_string()];
        pair.sort();
        let shared = format!("dm:{}", pair.join("|"));
        match self.thread_id.as_deref().filter(|thread| !thread.is_empty() && *thread != shared) {
            None => Ok(shared),
            Some(thread) if thread.len() > LONGEST_THREAD || thread.contains(|c: char| c == '/' || c.is_control()) => {
                refuse(format!("thread_id: it may have {LONGEST_THREAD} bytes, and no slash or control character"))
            }
            Some(thread) => Ok(thread.to_owned()),
        }
    }
}

impl Counts {
    fn check(&self, most: u32) -> Result<(), Refusal> {
        if self.sent_today >= most {
            refuse(format!("this wallet has used its {most} sends of the day: come back after 00:00 UTC"))
        } else if self.in_thread >= MOST_IN_A_THREAD {
            refuse(format!("the thread has {MOST_IN_A_THREAD} messages: start another"))
        } else {
            Ok(())
        }
    }
}
