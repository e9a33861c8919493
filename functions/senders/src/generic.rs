//! Scripts, CI jobs and senders that have no scheme of their own here.

use hookwake_access::bearer;
use hookwake_core::Secret;
use http::HeaderName;

use crate::mac::BodySignature;
use crate::proof::{CREDENTIAL_PARAMETER, check_token};
use crate::{Call, Refusal, Sender, Setup};

pub(crate) const BEARER_SETUP: Setup =
    Setup { secret_from: None, steps: "POST to the URL with the header \"Authorization: Bearer SECRET\"." };
pub(crate) const HEADER_SETUP: Setup =
    Setup { secret_from: None, steps: "POST to the URL with the secret as the value of that header." };
pub(crate) const QUERY_SETUP: Setup = Setup {
    secret_from: None,
    steps: "POST to the URL with token=SECRET in its query. Proxies log URLs, so use this only if there is no other way.",
};
pub(crate) const HMAC_SETUP: Setup = Setup {
    secret_from: None,
    steps: "POST to the URL with the HMAC of the body, keyed with the secret, in that header.",
};

pub(crate) struct Bearer;

impl Sender for Bearer {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        check_token(bearer(call.headers).ok_or_else(|| Refusal::Missing("bearer token".to_owned()))?, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        Vec::new()
    }
}

pub(crate) struct Header(pub(crate) HeaderName);

impl Sender for Header {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        check_token(call.header(self.0.as_str())?, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![self.0.as_str()]
    }
}

pub(crate) struct Query;

impl Sender for Query {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        let token = call.query.get(CREDENTIAL_PARAMETER);
        check_token(token.ok_or_else(|| Refusal::Missing("token in its query".to_owned()))?, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        Vec::new()
    }
}

pub(crate) struct Hmac {
    pub(crate) header: HeaderName,
    pub(crate) signature: BodySignature,
}

impl Sender for Hmac {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal> {
        self.signature.verify(call, self.header.as_str(), secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![self.header.as_str()]
    }
}
