//! Meta (WhatsApp, Messenger, Instagram): signed as GitHub signs, after a GET that checks the URL.

use hookwake_core::Secret;
use hookwake_core::event::{Event, EventPath, Found};
use http::StatusCode;
use sha2::{Digest, Sha256};

use crate::github::{self, GitHub};
use crate::scheme::required;
use crate::{Call, Handshake, ProofError, Scheme, Sender, Setup};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "meta",
    label: "Meta",
    setup: Setup {
        secret_from: Some("the App secret, under App settings > Basic"),
        steps: "In the app's Webhooks settings, enter the URL as Callback URL, and the verify token.",
    },
    is_for_scripts: false,
    hint_headers: &[github::SIGNATURE],
    build: |options| Ok(Box::new(Meta { verify_token: required("verifyToken", &mut options.verify_token)? })),
};

struct Meta {
    verify_token: Secret,
}

impl Sender for Meta {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        GitHub.verify(call, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        GitHub.proof_headers()
    }

    fn takes_get(&self) -> bool {
        true
    }

    fn unproved_handshake(&self, call: &Call<'_>, _: &Secret) -> Option<Handshake> {
        let is_known =
            call.query.get("hub.verify_token").is_some_and(|token| self.verify_token.matches(token.as_bytes()));
        Some(match (call.query.get("hub.mode"), call.query.get("hub.challenge")) {
            _ if call.method != "GET" => return None,
            _ if !is_known => Handshake::Forbid("hub.verify_token is not this connector's verifyToken"),
            (Some("subscribe"), Some(challenge)) => Handshake::Echo(challenge.to_owned()),
            _ => Handshake::Forbid("a GET needs hub.mode=subscribe and a hub.challenge"),
        })
    }

    /// Hashes all that the call says of messages, and not only their ids, since a deletion repeats its message's id.
    fn delivery_id(&self, event: &Event) -> Option<String> {
        let paths = [
            &["entry", "*", "changes", "*", "value", "messages", "*", "id"][..],
            &["entry", "*", "messaging", "*", "message", "mid"],
            &["entry", "*", "changes", "*", "value"],
            &["entry", "*", "messaging"],
        ];
        let (mut names_a_message, mut digest) = (false, Sha256::new());
        event.select(&paths.map(EventPath::in_body).each_ref(), &mut |path, found| match (path, found) {
            (0 | 1, _) => names_a_message = true,
            (_, Found::Json(json)) => digest.update(json),
            _ => {}
        });
        names_a_message.then(|| hex::encode(digest.finalize()))
    }

    /// Meta counts no other status as success.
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
        check(SCHEME, SECRET, &[(github::SIGNATURE, &format!("sha256={DIGEST}"))], BODY, None);
    }
}
