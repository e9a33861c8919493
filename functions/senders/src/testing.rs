//! Helpers for the test vector in each sender's file.

use hookwake_core::{Secret, Timestamp};
use http::Request;

use crate::{Call, Options, ProofError, Scheme};

/// GitHub's published example. The other senders that sign only the body use it too.
pub(crate) const SECRET: &str = "It's a Secret to Everybody";
pub(crate) const BODY: &str = "Hello, World!";
pub(crate) const DIGEST: &str = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

pub(crate) fn with_call<T>(headers: &[(&str, &str)], body: &str, seconds: i64, work: impl FnOnce(&Call<'_>) -> T) -> T {
    let request = headers.iter().fold(Request::post("/"), |request, (name, value)| request.header(*name, *value));
    let (request, connector) = (request.body(()).unwrap().into_parts().0, "c".parse().unwrap());
    work(&Call::new(&connector, &request, body.to_owned().into(), Timestamp::from_millis(seconds * 1000)).unwrap())
}

/// Asserts that the call is proved, and that it is refused with another body or 301 seconds away from `signed_at`.
pub(crate) fn check(scheme: Scheme, secret: &str, headers: &[(&str, &str)], body: &str, signed_at: Option<i64>) {
    let secret = Secret::parse(secret).unwrap();
    let verify_token = Secret::parse("x").filter(|_| scheme.needs_verify_token());
    let sender = scheme.sender(Options { verify_token, ..Options::default() }).unwrap();
    let verify = |body: &str, late: i64| {
        with_call(headers, body, signed_at.unwrap_or(0) + late, |call| sender.verify(call, &secret))
    };
    assert_eq!([verify(body, -300), verify(body, 0), verify(body, 300)], [Ok(()), Ok(()), Ok(())]);
    assert_eq!(verify(&format!("{body} "), 0), Err(ProofError::WrongSignature));
    for late in [-301, 301] {
        assert_eq!(matches!(verify(body, late), Err(ProofError::Stale(_))), signed_at.is_some());
    }
}
