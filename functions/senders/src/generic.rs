//! The schemes for scripts, CI jobs and services that have no file of their own in this crate.

use hookwake_core::Secret;
use hookwake_core::extract::bearer;
use http::HeaderName;

use crate::mac::BodySignature;
use crate::proof::{CREDENTIAL_PARAMETER, check_token};
use crate::scheme::required;
use crate::{Call, ProofError, Scheme, Sender, Setup};

pub(crate) const BEARER: Scheme = Scheme {
    name: "bearer",
    label: "A script, with a bearer token",
    setup: Setup { secret_from: None, steps: "POST to the URL with the header \"Authorization: Bearer SECRET\"." },
    is_for_scripts: true,
    hint_headers: &[],
    build: |_| Ok(Box::new(Bearer)),
};

pub(crate) const HEADER: Scheme = Scheme {
    name: "header",
    label: "A token in a header",
    setup: Setup { secret_from: None, steps: "POST to the URL with the secret as the value of that header." },
    build: |options| Ok(Box::new(Header(options.header()?))),
    ..BEARER
};

pub(crate) const QUERY: Scheme = Scheme {
    name: "query",
    label: "A token in the URL",
    setup: Setup {
        secret_from: None,
        steps: "POST to the URL with token=SECRET in its query. \
            Proxies log URLs, so use this only if there is no other way.",
    },
    build: |_| Ok(Box::new(Query)),
    ..BEARER
};

pub(crate) const HMAC: Scheme = Scheme {
    name: "hmac",
    label: "Any HMAC signature",
    setup: Setup {
        secret_from: None,
        steps: "POST to the URL with the HMAC of the body, keyed with the secret, in that header.",
    },
    build: |options| {
        let header = options.header()?;
        let signature = BodySignature {
            algorithm: required("algorithm", &mut options.algorithm)?,
            encoding: required("encoding", &mut options.encoding)?,
            prefix: options.prefix.take().unwrap_or_default().into(),
        };
        Ok(Box::new(Hmac { header, signature }))
    },
    ..BEARER
};

struct Bearer;

impl Sender for Bearer {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        check_token(bearer(call.headers).ok_or_else(|| ProofError::Missing("bearer token".to_owned()))?, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        Vec::new()
    }
}

struct Header(HeaderName);

impl Sender for Header {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        check_token(call.header(self.0.as_str())?, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![self.0.as_str()]
    }
}

struct Query;

impl Sender for Query {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        let token = call.query.get(CREDENTIAL_PARAMETER);
        check_token(token.ok_or_else(|| ProofError::Missing("token in its query".to_owned()))?, secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        Vec::new()
    }
}

struct Hmac {
    header: HeaderName,
    signature: BodySignature,
}

impl Sender for Hmac {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        self.signature.verify(call, self.header.as_str(), secret)
    }

    fn proof_headers(&self) -> Vec<&str> {
        vec![self.header.as_str()]
    }
}
