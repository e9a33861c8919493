//! Scripts and CI jobs: the secret itself, as a bearer token.

use hookwake_core::Secret;
use hookwake_core::access::bearer;

use crate::{Call, Refusal, Sender};

pub(crate) const SETUP: &str = "POST to the URL with the header \"Authorization: Bearer SECRET\".";

pub(crate) struct Bearer;

impl Sender for Bearer {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        let token = bearer(call.headers).ok_or_else(|| Refusal::Missing("bearer token".to_owned()))?;
        secret.matches(token.as_bytes()).then_some(()).ok_or(Refusal::WrongToken)
    }
}
