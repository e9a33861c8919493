//! Slack: a signature of the time and the body, and a signed challenge that checks the URL.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{Algorithm, Encoding};
use crate::{Call, Handshake, ProofError, Scheme, Sender, Setup, field};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "slack",
    label: "Slack",
    setup: Setup {
        secret_from: Some("the app's Signing Secret, under Basic Information"),
        steps: "In the Slack app's Event Subscriptions, enter the URL as Request URL, and pick the events.",
    },
    is_for_scripts: false,
    hint_headers: &[SIGNATURE],
    build: |_| Ok(Box::new(Slack)),
};

const SIGNATURE: &str = "x-slack-signature";

pub struct Slack;

impl Sender for Slack {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::check;

    #[test]
    fn the_published_example_is_proved() {
        let body = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V\
            &channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=\
            &response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN\
            &trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
        let headers = [
            ("x-slack-request-timestamp", "1531420618"),
            ("x-slack-signature", "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"),
        ];
        check(SCHEME, "8f742231b10e8888abcd99yyyzzz85a5", &headers, body, Some(1_531_420_618));
    }
}
