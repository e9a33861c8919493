//! Binding a session to a wallet: it names the wallet, gets a nonce, and has the wallet sign that.

use std::time::Duration;

use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Secret};
use hookwake_store::Settings;
use hookwake_store::wallets::{self, NamedWallet};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::address::Address;
use crate::session::Session;
use crate::{ToolError, refuse, solana, spend_allowance};

const NONCE_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// Name the Solana wallet that this session speaks for. Then prove it with agent_verify_wallet.
#[derive(Deserialize, ToSchema)]
pub(crate) struct Register {
    /// In base58.
    #[schema(value_type = String)]
    pubkey: Address,
    nonce: Option<String>,
    signature: Option<String>,
    tx_signature: Option<String>,
}

/// With no arguments, get a nonce. Within five minutes, send it back with `signature` or `tx_signature`.
#[derive(Deserialize, ToSchema)]
pub(crate) struct Verify {
    nonce: Option<String>,
    /// The wallet's ed25519 signature of the nonce's UTF-8, in base58.
    signature: Option<String>,
    /// A confirmed transaction of the wallet's with the nonce as its memo. A webhook needs this proof.
    tx_signature: Option<String>,
}

/// Registering again undoes the session's proof.
pub(crate) async fn register(
    cx: &Context,
    settings: &Settings,
    session: &Session,
    given: Register,
) -> Result<Value, ToolError> {
    let Register { pubkey: wallet, nonce, signature, tx_signature } = given;
    spend_allowance(cx, settings).await?;
    wallets::register(cx, &session.key, &wallet.to_string()).await?;
    if signature.is_some() || tx_signature.is_some() {
        return verify(cx, settings, session, Verify { nonce, signature, tx_signature }).await;
    }
    Ok(json!({
        "wallet": wallet.bare(),
        "balance_lamports": solana::balance(cx, settings, &wallet).await,
        "status": "registered",
    }))
}

pub(crate) async fn verify(
    cx: &Context,
    settings: &Settings,
    session: &Session,
    given: Verify,
) -> Result<Value, ToolError> {
    let Some(NamedWallet { wallet, nonce: issued, is_on_chain, .. }) = wallets::named_by(cx, &session.key).await?
    else {
        return refuse("this session has named no wallet: call register_wallet first");
    };
    let address = Address::try_from(wallet.clone()).map_err(StoreError::failed)?;
    let (nonce, proof, by_transaction) = match given {
        Verify { nonce: None, signature: None, tx_signature: None } => {
            return challenge(cx, settings, session, &wallet).await;
        }
        Verify { nonce: Some(nonce), signature: Some(proof), tx_signature: None } => (nonce, proof, false),
        Verify { nonce: Some(nonce), signature: None, tx_signature: Some(proof) } => (nonce, proof, true),
        _ => return refuse("send the nonce with exactly one of signature and tx_signature"),
    };
    const STALE: &str =
        "that nonce is not this session's, or is used or expired: call agent_verify_wallet with no arguments";
    if issued.as_ref() != Some(&nonce) {
        return refuse(STALE);
    }
    if !by_transaction && !address.has_signed(&nonce, &proof) {
        return refuse("the signature is not this wallet's, of this nonce");
    }
    spend_allowance(cx, settings).await?;
    if by_transaction {
        solana::check_memo(cx, settings, &address, &nonce, proof.trim()).await.or_else(refuse)?;
    }
    if !wallets::record_proof(cx, &session.key, &wallet, &nonce, by_transaction.then(|| cx.now())).await? {
        return refuse(STALE);
    }
    Ok(json!({
        "status": "verified",
        "wallet": wallet,
        "method": if by_transaction { "memo_tx" } else { "signed_nonce" },
        "sender_tier": if by_transaction || is_on_chain { "wallet_verified" } else { "session_verified" },
        "next": "Use agent_send_message and agent_get_messages. register_webhook needs a proof by tx_signature.",
    }))
}

async fn challenge(cx: &Context, settings: &Settings, session: &Session, wallet: &str) -> Result<Value, ToolError> {
    spend_allowance(cx, settings).await?;
    let nonce = Secret::generate("");
    wallets::set_nonce(cx, &session.key, wallet, &nonce, cx.now() + NONCE_LIFETIME).await?;
    let next =
        "Call agent_verify_wallet again with this nonce, and its signature or a transaction that has it as a memo.";
    Ok(json!({ "phase": "challenge", "wallet": wallet, "nonce": nonce, "next": next }))
}
