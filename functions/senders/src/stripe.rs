//! Stripe: signatures of the time and the body, keyed with the whole `whsec_` text.

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{Algorithm, Encoding};
use crate::{Call, Refusal, Sender, Setup, field};

pub(crate) const SETUP: Setup = Setup {
    secret_from: Some("the endpoint's Signing secret, which starts with whsec_"),
    steps: "In Stripe's Workbench, open Webhooks, add a destination with the URL, and pick the events.",
};

const SIGNATURE: &str = "stripe-signature";

pub(crate) struct Stripe;

impl Sender for Stripe {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        let sent = call.list(SIGNATURE, ',')?.find_map(|item| item.strip_prefix("t="));
        let sent = sent.ok_or_else(|| Refusal::Missing(format!("t in its {SIGNATURE} header")))?;
        call.check_seconds(sent)?;
        let candidates = call.list(SIGNATURE, ',')?.filter_map(|item| Encoding::Hex.decode("v1=", item));
        Algorithm::Sha256.verify(secret.expose().as_bytes(), &[sent.as_bytes(), b".", &call.body], candidates)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE]
    }

    fn delivery_id(&self, event: &Event) -> Option<String> {
        field(event, &["id"])
    }
}
