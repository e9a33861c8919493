//! A caller without a token. Its session id is signed, so nothing is stored until it names a wallet.

use std::time::Duration;

use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Secret, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::params;
use hookwake_store::sql::flag_column;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::address::Address;
use crate::{Refusal, refuse};

const LIFE: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Session {
    /// The key of its row, from which its id cannot be had.
    pub(crate) key: String,
}

/// The wallet that a session has named.
#[derive(Deserialize)]
pub(crate) struct NamedWallet {
    pub(crate) wallet: Address,
    pub(crate) nonce: Option<String>,
    #[serde(deserialize_with = "flag_column")]
    is_verified: bool,
    #[serde(deserialize_with = "flag_column")]
    pub(crate) is_on_chain: bool,
    pub(crate) acked_seq: i64,
}

impl Session {
    /// A new `Mcp-Session-Id`.
    pub fn issue(cx: &Context) -> String {
        let subject = format!("{}.{}", (cx.now() + LIFE).millis(), hex::encode(hookwake_core::random_bytes::<16>()));
        format!("{subject}.{}", signature(cx, &subject).expose())
    }

    /// `None` if the id is not ours, or has expired.
    pub fn resume(cx: &Context, id: &str) -> Option<Self> {
        let (subject, signed) = id.rsplit_once('.')?;
        let ends_at = Timestamp::from_millis(subject.split('.').next()?.parse().ok()?);
        let is_live = signature(cx, subject).matches(signed.as_bytes()) && cx.now() < ends_at;
        is_live.then(|| Self { key: format!("{}.{}", key_prefix(ends_at), hex::encode(Sha256::digest(id))) })
    }

    pub(crate) async fn named_wallet(&self, cx: &Context) -> Result<Option<NamedWallet>, StoreError> {
        let find = params!(key = self.key, now = cx.now()).bind(
            "SELECT wallet, CASE WHEN nonce_until > :now THEN nonce END AS nonce, proof IS NOT NULL AS is_verified,
                    on_chain_at IS NOT NULL AS is_on_chain, coalesce(acked_seq, 0) AS acked_seq
             FROM wallet_sessions LEFT JOIN wallets ON address = wallet WHERE id = :key",
        );
        cx.store().read(find).await?.first()
    }

    pub(crate) async fn verified(&self, cx: &Context) -> Result<NamedWallet, Refusal> {
        match self.named_wallet(cx).await? {
            Some(named) if named.is_verified => Ok(named),
            _ => refuse("this session has proved no wallet: call register_wallet, then agent_verify_wallet"),
        }
    }
}

/// The keys of sessions that end before `at` sort before this.
pub(crate) fn key_prefix(at: Timestamp) -> String {
    format!("{:015}", at.millis())
}

fn signature(cx: &Context, subject: &str) -> Secret {
    cx.vault().sign("wallet session", subject)
}
