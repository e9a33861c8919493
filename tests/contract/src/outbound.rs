//! The `Http` port, against a peer that answers so:
//!
//! - `/echo`: the body. `x-method`, `x-target`, `x-length` and `x-note` repeat the request's method,
//!   path and query, `content-length` and `x-note`.
//! - `/status/{code}`: that status, no body, and `location: /echo`.
//! - `/silent`: nothing.
//! - `/stalled`: 200 and 1,000 bytes of a chunked body that goes no further.
//! - `/broken`: the same, and then the connection is cut.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use hookwake_core::destination::{Destination, Network};
use hookwake_core::limits::MIB;
use hookwake_core::ports::{HttpAnswer, HttpCall, HttpError};
use http::{HeaderMap, HeaderValue, Method};

use crate::clock::lasts;
use crate::{Bench, pattern, same};

pub(crate) async fn a_request_arrives_as_it_was_made(bench: &Bench) -> Result<()> {
    let mut call = HttpCall { method: Method::PUT, body: pattern(3 * MIB), ..get(bench, "/echo?a=%2F&b=é#part")? };
    call.headers.insert("x-note", HeaderValue::from_static("one; two=\"3\""));
    let answer = bench.cx.http().send(call).await?;
    same(
        ["x-method", "x-target", "x-length", "x-note"].map(|name| header(&answer, name)),
        ["PUT", "/echo?a=%2F&b=%C3%A9", "3145728", "one; two=\"3\""],
    )?;
    ensure!(answer.body == pattern(3 * MIB) && !answer.is_cut, "the body changed");
    Ok(())
}

pub(crate) async fn a_request_may_have_no_body(bench: &Bench) -> Result<()> {
    for method in [Method::GET, Method::HEAD, Method::POST, Method::DELETE] {
        let answer = bench.cx.http().send(HttpCall { method: method.clone(), ..get(bench, "/echo")? }).await?;
        same((header(&answer, "x-method"), answer.body.len()), (method.as_str(), 0))?;
    }
    Ok(())
}

pub(crate) async fn any_status_is_an_answer(bench: &Bench) -> Result<()> {
    for status in [200, 204, 404, 429, 503] {
        same(bench.cx.http().send(get(bench, &format!("/status/{status}"))?).await?.status, status)?;
    }
    Ok(())
}

pub(crate) async fn a_redirect_is_not_followed(bench: &Bench) -> Result<()> {
    for status in [301, 302, 303, 307, 308] {
        let answer = bench.cx.http().send(get(bench, &format!("/status/{status}"))?).await?;
        same((answer.status.as_u16(), header(&answer, "location")), (status, "/echo"))?;
    }
    Ok(())
}

pub(crate) async fn an_answer_is_cut_only_past_its_limit(bench: &Bench) -> Result<()> {
    for (max_response_bytes, is_cut) in [(100_000, false), (99_999, true), (0, true)] {
        let call =
            HttpCall { method: Method::POST, body: pattern(100_000), max_response_bytes, ..get(bench, "/echo")? };
        let answer = bench.cx.http().send(call).await?;
        same((answer.body.len(), answer.is_cut), (max_response_bytes, is_cut))?;
        ensure!(answer.body == pattern(max_response_bytes), "the body changed");
    }
    Ok(())
}

pub(crate) async fn a_cut_answer_is_not_read_to_its_end(bench: &Bench) -> Result<()> {
    let answer = bench.cx.http().send(HttpCall { max_response_bytes: 999, ..get(bench, "/stalled")? }).await?;
    same((answer.body.len(), answer.is_cut), (999, true))
}

pub(crate) async fn patience_covers_the_head_and_the_body(bench: &Bench) -> Result<()> {
    for path in ["/silent", "/stalled"] {
        let call = HttpCall { timeout: Duration::from_millis(400), ..get(bench, path)? };
        same(lasts(bench, 400..4_000, bench.cx.http().send(call)).await?.err(), Some(HttpError::TimedOut))?;
    }
    Ok(())
}

pub(crate) async fn an_answer_that_breaks_off_is_a_failure(bench: &Bench) -> Result<()> {
    let outcome = bench.cx.http().send(get(bench, "/broken?key=plum")?).await.map(|answer| answer.body.len());
    ensure!(matches!(&outcome, Err(HttpError::Failed(cause)) if !cause.contains("plum")), "it gave {outcome:?}");
    Ok(())
}

fn get(bench: &Bench, target: &str) -> Result<HttpCall> {
    Ok(HttpCall {
        method: Method::GET,
        to: Destination::new(&format!("{}{target}", bench.peer), Network::Anywhere)?,
        headers: HeaderMap::new(),
        body: Bytes::new(),
        timeout: Duration::from_secs(15),
        max_response_bytes: 4 * MIB,
    })
}

fn header<'a>(answer: &'a HttpAnswer, name: &str) -> &'a str {
    answer.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
