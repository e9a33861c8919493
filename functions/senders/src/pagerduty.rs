//! PagerDuty: one signature of the body for each secret that is in use.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{Algorithm, Encoding};
use crate::{Call, Refusal, Sender, Setup, field, header};

pub(crate) const SETUP: Setup = Setup {
    secret_from: Some("the secret that is shown once, when the webhook is added"),
    steps: "In PagerDuty, open Integrations > Generic Webhooks (v3) > New Webhook, and enter the URL.",
};

const SIGNATURE: &str = "x-pagerduty-signature";

pub(crate) struct PagerDuty;

impl Sender for PagerDuty {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        let candidates = call.list(SIGNATURE, ',')?.filter_map(|item| Encoding::Hex.decode("v1=", item));
        Algorithm::Sha256.verify(secret.expose().as_bytes(), &[&call.body], candidates)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE]
    }

    /// The body's id is signed, and the header's is not.
    fn delivery_id(&self, event: &Event) -> Option<String> {
        field(event, &["event", "id"]).or_else(|| header(event, "x-webhook-id"))
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }
}
