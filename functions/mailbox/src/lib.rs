//! Swarm's tools: a wallet proves itself, mails other wallets, and has a webhook. A token's holder
//! can have a webhook too, for the inbox.
//!
//! Anyone can make a wallet, so all that wallets may store is counted against one daily allowance.

mod address;
mod allowance;
mod mail;
mod notification;
mod proof;
mod session;
mod solana;
mod sweep;
mod tools;
mod webhook;

use hookwake_core::ApiError;
use hookwake_core::ports::StoreError;

pub use notification::notification_letter;
pub use session::Session;
pub use sweep::tick;
pub use tools::{Identity, call, catalog};

/// Why a tool did nothing.
pub enum Refusal {
    /// The caller can put it right. Swarm makes these errors of the protocol.
    Invalid(String),
    /// The gateway failed.
    Failed(ApiError),
}

fn refuse<T>(reason: impl std::fmt::Display) -> Result<T, Refusal> {
    Err(Refusal::Invalid(reason.to_string()))
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        if error.status().is_client_error() { Self::Invalid(error.to_string()) } else { Self::Failed(error) }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

/// As Swarm writes it.
fn time(at: hookwake_core::Timestamp) -> String {
    at.to_string().replace('Z', "+00:00")
}
