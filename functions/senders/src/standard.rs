//! Standard Webhooks, as Svix, OpenAI and Anthropic send it, under either family of headers.

use std::time::Duration;

use base64::prelude::*;
use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{Algorithm, Encoding};
use crate::{Call, Handshake, Refusal, Sender, Setup, header};

pub(crate) const SETUP: Setup = Setup {
    secret_from: Some("the endpoint's signing secret, which starts with whsec_"),
    steps: "Add an endpoint with the URL at the sender.",
};

pub(crate) struct Standard;

impl Sender for Standard {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        let is_svix = call.header("webhook-signature").is_err() && call.header("svix-signature").is_ok();
        let name = |part: &str| format!("{}-{part}", if is_svix { "svix" } else { "webhook" });
        let signatures = call.list(&name("signature"), ' ')?;
        let (id, sent) = (call.header(&name("id"))?, call.header(&name("timestamp"))?);
        call.check_seconds(sent)?;
        let candidates = signatures.filter_map(|item| Encoding::Base64.decode("v1,", item));
        Algorithm::Sha256.verify(&key(secret)?, &[id.as_bytes(), b".", sent.as_bytes(), b".", &call.body], candidates)
    }

    fn fault_of(&self, secret: &Secret) -> Option<&'static str> {
        key(secret).err().map(|_| "its secret is not base64, so it proves no call")
    }

    fn callback_key(&self, secret: &Secret) -> Vec<u8> {
        key(secret).unwrap_or_else(|_| secret.expose().into())
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec!["webhook-signature", "svix-signature"]
    }

    /// The endpoint verification extension. Its key is derived, so its answer signs no message.
    fn unproved_handshake(&self, call: &Call<'_>, secret: &Secret) -> Option<Handshake> {
        let challenge = call.header("webhook-challenge").ok()?;
        let key = Algorithm::Sha256.sign(&key(secret).ok()?, &[b"wev-v1"]).ok()?;
        let response = BASE64_STANDARD.encode(Algorithm::Sha256.sign(&key, &[challenge.as_bytes()]).ok()?);
        Some(Handshake::Header("webhook-challenge-response", format!("v1,{response}").try_into().ok()?))
    }

    fn delivery_id(&self, event: &Event) -> Option<String> {
        header(event, "webhook-id").or_else(|| header(event, "svix-id"))
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(15))
    }
}

fn key(secret: &Secret) -> Result<Vec<u8>, Refusal> {
    let text = secret.expose().trim();
    let key = Encoding::Base64.decode("", text.strip_prefix("whsec_").unwrap_or(text));
    key.filter(|key| !key.is_empty()).ok_or(Refusal::UnusableSecret)
}
