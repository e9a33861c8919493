//! Sentry: a signature of the body. Its request id changes with every try.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::{Event, Found};
use sha2::{Digest, Sha256};

use crate::mac::{BodySignature, Encoding};
use crate::{Call, ProofError, Scheme, Sender, Setup};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "sentry",
    label: "Sentry",
    setup: Setup {
        secret_from: Some("the integration's Client Secret"),
        steps: "In Sentry, make an internal integration under Settings > Custom Integrations, with the URL \
            as Webhook URL.",
    },
    is_for_scripts: false,
    hint_headers: &[SIGNATURE],
    build: |_| Ok(Box::new(Sentry)),
};

const SIGNATURE: &str = "sentry-hook-signature";

struct Sentry;

impl Sender for Sentry {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        BodySignature::sha256("", Encoding::Hex).verify(call, SIGNATURE, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE]
    }

    fn delivery_id(&self, event: &Event) -> Option<String> {
        let Found::Text(body) = event.source() else { return None };
        Some(hex::encode(Sha256::digest(body)))
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{BODY, DIGEST, SECRET, check};

    #[test]
    fn a_signed_body_is_proved() {
        check(SCHEME, SECRET, &[(SIGNATURE, DIGEST)], BODY, None);
    }
}
