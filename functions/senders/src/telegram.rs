//! Telegram: the secret itself, in a header.

use hookwake_core::Secret;
use http::StatusCode;

use crate::proof::check_token;
use crate::{Call, ProofError, Sender};

pub(crate) const TOKEN: &str = "x-telegram-bot-api-secret-token";

pub struct Telegram;

impl Sender for Telegram {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        check_token(call.header(TOKEN)?, secret)
    }

    fn secret_problem(&self, secret: &Secret) -> Option<&'static str> {
        let secret = secret.expose();
        let fits = secret.len() <= 256 && secret.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        (!fits).then_some("Telegram takes only a secret of up to 256 letters, digits, dashes and underscores")
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![TOKEN]
    }

    fn accepted_status(&self) -> StatusCode {
        StatusCode::OK
    }
}
