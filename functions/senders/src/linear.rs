//! Linear: a signature of the body, which holds the time.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::{Event, EventPath};
use http::StatusCode;

use crate::mac::{BodySignature, Encoding};
use crate::{Call, ProofError, Scheme, Sender, Setup, header};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "linear",
    label: "Linear",
    setup: Setup {
        secret_from: Some("the webhook's Signing secret"),
        steps: "In Linear, open Settings > API > Webhooks > New webhook, and enter the URL.",
    },
    is_for_scripts: false,
    hint_headers: &[SIGNATURE],
    build: |_| Ok(Box::new(Linear)),
};

const SIGNATURE: &str = "linear-signature";
/// Linear retries after a minute, an hour and six hours, and a retry may carry the first try's time.
const MAX_AGE: Duration = Duration::from_hours(8);

struct Linear;

impl Sender for Linear {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        BodySignature::sha256("", Encoding::Hex).verify(call, SIGNATURE, secret)?;
        let mut verdict = Ok(());
        Event::select_in_json(&call.body, &[&EventPath::in_body(&["webhookTimestamp"])], &mut |_, sent| {
            verdict = call.check_time(sent.as_scalar().and_then(|millis| millis.parse().ok()), MAX_AGE);
        });
        verdict
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE]
    }

    fn delivery_id(&self, event: &Event) -> Option<String> {
        header(event, "linear-delivery")
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }

    /// Linear counts no other status as success.
    fn accepted_status(&self) -> StatusCode {
        StatusCode::OK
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
