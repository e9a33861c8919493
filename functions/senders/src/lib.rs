//! Outside senders: how each proves a call, checks a URL, names a delivery and wants its answer.
//!
//! To add a sender, copy a file such as `sentry.rs`, and add its `SCHEME` to [`SCHEMES`]. Config parsing, the command
//! line, the console and the hints in refusals all read that list.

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
pub use proof::{Call, ProofError, ProvedCall};
pub use scheme::{OptionError, Options, Scheme, Setup};
pub use slack::Slack;
pub use telegram::Telegram;

/// Every scheme that a connector's `auth` can name. If a refused call has the `hint_headers` of several, the refusal
/// suggests the first, so a service comes before the standard that it also follows.
pub const SCHEMES: &[Scheme] = &[
    generic::BEARER,
    generic::HEADER,
    generic::QUERY,
    generic::HMAC,
    github::SCHEME,
    meta::SCHEME,
    gitlab::SCHEME,
    stripe::SCHEME,
    slack::SCHEME,
    shopify::SCHEME,
    standard::SCHEME,
    linear::SCHEME,
    sentry::SCHEME,
    pagerduty::SCHEME,
    graph::SCHEME,
];

/// How one sender proves its calls, and what it expects in return. Only the first two methods are required.
pub trait Sender: Send + Sync {
    /// Checks the proof over the bytes as they came, in constant time.
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError>;

    /// The headers that carry the proof. They are removed before a call is stored, so that no agent reads them.
    fn proof_headers(&self) -> Vec<&str>;

    /// Explains why `secret` can never prove a call from this sender, if that is so.
    fn secret_problem(&self, _secret: &Secret) -> Option<&'static str> {
        None
    }

    /// The key that signs callbacks to this sender.
    fn callback_key(&self, secret: &Secret) -> Vec<u8> {
        secret.expose().into()
    }

    /// Removes any proof from inside the body. Returns `None` if the proof cannot be removed.
    fn without_proof(&self, body: Bytes) -> Option<Bytes> {
        Some(body)
    }

    /// Whether the sender checks a URL with a GET.
    fn takes_get(&self) -> bool {
        false
    }

    /// The answer to a sender's test of the URL, if that test carries no proof.
    fn unproved_handshake(&self, _call: &Call<'_>, _secret: &Secret) -> Option<Handshake> {
        None
    }

    /// The answer to a proved call that only checks the URL.
    fn handshake(&self, _event: &Event) -> Option<Handshake> {
        None
    }

    /// The id that stays the same when the sender retries a call. Calls are deduplicated by it.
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

/// How to answer a sender that is checking a URL. No run is started.
#[derive(Debug, PartialEq)]
pub enum Handshake {
    /// Answer with this text.
    Echo(String),
    /// Answer with this header and no body.
    Header(&'static str, HeaderValue),
    /// Answer as a skipped call is answered, with this reason.
    Skip(&'static str),
    /// Answer 403, with this reason.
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
mod testing;
