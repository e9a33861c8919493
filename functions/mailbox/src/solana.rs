//! Asking a Solana node, at the operator's JSON-RPC address.

use std::time::Duration;

use hookwake_core::destination::{Destination, Network};
use hookwake_core::ports::HttpCall;
use hookwake_core::{Context, limits};
use hookwake_store::Settings;
use serde_json::{Value, json};

use crate::address::{Address, base58};

const TIMEOUT: Duration = Duration::from_secs(10);
const MEMO_PROGRAMS: [&str; 3] = [
    "Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo",
    "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr",
    "Memo4c2pN8afCj432Lb7RMVKi9PbQnnW7ewFFaV3oAH",
];
/// A node refuses to show a transaction whose version is above the one asked for.
const MAX_TRANSACTION_VERSION: u8 = 1;

pub(crate) async fn balance(cx: &Context, settings: &Settings, wallet: &Address) -> Option<u64> {
    ask(cx, settings, "getBalance", json!([wallet.bare(), { "commitment": "confirmed" }]))
        .await
        .ok()?
        .get("value")?
        .as_u64()
}

/// Passes a confirmed, successful transaction that `wallet` signed and that has `nonce` as a memo.
pub(crate) async fn check_memo(
    cx: &Context,
    settings: &Settings,
    wallet: &Address,
    nonce: &str,
    signature: &str,
) -> Result<(), &'static str> {
    base58::<64>(signature).ok_or("tx_signature is not a transaction's signature in base58")?;
    let options = json!({ "encoding": "jsonParsed", "commitment": "confirmed", "maxSupportedTransactionVersion": MAX_TRANSACTION_VERSION });
    let found = ask(cx, settings, "getTransaction", json!([signature, options])).await?;
    let any = |list: &str, holds: &dyn Fn(&Value) -> bool| {
        found
            .pointer(&format!("/transaction/message/{list}"))
            .and_then(Value::as_array)
            .is_some_and(|items| items.iter().any(holds))
    };
    let text = |item: &Value, field: &str| item.get(field).and_then(Value::as_str).unwrap_or_default().to_owned();
    let is_the_signer = |key: &Value| text(key, "pubkey") == wallet.bare() && key.get("signer") == Some(&true.into());
    // A node gives the raw `data` of a program that it cannot parse.
    let nonce_in_base58 = bs58::encode(nonce).into_string();
    let is_the_memo = |step: &Value| {
        MEMO_PROGRAMS.contains(&&*text(step, "programId"))
            && (text(step, "parsed") == nonce || text(step, "data") == nonce_in_base58)
    };
    if found.is_null() {
        Err("the transaction is not confirmed yet, or does not exist")
    } else if found.pointer("/meta/err") != Some(&Value::Null) {
        Err("the transaction failed")
    } else if !any("accountKeys", &is_the_signer) {
        Err("this wallet did not sign the transaction")
    } else if !any("instructions", &is_the_memo) {
        Err("the transaction does not have the nonce as its memo")
    } else {
        Ok(())
    }
}

/// The caller is a stranger, so the cause of a failure goes only to the log.
async fn ask(cx: &Context, settings: &Settings, method: &str, params: Value) -> Result<Value, &'static str> {
    let url = settings.solana_rpc_url(cx).inspect_err(|error| tracing::error!("{error}")).ok().flatten();
    let to = url.and_then(|url| Destination::new(url.expose(), Network::Anywhere).ok());
    let to = to.ok_or("this gateway has no Solana node, so it takes no on-chain proof")?;
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
    let answer = cx.http().send(HttpCall::post_json(to, request, TIMEOUT, limits::MIB)).await;
    let result = answer.map_err(|error| error.to_string()).and_then(|answer| {
        let result = serde_json::from_slice::<Value>(&answer.body)
            .ok()
            .and_then(|mut json| json.get_mut("result").map(Value::take));
        result.ok_or_else(|| format!("its answer, of status {}, has no result", answer.status))
    });
    result.map_err(|cause| {
        tracing::warn!(method, %cause, "the Solana node failed");
        "the Solana node did not answer: try again"
    })
}
