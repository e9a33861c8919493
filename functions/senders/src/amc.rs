//! AMC's adapter, pushing a message to its receiver.

use hookwake_core::Secret;

use crate::mac::{BodySignature, Encoding};
use crate::{Call, Refusal, Sender, Setup};

const SIGNATURE: &str = "x-amc-signature";

pub struct Amc;

impl Amc {
    pub const SETUP: Setup = Setup {
        secret_from: None,
        steps: "Give AMC's adapter the URL as AMC_WEBHOOK_URL and the secret as AMC_WEBHOOK_SECRET, and restart it.",
    };
}

impl Sender for Amc {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        BodySignature::sha256("sha256=", Encoding::Hex).verify(call, SIGNATURE, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE]
    }
}
