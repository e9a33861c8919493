//! AMC's adapter, which signs the body of each message that it pushes.

use hookwake_core::Secret;

use crate::mac::{BodySignature, Encoding};
use crate::{Call, ProofError, Sender, Setup};

pub(crate) const SIGNATURE: &str = "x-amc-signature";

pub struct Amc;

impl Amc {
    pub const SETUP: Setup = Setup {
        secret_from: None,
        steps: "Give AMC's adapter the URL as AMC_WEBHOOK_URL and the secret as AMC_WEBHOOK_SECRET, and restart it.",
    };
}

impl Sender for Amc {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        BodySignature::sha256("sha256=", Encoding::Hex).verify(call, SIGNATURE, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE]
    }
}
