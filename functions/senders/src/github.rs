//! GitHub: a signature of the body, and a delivery id that a redelivery repeats.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::{Call, Refusal, Sender, mac};

pub(crate) const SETUP: &str = "On GitHub, open Settings > Webhooks > Add webhook. Enter the URL as Payload URL and \
    the secret as Secret, choose application/json, and pick the events.";

const SIGNATURE: &str = "x-hub-signature-256";

pub(crate) struct GitHub;

impl Sender for GitHub {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        mac::verify_sha256(secret.expose().as_bytes(), &[&call.body], mac::from_hex("sha256=", call.header(SIGNATURE)?))
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE, "x-hub-signature"]
    }

    fn delivery_id(&self, event: &Event) -> Option<String> {
        event.head().headers.get("x-github-delivery").map(str::to_owned)
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }
}
