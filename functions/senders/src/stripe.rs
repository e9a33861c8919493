//! Stripe: signatures of the time and the body, keyed with the whole `whsec_` text.

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{Algorithm, Encoding};
use crate::{Call, ProofError, Scheme, Sender, Setup, field};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "stripe",
    label: "Stripe",
    setup: Setup {
        secret_from: Some("the endpoint's Signing secret, which starts with whsec_"),
        steps: "In Stripe's Workbench, open Webhooks, add a destination with the URL, and pick the events.",
    },
    is_for_scripts: false,
    hint_headers: &[SIGNATURE],
    build: |_| Ok(Box::new(Stripe)),
};

const SIGNATURE: &str = "stripe-signature";

struct Stripe;

impl Sender for Stripe {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        let sent = call.list(SIGNATURE, ',')?.find_map(|item| item.strip_prefix("t="));
        let sent = sent.ok_or_else(|| ProofError::Missing(format!("t in its {SIGNATURE} header")))?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::check;

    #[test]
    fn a_signature_from_the_stripe_sdk_is_proved() {
        let signature = "t=1700000000,v1=c89214b5b5da833daed6f0b8c5bb6bd58cea9022bd80ccc78230f3942d632925";
        check(SCHEME, "whsec_test", &[("stripe-signature", signature)], r#"{"id":"evt_1"}"#, Some(1_700_000_000));
    }
}
