//! A call before and after its proof. Only a proof makes a [`ProvedCall`].

use bytes::Bytes;
use hookwake_core::event::{BodyError, CallHead, Event, Fields};
use hookwake_core::ids::ConnectorId;
use hookwake_core::{ApiError, Secret};
use http::HeaderMap;
use http::request::Parts;

use crate::Sender;

/// These hold credentials whatever the scheme is.
const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "proxy-authorization", "cookie"];
const CREDENTIAL_PARAMETER: &str = "token";

/// A request to a connector, from anyone.
pub struct Call<'a> {
    method: &'a str,
    pub(crate) headers: &'a HeaderMap,
    query: Fields,
    pub(crate) body: Bytes,
}

/// Why a call is not proved. None of these can reveal what was expected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the call has no {0}")]
    Missing(String),
    #[error("the token is not this connector's secret")]
    WrongToken,
    #[error("the signature does not match this connector's secret and the body")]
    WrongSignature,
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let challenge = match refusal {
            Refusal::WrongToken => r#"Bearer realm="ahpd", error="invalid_token""#,
            _ => r#"Bearer realm="ahpd""#,
        };
        Self::unauthorized("the call is not proved with this connector's secret", challenge)
    }
}

impl<'a> Call<'a> {
    pub fn new(request: &'a Parts, body: Bytes) -> Result<Self, BodyError> {
        let query = Fields::from_form(request.uri.query().unwrap_or_default().as_bytes())?;
        Ok(Self { method: request.method.as_str(), headers: &request.headers, query, body })
    }

    pub fn prove(self, connector: &ConnectorId, sender: &dyn Sender, secret: &Secret) -> Result<ProvedCall, Refusal> {
        sender.verify(&self, secret)?;
        let (mut headers, mut query) = (Fields::from_headers(self.headers), self.query);
        for name in sender.proof_headers().into_iter().chain(CREDENTIAL_HEADERS) {
            headers.remove(name);
        }
        query.remove(CREDENTIAL_PARAMETER);
        let head = CallHead { connector: connector.clone(), method: self.method.to_owned(), headers, query };
        Ok(ProvedCall { head, body: self.body })
    }

    pub(crate) fn header(&self, name: &str) -> Result<&str, Refusal> {
        let value = self.headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok());
        value.map(str::trim).ok_or_else(|| Refusal::Missing(format!("{name} header")))
    }
}

/// A call from someone who holds the secret, with the proof taken out.
pub struct ProvedCall {
    head: CallHead,
    body: Bytes,
}

impl ProvedCall {
    /// The event data, and the exact bytes that it was read from.
    pub fn parse(self) -> Result<(Event, Bytes), BodyError> {
        Ok((Event::parse(self.head, &self.body)?, self.body))
    }
}
