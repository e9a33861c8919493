//! GitHub: a signature of the body, and a delivery id that a redelivery repeats.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{BodySignature, Encoding};
use crate::{Call, Handshake, Refusal, Sender, Setup, header};

pub(crate) const SETUP: Setup = Setup {
    secret_from: None,
    steps: "On GitHub, open Settings > Webhooks > Add webhook. Enter the URL as Payload URL and \
        the secret as Secret, choose application/json, and pick the events.",
};

const SIGNATURE: &str = "x-hub-signature-256";

pub struct GitHub;

impl Sender for GitHub {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        BodySignature::sha256("sha256=", Encoding::Hex).verify(call, SIGNATURE, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE, "x-hub-signature"]
    }

    fn handshake(&self, event: &Event) -> Option<Handshake> {
        (header(event, "x-github-event")? == "ping").then_some(Handshake::Skip("GitHub's ping starts nothing"))
    }

    fn delivery_id(&self, event: &Event) -> Option<String> {
        header(event, "x-github-delivery")
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }
}
