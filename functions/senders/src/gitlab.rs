//! GitLab: its secret token as it is, or Standard Webhooks with a signing token.

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;

use crate::proof::check_token;
use crate::standard::Standard;
use crate::{Call, ProofError, Scheme, Sender, Setup, header};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "gitlab",
    label: "GitLab",
    setup: Setup {
        secret_from: None,
        steps: "On GitLab, open Settings > Webhooks > Add new webhook. Enter the URL, and the secret \
            as Secret token, and pick the triggers.",
    },
    is_for_scripts: false,
    hint_headers: &[TOKEN],
    build: |_| Ok(Box::new(GitLab)),
};

const TOKEN: &str = "x-gitlab-token";

struct GitLab;

impl Sender for GitLab {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::check;

    #[test]
    fn a_call_with_a_signing_token_is_proved() {
        let headers = [
            ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            ("webhook-timestamp", "1614265330"),
            ("webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
        ];
        check(
            SCHEME,
            "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
            &headers,
            r#"{"test": 2432232314}"#,
            Some(1_614_265_330),
        );
    }
}
