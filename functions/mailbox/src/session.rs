//! A caller without a token. Its session id is signed, so nothing is stored until it names a wallet.

use std::time::Duration;

use hookwake_core::{Context, Secret, Timestamp};
use hookwake_store::wallets::{self, NamedWallet, session_key_prefix};
use sha2::{Digest, Sha256};

use crate::{ToolError, refuse};

const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Session {
    /// The key of the session's row. It is a digest, so the store does not reveal the session's id.
    pub(crate) key: String,
}

impl Session {
    /// A new `Mcp-Session-Id`.
    pub fn issue(cx: &Context) -> String {
        let subject =
            format!("{}.{}", (cx.now() + LIFETIME).millis(), hex::encode(hookwake_core::random_bytes::<16>()));
        format!("{subject}.{}", signature(cx, &subject).expose())
    }

    /// `None` if the id is not ours, or has expired.
    pub fn resume(cx: &Context, id: &str) -> Option<Self> {
        let (subject, signed) = id.rsplit_once('.')?;
        let ends_at = Timestamp::from_millis(subject.split('.').next()?.parse().ok()?);
        let is_live = signature(cx, subject).matches(signed.as_bytes()) && cx.now() < ends_at;
        is_live.then(|| Self { key: format!("{}.{}", session_key_prefix(ends_at), hex::encode(Sha256::digest(id))) })
    }

    pub(crate) async fn verified(&self, cx: &Context) -> Result<NamedWallet, ToolError> {
        match wallets::named_by(cx, &self.key).await? {
            Some(named) if named.is_verified => Ok(named),
            _ => refuse("this session has proved no wallet: call register_wallet, then agent_verify_wallet"),
        }
    }
}

fn signature(cx: &Context, subject: &str) -> Secret {
    cx.vault().sign("wallet session", subject)
}
