//! Reading one repository through GitHub's REST API. The token goes to the API's origin alone.

use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use hookwake_client::Address;
use hookwake_core::Secret;
use hookwake_core::text::quoted;
use http::StatusCode;
use http::header::{ACCEPT, LOCATION, RETRY_AFTER};
use reqwest::blocking::{Client, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::names::Repository;
use crate::cli::prepare::TryAgain;

pub(super) const JSON: &str = "application/vnd.github+json";

const DEFAULT_URL: &str = "https://api.github.com";
const VERSION: &str = "2022-11-28";
/// How long to wait for an answer to start, and then for each piece of it.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 5;
const JSON_BYTES: u64 = 16 << 20;

pub(super) struct Api {
    http: Client,
    /// The repository's URL, with a slash at its end.
    url: Url,
    token: Option<Secret>,
}

/// An answer that is neither a success nor a rate limit.
#[derive(Debug, thiserror::Error)]
#[error("GitHub answered {status} for {path}: {}", quoted(message))]
pub(super) struct ApiRefusal {
    pub(super) status: StatusCode,
    path: String,
    message: String,
}

/// A body as it arrives. If it breaks off, the error is a [`TryAgain`].
pub(super) struct Download(Response);

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The cause is not shown: it may hold a signed link.
        self.0.read(buffer).map_err(|_| io::Error::other(TryAgain("GitHub's answer broke off".to_owned())))
    }
}

impl Download {
    fn json<T: DeserializeOwned>(self) -> Result<T> {
        let mut json = Vec::new();
        self.take(JSON_BYTES).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}

impl Api {
    pub(super) fn from_environment(repository: &Repository) -> Result<Self> {
        let address = std::env::var("GITHUB_API_URL").unwrap_or_else(|_| DEFAULT_URL.to_owned());
        let address = address.parse().ok().filter(|address: &Address| !address.is_in_the_clear());
        let address = address.context("GITHUB_API_URL must start with https://, and hold no user or query")?;
        let url = Url::parse(&format!("{address}/repos/{repository}/"))?;
        let builder = Client::builder()
            .user_agent(concat!("hookwake/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT);
        let builder = if address.is_loopback() { builder.no_proxy() } else { builder };
        // Loading the system's certificates takes time, and fails where there are none.
        let http = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }.build()?;
        Ok(Self { http, url, token: std::env::var("GITHUB_TOKEN").ok().and_then(|token| Secret::parse(&token)) })
    }

    pub(super) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub(super) fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.get(path, JSON)??.json().with_context(|| format!("cannot read GitHub's answer for {path}"))
    }

    /// A server error is a [`TryAgain`], so a refusal is one that asking again would not change.
    pub(super) fn get(&self, path: &str, accept: &str) -> Result<Result<Download, ApiRefusal>> {
        match self.get_or_server_error(path, accept)? {
            Err(refusal) if refusal.status.is_server_error() => Err(TryAgain(refusal.to_string()).into()),
            answer => Ok(answer),
        }
    }

    /// As [`Self::get`], but a server error is a refusal too, unless it says to wait.
    pub(super) fn get_or_server_error(&self, path: &str, accept: &str) -> Result<Result<Download, ApiRefusal>> {
        #[derive(Default, Deserialize)]
        struct Explanation {
            message: String,
        }

        let response = self.follow(self.url.join(path)?, accept)?;
        let (status, headers) = (response.status(), response.headers());
        if status.is_success() {
            return Ok(Ok(Download(response)));
        }
        let says_to_wait =
            headers.contains_key(RETRY_AFTER) || headers.get("x-ratelimit-remaining").is_some_and(|left| left == "0");
        let Explanation { message } = Download(response).json().unwrap_or_default();
        // A secondary limit may show in the message alone.
        let is_limited = status == StatusCode::TOO_MANY_REQUESTS
            || status == StatusCode::FORBIDDEN && (says_to_wait || message.contains("rate limit"))
            || status.is_server_error() && says_to_wait;
        let refusal = ApiRefusal { status, path: path.to_owned(), message };
        if is_limited { Err(TryAgain(refusal.to_string()).into()) } else { Ok(Err(refusal)) }
    }

    fn follow(&self, mut url: Url, accept: &str) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.http.get(url.clone());
            if url.origin() == self.url.origin() {
                request = request.header(ACCEPT, accept).header("x-github-api-version", VERSION);
                if let Some(token) = &self.token {
                    request = request.bearer_auth(token.expose());
                }
            }
            let request = request.build().ok().context("GITHUB_TOKEN holds a character that no token has")?;
            // A download's URL is itself a secret.
            let response = self.http.execute(request).map_err(|error| {
                TryAgain(format!("cannot reach GitHub: {:#}", anyhow::Error::new(error.without_url())))
            })?;
            let Some(location) = response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) else {
                return Ok(response);
            };
            url = url.join(location.to_str()?)?;
            ensure!(url.scheme() == self.url.scheme(), "GitHub redirected away from {}", self.url.scheme());
        }
        bail!("GitHub redirected more than {MAX_REDIRECTS} times")
    }
}
