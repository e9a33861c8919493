//! How the contracts differ: their headers, their schedules, and what ends them.

use std::time::Duration;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use hookwake_core::Timestamp;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{Delivery, OutgoingRequest};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = DeliveryKind)]
pub enum Kind {
    /// ahpd's, at the end of a turn.
    Callback,
    /// AMC's push of an envelope.
    Amc,
    /// Swarm's notification.
    Swarm,
    /// A post to a chat platform.
    Chat,
    Typing,
    /// The copying of a chat message's file.
    File,
}

type Headers = Vec<(&'static str, String)>;

pub struct Contract {
    /// Seconds from each failure to the next attempt. The failure after the last one is final, unless it probes.
    pub waits: &'static [u64],
    /// How long it goes on [probing](super::schedule) after those.
    pub probes_for: Duration,
    pub patience: Duration,
    pub obeys_retry_after: bool,
    pub is_final: fn(StatusCode) -> bool,
    /// How many attempts one endpoint gets at a time.
    pub at_once: u32,
    /// Its share's slots, as a multiple of the most that the host allows an endpoint.
    pub share_factor: u32,
    pub headers: fn(&Delivery, &OutgoingRequest, Timestamp) -> Headers,
}

const CALLBACK: Contract = Contract {
    waits: &[5, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR],
    probes_for: Duration::ZERO,
    patience: Duration::from_secs(30),
    obeys_retry_after: true,
    is_final: |status| status == StatusCode::GONE,
    at_once: 16,
    // One connector's callbacks can hang while another's at the same origin are answered.
    share_factor: 2,
    headers: |delivery, letter, now| {
        let (id, at) = (delivery.message.to_string(), (now.millis() / 1000).to_string());
        let signature = BASE64_STANDARD.encode(sign(letter, &format!("{id}.{at}.")));
        vec![("webhook-id", id), ("webhook-timestamp", at), ("webhook-signature", format!("v1,{signature}"))]
    },
};

const AMC: Contract = Contract {
    waits: &[1, 5, 30, 2 * MINUTE],
    probes_for: Duration::ZERO,
    patience: Duration::from_secs(10),
    obeys_retry_after: false,
    is_final: |status| status.is_client_error(),
    // Its receiver runs a channel's messages in the order that they reach it.
    at_once: 1,
    share_factor: 1,
    headers: |delivery, letter, _| {
        vec![
            ("x-amc-signature", body_signature(letter)),
            ("x-amc-delivery-id", delivery.message.ulid().to_owned()),
            ("x-amc-message-id", delivery.message.to_string()),
            ("x-amc-attempt", delivery.attempt.to_string()),
        ]
    },
};

const SWARM: Contract = Contract {
    waits: &[2, 8, 32, 128],
    probes_for: Duration::ZERO,
    patience: Duration::from_secs(10),
    obeys_retry_after: false,
    is_final: |_| false,
    at_once: 2,
    share_factor: 1,
    headers: |delivery, letter, _| {
        let id = hex::encode(Sha256::digest(delivery.id.as_str()));
        vec![("x-swarm-signature", body_signature(letter)), ("x-swarm-delivery-id", id)]
    },
};

/// A platform's own code makes the call. The first waits fit in the time that a sender waits.
const CHAT: Contract = Contract {
    waits: &[1, 2, 4, 15, MINUTE],
    probes_for: Duration::from_secs(72 * HOUR),
    at_once: 1,
    share_factor: 1,
    headers: |_, _, _| Vec::new(),
    ..CALLBACK
};

const TYPING: Contract = Contract { waits: &[], probes_for: Duration::ZERO, ..CHAT };

/// A run waits for it.
const FILE: Contract = Contract { waits: &[1, 5], at_once: 2, ..TYPING };

impl Kind {
    pub const ALL: [Self; 6] = [Self::Callback, Self::Amc, Self::Swarm, Self::Chat, Self::Typing, Self::File];

    pub fn contract(self) -> &'static Contract {
        match self {
            Self::Callback => &CALLBACK,
            Self::Amc => &AMC,
            Self::Swarm => &SWARM,
            Self::Chat => &CHAT,
            Self::Typing => &TYPING,
            Self::File => &FILE,
        }
    }
}

fn body_signature(letter: &OutgoingRequest) -> String {
    format!("sha256={}", hex::encode(sign(letter, "")))
}

fn sign(letter: &OutgoingRequest, prefix: &str) -> Vec<u8> {
    // HMAC takes a key of any length.
    let mac = Hmac::<Sha256>::new_from_slice(&letter.signing_key);
    mac.map(|mac| mac.chain_update(prefix).chain_update(&letter.body).finalize().into_bytes().to_vec())
        .unwrap_or_default()
}
