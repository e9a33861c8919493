//! Slack: a signature of the time and the body, and a signed challenge that checks the URL.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{Algorithm, Encoding};
use crate::{Call, Handshake, Refusal, Sender, Setup, field};

pub(crate) const SETUP: Setup = Setup {
    secret_from: Some("the app's Signing Secret, under Basic Information"),
    steps: "In the Slack app's Event Subscriptions, enter the URL as Request URL, and pick the events.",
};

const SIGNATURE: &str = "x-slack-signature";

pub struct Slack;

impl Sender for Slack {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        let (signature, sent) = (call.header(SIGNATURE)?, call.header("x-slack-request-timestamp")?);
        call.check_seconds(sent)?;
        let signed = [b"v0:", sent.as_bytes(), b":", &call.body];
        Algorithm::Sha256.verify(secret.expose().as_bytes(), &signed, Encoding::Hex.decode("v0=", signature))
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE]
    }

    fn handshake(&self, event: &Event) -> Option<Handshake> {
        field(event, &["type"]).filter(|kind| kind == "url_verification")?;
        Some(Handshake::Echo(field(event, &["challenge"]).unwrap_or_default()))
    }

    fn delivery_id(&self, event: &Event) -> Option<String> {
        field(event, &["event_id"])
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(3))
    }
}
