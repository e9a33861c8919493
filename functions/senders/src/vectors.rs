//! The senders' published examples, at the time that each was signed.

use hookwake_core::{Secret, Timestamp};
use http::Request;

use crate::{Call, Handshake, Options, Refusal, Scheme, Sender};

/// GitHub's example, which senders that sign only the body share.
const SECRET: &str = "It's a Secret to Everybody";
const BODY: &str = "Hello, World!";
const DIGEST: &str = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
const STANDARD_SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

fn with_call<T>(headers: &[(&str, &str)], body: &str, seconds: i64, work: impl FnOnce(&Call<'_>) -> T) -> T {
    let request = headers.iter().fold(Request::post("/"), |request, (name, value)| request.header(*name, *value));
    let (request, connector) = (request.body(()).unwrap().into_parts().0, "c".parse().unwrap());
    work(&Call::new(&connector, &request, body.to_owned().into(), Timestamp::from_millis(seconds * 1000)).unwrap())
}

fn sender(scheme: Scheme) -> Box<dyn Sender> {
    let verify_token = Secret::parse("x").filter(|_| scheme == Scheme::Meta);
    scheme.sender(Options { verify_token, ..Options::default() }).unwrap()
}

/// It passes as published, and not with another body or, if it has a time, 301 seconds from it.
fn check(scheme: Scheme, secret: &str, headers: &[(&str, &str)], body: &str, signed_at: Option<i64>) {
    let secret = Secret::parse(secret).unwrap();
    let verify = |body: &str, late: i64| {
        with_call(headers, body, signed_at.unwrap_or(0) + late, |call| sender(scheme).verify(call, &secret))
    };
    assert_eq!([verify(body, -300), verify(body, 0), verify(body, 300)], [Ok(()), Ok(()), Ok(())], "{scheme:?}");
    assert_eq!(verify(&format!("{body} "), 0), Err(Refusal::WrongSignature), "{scheme:?}");
    for late in [-301, 301] {
        assert_eq!(matches!(verify(body, late), Err(Refusal::Stale(_))), signed_at.is_some(), "{scheme:?}");
    }
}

#[test]
fn signatures_of_the_body() {
    for (scheme, header, value) in [
        (Scheme::Github, "x-hub-signature-256", format!("sha256={DIGEST}")),
        (Scheme::Meta, "x-hub-signature-256", format!("sha256={DIGEST}")),
        (Scheme::Linear, "linear-signature", DIGEST.to_owned()),
        (Scheme::Sentry, "sentry-hook-signature", DIGEST.to_owned()),
        (Scheme::Pagerduty, "x-pagerduty-signature", format!("v1=00, v1={DIGEST}")),
        (Scheme::Shopify, "x-shopify-hmac-sha256", "dXEH6g6yUJ/CESIczphLijdXC211hsIsRvQ3nIsEPhc=".to_owned()),
    ] {
        check(scheme, SECRET, &[(header, &value)], BODY, None);
    }
}

#[test]
fn slack() {
    let body = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V\
        &channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=\
        &response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN\
        &trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    let headers = [
        ("x-slack-request-timestamp", "1531420618"),
        ("x-slack-signature", "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"),
    ];
    check(Scheme::Slack, "8f742231b10e8888abcd99yyyzzz85a5", &headers, body, Some(1_531_420_618));
}

#[test]
fn standard_webhooks_and_gitlab_with_a_signing_token() {
    let headers = [
        ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
        ("webhook-timestamp", "1614265330"),
        ("webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
    ];
    for scheme in [Scheme::Standard, Scheme::Gitlab] {
        check(scheme, STANDARD_SECRET, &headers, r#"{"test": 2432232314}"#, Some(1_614_265_330));
    }
}

#[test]
fn standard_webhooks_endpoint_verification() {
    let headers = [("webhook-challenge", "0njH7N3kV5eXPB+/eh+eoA2Ahvz2JgNp0iC/BLOl6yM=")];
    let secret = Secret::parse(STANDARD_SECRET).unwrap();
    let answer = with_call(&headers, "", 0, |call| sender(Scheme::Standard).unproved_handshake(call, &secret));
    let expected = "v1,2WoO4Z1kjgoudcvk4PX/8LDD6FNJDEUHMtYqZpNx/FA=".parse().unwrap();
    assert_eq!(answer, Some(Handshake::Header("webhook-challenge-response", expected)));
}

#[test]
fn svix() {
    let headers = [
        ("svix-id", "msg_loFOjxBNrRLzqYUf"),
        ("svix-timestamp", "1731705121"),
        ("svix-signature", "v1,rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0="),
    ];
    let body = r#"{"event_type":"ping","data":{"success":true}}"#;
    check(Scheme::Standard, "whsec_plJ3nmyCDGBKInavdOK15jsl", &headers, body, Some(1_731_705_121));
}

/// Stripe publishes none; this one agrees with its SDK.
#[test]
fn stripe() {
    let signature = "t=1700000000,v1=c89214b5b5da833daed6f0b8c5bb6bd58cea9022bd80ccc78230f3942d632925";
    check(Scheme::Stripe, "whsec_test", &[("stripe-signature", signature)], r#"{"id":"evt_1"}"#, Some(1_700_000_000));
}
