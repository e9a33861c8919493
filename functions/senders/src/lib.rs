//! Outside senders: how each proves a call and names a delivery.
//!
//! All about one sender is in its own file. Adding one touches that file and [`Scheme`].

mod bearer;
mod github;
mod mac;
mod proof;

use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::event::Event;
use serde::{Deserialize, Serialize};

pub use proof::{Call, ProvedCall, Refusal};

/// The value of a connector's `auth`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    #[default]
    Bearer,
    Github,
}

impl Scheme {
    pub fn sender(self) -> Box<dyn Sender> {
        match self {
            Self::Bearer => Box::new(bearer::Bearer),
            Self::Github => Box::new(github::GitHub),
        }
    }

    /// What an operator does at the sender, once they have the URL and the secret.
    pub fn setup(self) -> &'static str {
        match self {
            Self::Bearer => bearer::SETUP,
            Self::Github => github::SETUP,
        }
    }
}

pub trait Sender: Send + Sync {
    /// Checks the proof over the bytes as they came, in constant time.
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), Refusal>;

    /// Headers that carry the proof. No run gets to read them.
    fn proof_headers(&self) -> Vec<&str> {
        Vec::new()
    }

    /// What stays the same when the sender sends this delivery again.
    fn delivery_id(&self, _event: &Event) -> Option<String> {
        None
    }

    /// How long the sender waits before it counts a call as failed.
    fn deadline(&self) -> Option<Duration> {
        None
    }
}
