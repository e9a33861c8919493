//! The list of schemes that a connector's `auth` can name, and the fields that each takes.

use hookwake_core::Secret;
use http::HeaderName;
use serde::{Deserialize, Serialize};

use crate::mac::{Algorithm, BodySignature, Encoding};
use crate::{
    Sender, generic, github, gitlab, graph, linear, meta, pagerduty, sentry, shopify, slack, standard, stripe,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    #[default]
    Bearer,
    Header,
    Query,
    Hmac,
    Github,
    Gitlab,
    Graph,
    Linear,
    Meta,
    Pagerduty,
    Sentry,
    Shopify,
    Slack,
    Standard,
    Stripe,
}

/// The fields of a connector's `config` that only some schemes take.
#[derive(Default)]
pub struct Options {
    pub header: Option<String>,
    pub algorithm: Option<Algorithm>,
    pub encoding: Option<Encoding>,
    pub prefix: Option<String>,
    pub verify_token: Option<Secret>,
}

/// A field that does not go with the scheme.
#[derive(Debug)]
pub struct Misfit {
    pub field: &'static str,
    pub problem: &'static str,
}

/// What an operator does at the sender.
pub struct Setup {
    /// Where the sender shows the secret, if it is the one to make it.
    pub secret_from: Option<&'static str>,
    pub steps: &'static str,
}

impl Scheme {
    /// Whether its callers write their own bodies, and so can name a thread in them.
    pub fn is_for_scripts(self) -> bool {
        matches!(self, Self::Bearer | Self::Header | Self::Query | Self::Hmac)
    }

    pub fn sender(self, mut options: Options) -> Result<Box<dyn Sender>, Misfit> {
        let sender: Box<dyn Sender> = match self {
            Self::Bearer => Box::new(generic::Bearer),
            Self::Header => Box::new(generic::Header(options.header()?)),
            Self::Query => Box::new(generic::Query),
            Self::Hmac => Box::new(generic::Hmac {
                header: options.header()?,
                signature: BodySignature {
                    algorithm: required("algorithm", &mut options.algorithm)?,
                    encoding: required("encoding", &mut options.encoding)?,
                    prefix: options.prefix.take().unwrap_or_default().into(),
                },
            }),
            Self::Github => Box::new(github::GitHub),
            Self::Gitlab => Box::new(gitlab::GitLab),
            Self::Graph => Box::new(graph::Graph),
            Self::Linear => Box::new(linear::Linear),
            Self::Meta => Box::new(meta::Meta { verify_token: required("verifyToken", &mut options.verify_token)? }),
            Self::Pagerduty => Box::new(pagerduty::PagerDuty),
            Self::Sentry => Box::new(sentry::Sentry),
            Self::Shopify => Box::new(shopify::Shopify),
            Self::Slack => Box::new(slack::Slack),
            Self::Standard => Box::new(standard::Standard),
            Self::Stripe => Box::new(stripe::Stripe),
        };
        options.left_over().map_or(Ok(sender), |field| Err(Misfit { field, problem: "this `auth` does not take it" }))
    }

    pub fn setup(self) -> Setup {
        match self {
            Self::Bearer => generic::BEARER_SETUP,
            Self::Header => generic::HEADER_SETUP,
            Self::Query => generic::QUERY_SETUP,
            Self::Hmac => generic::HMAC_SETUP,
            Self::Github => github::SETUP,
            Self::Gitlab => gitlab::SETUP,
            Self::Graph => graph::SETUP,
            Self::Linear => linear::SETUP,
            Self::Meta => meta::SETUP,
            Self::Pagerduty => pagerduty::SETUP,
            Self::Sentry => sentry::SETUP,
            Self::Shopify => shopify::SETUP,
            Self::Slack => slack::SETUP,
            Self::Standard => standard::SETUP,
            Self::Stripe => stripe::SETUP,
        }
    }
}

impl Options {
    fn header(&mut self) -> Result<HeaderName, Misfit> {
        let name = required("header", &mut self.header)?;
        name.trim().parse().map_err(|_| Misfit { field: "header", problem: "it is not a header's name" })
    }

    fn left_over(&self) -> Option<&'static str> {
        let fields = [
            ("header", self.header.is_some()),
            ("algorithm", self.algorithm.is_some()),
            ("encoding", self.encoding.is_some()),
            ("prefix", self.prefix.is_some()),
            ("verifyToken", self.verify_token.is_some()),
        ];
        fields.into_iter().find_map(|(field, is_set)| is_set.then_some(field))
    }
}

fn required<T>(field: &'static str, value: &mut Option<T>) -> Result<T, Misfit> {
    value.take().ok_or(Misfit { field, problem: "this `auth` needs it" })
}
