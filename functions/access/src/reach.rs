//! How much of the inbox a caller can reach.

use axum::extract::FromRequestParts;
use http::request::Parts;

use super::{Caller, RunGrant, run_token};
use hookwake_core::ids::ChannelId;
use hookwake_core::{ApiError, Context};
use hookwake_store::HasStore;
use hookwake_store::params;
use hookwake_store::sql::Params;

/// An extractor. A request that one function makes of another carries it as an extension.
#[derive(Clone, Debug)]
pub enum Reach {
    Everything,
    OwnChannel(RunGrant),
}

impl Reach {
    pub fn run(&self) -> Option<&RunGrant> {
        if let Self::OwnChannel(run) = self { Some(run) } else { None }
    }

    /// The one channel, if there is only one.
    pub fn channel(&self) -> Option<&ChannelId> {
        self.run().map(|run| &run.channel)
    }

    /// The answer is the same whether or not the other channel exists.
    pub fn check(&self, channel: &str) -> Result<(), ApiError> {
        match self.channel() {
            Some(own) if own.as_str() != channel => Err(Self::refusal(own)),
            _ => Ok(()),
        }
    }

    /// SQL that is true while the caller's token lasts, and its parameters besides `:now`. A request's
    /// body can come long after its headers were checked.
    pub fn still_holds(&self) -> (String, Params) {
        let Some(RunGrant { run, attempt, .. }) = self.run() else { return ("1".to_owned(), params!()) };
        let (leased, params) = run_token::lease(run, *attempt);
        (format!("EXISTS (SELECT 1 {leased})"), params)
    }

    /// Asks [`Self::still_holds`] now.
    pub async fn confirm(&self, cx: &Context) -> Result<(), ApiError> {
        let (holds, params) = self.still_holds();
        let ask = params.and(params!(now = cx.now())).bind(&format!("SELECT 1 AS holds WHERE {holds}"));
        if self.run().is_some() && cx.store().read(ask).await?.is_empty() { Err(super::dead_token()) } else { Ok(()) }
    }

    pub fn refusal(own: &ChannelId) -> ApiError {
        ApiError::forbidden("this run can reach only its own channel").with_detail("channel_id", own.as_str())
    }
}

impl<S: Sync> FromRequestParts<S> for Reach {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        if let Some(known) = parts.extensions.remove() {
            return Ok(known);
        }
        match Caller::from_request_parts(parts, state).await? {
            Caller::Admin | Caller::Inbox => Ok(Self::Everything),
            Caller::Run(run) => Ok(Self::OwnChannel(run)),
            Caller::Runner => Err(ApiError::forbidden("this needs an inbox or admin token")),
        }
    }
}
