//! GitHub: a signature of the body, and a delivery id that a redelivery repeats.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{BodySignature, Encoding};
use crate::{Call, Handshake, ProofError, Scheme, Sender, Setup, header};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "github",
    label: "GitHub",
    setup: Setup {
        secret_from: None,
        steps: "On GitHub, open Settings > Webhooks > Add webhook. Enter the URL as Payload URL and \
            the secret as Secret, choose application/json, and pick the events.",
    },
    is_for_scripts: false,
    hint_headers: &[SIGNATURE],
    build: |_| Ok(Box::new(GitHub)),
};

pub(crate) const SIGNATURE: &str = "x-hub-signature-256";

pub struct GitHub;

impl Sender for GitHub {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{BODY, DIGEST, SECRET, check};

    #[test]
    fn the_published_example_is_proved() {
        check(SCHEME, SECRET, &[(SIGNATURE, &format!("sha256={DIGEST}"))], BODY, None);
    }
}
