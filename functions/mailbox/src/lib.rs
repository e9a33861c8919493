//! The MCP tools of Swarm, a mail service for agents (`docs/compatibility.md`): a Solana wallet proves itself, mails
//! other wallets, and registers a
//! webhook. A token's holder can register a webhook too, for the inbox.
//!
//! Anyone can make a wallet, so everything that wallets store is counted against one daily allowance.

mod address;
mod mail;
mod notification;
mod proof;
mod session;
mod solana;
mod tools;
mod webhook;

use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context};
use hookwake_store::wallets::{self, mail::RETENTION};
use hookwake_store::{HasStore, Settings};

pub use notification::notification_body;
pub use session::Session;
pub use tools::{Identity, call, catalog};

/// This is enough, because every host ticks many times a day.
const MAX_DELETIONS_PER_TICK: u32 = 500;

/// The mailbox's part of the tick, which deletes expired mail and sessions.
pub async fn tick(cx: &Context) -> Result<(), StoreError> {
    let Some(cutoff) = cx.store().older_than(RETENTION).await? else { return Ok(()) };
    wallets::delete_expired(cx, cutoff.seq, cutoff.at + RETENTION, MAX_DELETIONS_PER_TICK).await
}

/// Counts one action against the daily allowance, which keeps strangers from spending the store's quota.
async fn spend_allowance(cx: &Context, settings: &Settings) -> Result<(), ToolError> {
    if wallets::spend_allowance(cx, settings.wallet_actions_per_day).await? {
        Ok(())
    } else {
        refuse("this gateway has done all that it does for wallets in a day: come back after 00:00 UTC")
    }
}

/// Why a tool did nothing.
pub enum ToolError {
    /// The caller can correct the call. As in Swarm, this becomes an error of the protocol.
    Invalid(String),
    /// The gateway failed.
    Failed(ApiError),
}

fn refuse<T>(reason: impl std::fmt::Display) -> Result<T, ToolError> {
    Err(ToolError::Invalid(reason.to_string()))
}

impl From<ApiError> for ToolError {
    fn from(error: ApiError) -> Self {
        if error.status().is_client_error() { Self::Invalid(error.to_string()) } else { Self::Failed(error) }
    }
}

impl From<StoreError> for ToolError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

/// Formats a time as Swarm does.
fn time(at: hookwake_core::Timestamp) -> String {
    at.to_string().replace('Z', "+00:00")
}
