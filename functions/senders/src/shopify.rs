//! Shopify: a signature of the body in base64, under either of two header names.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::mac::{BodySignature, Encoding};
use crate::{Call, ProofError, Scheme, Sender, Setup, header};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "shopify",
    label: "Shopify",
    setup: Setup {
        secret_from: Some("the app's client secret, or the key shown under the shop's webhooks"),
        steps: "In Shopify, subscribe to the topics with the URL, in JSON format.",
    },
    is_for_scripts: false,
    hint_headers: &[SIGNATURES[0]],
    build: |_| Ok(Box::new(Shopify)),
};

const SIGNATURES: [&str; 2] = ["x-shopify-hmac-sha256", "shopify-hmac-sha256"];

struct Shopify;

impl Sender for Shopify {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        let [usual, other] = SIGNATURES;
        let name = if call.header(usual).is_err() && call.header(other).is_ok() { other } else { usual };
        BodySignature::sha256("", Encoding::Base64).verify(call, name, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        SIGNATURES.into()
    }

    fn delivery_id(&self, event: &Event) -> Option<String> {
        header(event, "x-shopify-webhook-id").or_else(|| header(event, "shopify-webhook-id"))
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{BODY, SECRET, check};

    #[test]
    fn a_signed_body_is_proved() {
        check(SCHEME, SECRET, &[("x-shopify-hmac-sha256", "dXEH6g6yUJ/CESIczphLijdXC211hsIsRvQ3nIsEPhc=")], BODY, None);
    }
}
