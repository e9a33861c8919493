//! Wallets, the sessions that prove them, and the daily allowance that they share.
//!
//! A wallet is named by its address in CAIP-10. A session is named by a key that starts with [`session_key_prefix`].

pub mod mail;

use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;
use hookwake_core::{Context, Secret, Timestamp};
use serde::Deserialize;

use crate::sql::flag_column;
use crate::{HasStore, outbox, params};

/// The wallet that a session has named.
#[derive(Deserialize)]
pub struct NamedWallet {
    pub wallet: String,
    /// The nonce that the session was given, until it is used or expires.
    pub nonce: Option<String>,
    /// Whether this session has proved the wallet.
    #[serde(deserialize_with = "flag_column")]
    pub is_verified: bool,
    /// Whether any session has proved the wallet by a transaction.
    #[serde(deserialize_with = "flag_column")]
    pub is_on_chain: bool,
    /// The `seq` of the last mail that the wallet has acknowledged.
    pub acked_seq: i64,
}

/// The start of the key of a session that ends at `ends_at`. Keys sort by it, so the sweep finds old ones first.
pub fn session_key_prefix(ends_at: Timestamp) -> String {
    format!("{:015}", ends_at.millis())
}

pub async fn named_by(cx: &Context, session: &str) -> Result<Option<NamedWallet>, StoreError> {
    let find = params!(key = session, now = cx.now()).bind(
        "SELECT wallet, CASE WHEN nonce_until > :now THEN nonce END AS nonce, proof IS NOT NULL AS is_verified,
                on_chain_at IS NOT NULL AS is_on_chain, coalesce(acked_seq, 0) AS acked_seq
         FROM wallet_sessions LEFT JOIN wallets ON address = wallet WHERE id = :key",
    );
    cx.store().read(find).await?.first()
}

/// Lets a session name a wallet. This undoes its proof, and keeps its nonce only if the wallet is the same.
pub async fn register(cx: &Context, session: &str, wallet: &str) -> Result<(), StoreError> {
    let upsert = params!(key = session, wallet = wallet).bind(
        "INSERT INTO wallet_sessions (id, wallet) VALUES (:key, :wallet)
         ON CONFLICT DO UPDATE SET wallet = :wallet, proof = NULL, nonce = CASE wallet WHEN :wallet THEN nonce END",
    );
    cx.store().execute(upsert).await.map(drop)
}

pub async fn set_nonce(
    cx: &Context,
    session: &str,
    wallet: &str,
    nonce: &Secret,
    until: Timestamp,
) -> Result<(), StoreError> {
    let update = params!(key = session, wallet = wallet, nonce = nonce, until = until)
        .bind("UPDATE wallet_sessions SET nonce = :nonce, nonce_until = :until WHERE id = :key AND wallet = :wallet");
    cx.store().execute(update).await.map(drop)
}

/// Uses up the nonce, and records that the session has proved the wallet.
/// Returns false if the session has named another wallet meanwhile, or has used the nonce.
pub async fn record_proof(
    cx: &Context,
    session: &str,
    wallet: &str,
    nonce: &str,
    on_chain_at: Option<Timestamp>,
) -> Result<bool, StoreError> {
    let params =
        params!(key = session, wallet = wallet, nonce = nonce, mark = Secret::generate(""), on_chain_at = on_chain_at);
    let proved_now = "FROM wallet_sessions WHERE id = :key AND proof = :mark";
    let mut batch = cx.store().batch();
    batch.push(params.bind(
        "UPDATE wallet_sessions SET proof = :mark, nonce = NULL WHERE id = :key AND wallet = :wallet AND nonce = :nonce",
    ));
    batch.push(params.bind(&format!(
        "INSERT INTO wallets (address, on_chain_at) SELECT wallet, :on_chain_at {proved_now}
         ON CONFLICT DO UPDATE SET on_chain_at = coalesce(on_chain_at, :on_chain_at)"
    )));
    let is_proved = batch.query(params.bind(&format!("SELECT wallet {proved_now}")), Rows::any);
    batch.commit().await?.take(is_proved)
}

/// Counts one action against today's allowance. Once `limit` are counted, it writes nothing and returns false.
pub async fn spend_allowance(cx: &Context, limit: u32) -> Result<bool, StoreError> {
    let spend = params!(day = cx.now().start_of_day(), limit = limit).bind(
        "INSERT INTO daily_counts SELECT 'wallet actions', :day, 1 WHERE :limit > 0
         ON CONFLICT DO UPDATE SET used = CASE WHEN day < :day THEN 1 ELSE used + 1 END, day = max(day, :day)
         WHERE day < :day OR used < :limit
         RETURNING used",
    );
    cx.store().execute(spend).await?.any()
}

/// Deletes mail up to `last_seq` and sessions that ended before `ended`, at most `limit` of each.
/// It writes only if there is something to delete.
pub async fn delete_expired(cx: &Context, last_seq: i64, ended: Timestamp, limit: u32) -> Result<(), StoreError> {
    let params = params!(expired = last_seq, ended = session_key_prefix(ended));
    let mail = format!(
        "SELECT seq FROM messages INDEXED BY messages_mailed
         WHERE recipient IS NOT NULL AND seq <= :expired AND seq < (SELECT max(seq) FROM messages) LIMIT {limit}"
    );
    let sessions = format!("SELECT id FROM wallet_sessions WHERE id < :ended LIMIT {limit}");
    let any = params.bind(&format!("SELECT 1 AS any WHERE EXISTS ({mail}) OR EXISTS ({sessions})"));
    if cx.store().read(any).await?.is_empty() {
        return Ok(());
    }
    let mut batch = cx.store().batch();
    outbox::delete_for_messages(&mut batch, &params, &mail);
    batch.push(params.bind(&format!("DELETE FROM messages WHERE seq IN ({mail})")));
    batch.push(params.bind(&format!("DELETE FROM wallet_sessions WHERE id IN ({sessions})")));
    batch.commit().await.map(drop)
}
