//! Callers of Missy's webhook channel: a signature of the body, or of the time and the body.

use hookwake_core::Secret;
use hookwake_core::event::CallHead;

use crate::mac::{Algorithm, Encoding};
use crate::{Call, ProofError, Sender, Setup};

pub(crate) const SIGNATURE: &str = "x-missy-signature";
const TIMESTAMP: &str = "x-missy-timestamp";

pub struct Missy;

impl Sender for Missy {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        let candidate = Encoding::Hex.decode("sha256=", call.header(SIGNATURE)?);
        let key = secret.expose().as_bytes();
        let Ok(sent) = call.header(TIMESTAMP) else { return Algorithm::Sha256.verify(key, &[&call.body], candidate) };
        call.check_seconds(sent)?;
        Algorithm::Sha256.verify(key, &[sent.as_bytes(), b".", &call.body], candidate)
    }

    /// Missy's contract keeps the signature with the message.
    fn proof_headers(&self) -> Vec<&str> {
        Vec::new()
    }
}

impl Missy {
    pub const SETUP: Setup = Setup {
        secret_from: None,
        steps: "POST {\"prompt\": \"…\"} to the URL as application/json, with the header \
            \"X-Missy-Signature: sha256=HEX\", where HEX is the HMAC-SHA256 of the body, keyed with the secret.",
    };

    /// The id by which a replay is detected. A signature that includes a time is good for only one call.
    pub fn replay_id(&self, call: &CallHead) -> Option<String> {
        call.headers.get(TIMESTAMP)?;
        call.headers.get(SIGNATURE).map(|signature| signature.trim().to_ascii_lowercase())
    }
}
