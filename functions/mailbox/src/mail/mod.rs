//! Mail between wallets. It is stored with all other messages, and is in no agent's inbox.

mod read;
mod send;

use hookwake_core::Timestamp;
use hookwake_core::ids::MessageId;
use sha2::{Digest, Sha256};

pub(crate) use read::{Ack, Get, ack, get};
pub(crate) use send::{Send, send};

pub(crate) const CHANNEL_PREFIX: &str = "swarm:";

/// Swarm's form of a message's id, which is also its cursor: microseconds, then a digest.
pub(crate) fn mail_id(seq: Timestamp, id: &MessageId) -> String {
    format!("{:020}_{}", seq.millis() * 1000, hex::encode(Sha256::digest(id.as_str()).get(..4).unwrap_or_default()))
}

fn seq_of(cursor: &str) -> Option<i64> {
    let (micros, _) = cursor.trim().split_once('_')?;
    micros.parse::<u64>().ok().and_then(|micros| (micros / 1000).try_into().ok())
}
