//! Pages that keep themselves up to date. The script asks for the page again, with the revision that it shows.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use hookwake_core::{ApiError, Timestamp};
use hookwake_story::revision::{self, Reading, Revision};
use maud::{Markup, html};

use crate::session::Session;

const REVISION_HEADER: &str = "hookwake-revision";

/// The session of a live page. As an extractor, it answers 204 if nothing has changed since the page's revision, and
/// 429 if the page has used up its budget of reads.
pub(crate) struct Live(pub(crate) Session, pub(crate) Reading);

impl<S: Sync> FromRequestParts<S> for Live {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let session = Session::from_request_parts(parts, state).await?;
        let known = parts.headers.get(REVISION_HEADER).and_then(|value| Revision::parse(value.to_str().ok()?));
        if known.as_ref().is_some_and(|known| known.is_over_budget(session.cx.now())) {
            return Err(StatusCode::TOO_MANY_REQUESTS.into_response());
        }
        match revision::look(&session.cx, known.as_ref()).await {
            Ok(Some(reading)) => Ok(Self(session, reading)),
            Ok(None) => Err(StatusCode::NO_CONTENT.into_response()),
            Err(error) => Err(ApiError::from(error).into_response()),
        }
    }
}

impl Session {
    /// The sign that the page refreshes its `data-live` elements. Call this after the page's last read, since it charges
    /// for the rows. `expires_at` is when time alone changes what the page shows.
    pub(crate) fn live_sign(&self, reading: Reading, expires_at: Option<Timestamp>) -> Markup {
        html! { span #live-sign .live hidden data-revision=[reading.finish(&self.cx, expires_at)] { "Live" } }
    }
}
