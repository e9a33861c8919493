//! AMC's adapter, pushing a message to its receiver.

use hookwake_core::Secret;

use crate::mac::{BodySignature, Encoding};
use crate::{Call, Refusal, Sender};

const SIGNATURE: &str = "x-amc-signature";

pub struct Amc;

impl Sender for Amc {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        BodySignature::sha256("sha256=", Encoding::Hex).verify(call, SIGNATURE, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![SIGNATURE]
    }
}
