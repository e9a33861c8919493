//! Outside senders: how each proves a call, checks a URL, names a delivery and wants its answer.
//!
//! All about one sender is in its own file. Adding one touches that file and [`Scheme`].

mod amc;
mod generic;
mod github;
mod gitlab;
mod graph;
mod linear;
mod mac;
mod meta;
mod missy;
mod pagerduty;
mod proof;
mod scheme;
mod sentry;
mod shopify;
mod slack;
mod standard;
mod stripe;
mod telegram;

use std::time::Duration;

use bytes::Bytes;
use hookwake_core::Secret;
use hookwake_core::event::{Event, EventPath, Found};
use http::{HeaderValue, StatusCode};

pub use amc::Amc;
pub use github::GitHub;
pub use mac::{Algorithm, Encoding};
pub use missy::Missy;
pub use proof::{Call, ProvedCall, Refusal};
pub use scheme::{Misfit, Options, Scheme, Setup};
pub use slack::Slack;
pub use telegram::Telegram;

pub trait Sender: Send + Sync {
    /// Checks the proof over the bytes as they came, in constant time.
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal>;

    /// Why this secret can prove no call, if it cannot.
    fn fault_of(&self, _secret: &Secret) -> Option<&'static str> {
        None
    }

    /// The key that signs callbacks to this sender.
    fn callback_key(&self, secret: &Secret) -> Vec<u8> {
        secret.expose().into()
    }

    /// Headers that carry the proof. No run gets to read them.
    fn proof_headers(&self) -> Vec<&str>;

    /// The body, less any proof that is inside it; `None` if that cannot be taken out.
    fn without_proof(&self, body: Bytes) -> Option<Bytes> {
        Some(body)
    }

    /// Whether the sender checks a URL with a GET.
    fn takes_get(&self) -> bool {
        false
    }

    /// The answer to a check of the URL that comes with no proof.
    fn unproved_handshake(&self, _call: &Call<'_>, _secret: &Secret) -> Option<Handshake> {
        None
    }

    /// The answer to a proved call that only checks the URL.
    fn handshake(&self, _event: &Event) -> Option<Handshake> {
        None
    }

    /// What stays the same when the sender sends this delivery again.
    fn delivery_id(&self, _event: &Event) -> Option<String> {
        None
    }

    /// How long the sender waits before it counts a call as failed.
    fn deadline(&self) -> Option<Duration> {
        None
    }

    /// The status that tells the sender that its call is stored.
    fn accepted_status(&self) -> StatusCode {
        StatusCode::ACCEPTED
    }
}

/// How to answer a sender that is checking a URL. Nothing is started.
#[derive(Debug, PartialEq)]
pub enum Handshake {
    /// With this text.
    Echo(String),
    /// With this header and no body.
    Header(&'static str, HeaderValue),
    /// As a skipped call is, for this reason.
    Skip(&'static str),
    /// With 403, for this reason.
    Forbid(&'static str),
}

fn header(event: &Event, name: &str) -> Option<String> {
    event.head().headers.get(name).map(|value| value.trim().to_owned())
}

fn field(event: &Event, keys: &[&str]) -> Option<String> {
    let [found] = event.first([&EventPath::in_body(keys)]);
    found.and_then(Found::as_scalar).map(Into::into)
}

#[cfg(test)]
mod vectors;
