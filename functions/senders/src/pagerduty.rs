//! PagerDuty: one signature of the body for each secret that is in use.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{Algorithm, Encoding};
use crate::{Call, ProofError, Scheme, Sender, Setup, field, header};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "pagerduty",
    label: "PagerDuty",
    setup: Setup {
        secret_from: Some("the secret that is shown once, when the webhook is added"),
        steps: "In PagerDuty, open Integrations > Generic Webhooks (v3) > New Webhook, and enter the URL.",
    },
    is_for_scripts: false,
    hint_headers: &[SIGNATURE],
    build: |_| Ok(Box::new(PagerDuty)),
};

const SIGNATURE: &str = "x-pagerduty-signature";

struct PagerDuty;

impl Sender for PagerDuty {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        let candidates = call.list(SIGNATURE, ',')?.filter_map(|item| Encoding::Hex.decode("v1=", item));
        Algorithm::Sha256.verify(secret.expose().as_bytes(), &[&call.body], candidates)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE]
    }

    /// Prefers the id in the body, which is signed, to the id in the header.
    fn delivery_id(&self, event: &Event) -> Option<String> {
        field(event, &["event", "id"]).or_else(|| header(event, "x-webhook-id"))
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{BODY, DIGEST, SECRET, check};

    #[test]
    fn any_one_of_the_signatures_proves_a_call() {
        check(SCHEME, SECRET, &[(SIGNATURE, &format!("v1=00, v1={DIGEST}"))], BODY, None);
    }
}
