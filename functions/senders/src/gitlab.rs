//! GitLab: its secret token as it is, or Standard Webhooks with a signing token.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::proof::check_token;
use crate::standard::Standard;
use crate::{Call, Refusal, Sender, Setup, header};

pub(crate) const SETUP: Setup = Setup {
    secret_from: None,
    steps: "On GitLab, open Settings > Webhooks > Add new webhook. Enter the URL, and the secret \
        as Secret token, and pick the triggers.",
};

const TOKEN: &str = "x-gitlab-token";

pub(crate) struct GitLab;

impl Sender for GitLab {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        let by_token = call.header(TOKEN).and_then(|token| check_token(token, secret));
        if by_token.is_err() && call.header("webhook-signature").is_ok() {
            Standard.verify(call, secret)
        } else {
            by_token
        }
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![TOKEN, "webhook-signature"]
    }

    fn delivery_id(&self, event: &Event) -> Option<String> {
        header(event, "webhook-id").or_else(|| header(event, "idempotency-key"))
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }
}
