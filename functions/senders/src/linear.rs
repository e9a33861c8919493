//! Linear: a signature of the body, which holds the time.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::{Event, EventPath};
use http::StatusCode;

use crate::mac::{BodySignature, Encoding};
use crate::{Call, Refusal, Sender, Setup, header};

pub(crate) const SETUP: Setup = Setup {
    secret_from: Some("the webhook's Signing secret"),
    steps: "In Linear, open Settings > API > Webhooks > New webhook, and enter the URL.",
};

const SIGNATURE: &str = "linear-signature";
/// Linear retries after a minute, an hour and six hours, and a retry may carry the first try's time.
const MAX_AGE: Duration = Duration::from_hours(8);

pub(crate) struct Linear;

impl Sender for Linear {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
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

    /// It counts no other status as success.
    fn accepted_status(&self) -> StatusCode {
        StatusCode::OK
    }
}
