//! What expires for a wallet, on the fake clock.

#![cfg(test)]

use std::time::Duration;

use ed25519_dalek::{Signer, SigningKey};
use hookwake_harness::Bench;
use hookwake_mailbox::{Identity, Session, ToolError};
use hookwake_store::outbox::subscription;
use serde_json::{Value, json};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

struct Wallet<'a> {
    bench: &'a Bench,
    session_id: String,
}

fn key() -> SigningKey {
    SigningKey::from_bytes(&[1; 32])
}

fn pubkey() -> String {
    bs58::encode(key().verifying_key()).into_string()
}

impl<'a> Wallet<'a> {
    /// Answers its nonce `after` a while.
    async fn prove(bench: &'a Bench, after: Duration) -> Result<Self, String> {
        let wallet = Self { bench, session_id: Session::issue(&bench.cx) };
        wallet.call("register_wallet", json!({ "pubkey": pubkey() })).await?;
        let nonce = wallet.call("agent_verify_wallet", json!({})).await?["nonce"].take();
        let signature = bs58::encode(key().sign(nonce.as_str().unwrap().as_bytes()).to_bytes()).into_string();
        bench.clock.advance(after);
        wallet.call("agent_verify_wallet", json!({ "nonce": nonce, "signature": signature })).await.map(|_| wallet)
    }

    async fn call(&self, tool: &str, given: Value) -> Result<Value, String> {
        let cx = &self.bench.cx;
        let session = Session::resume(cx, &self.session_id).ok_or("the session has ended")?;
        hookwake_mailbox::call(cx, &Identity::Wallet(&session), tool, given).await.map_err(|refusal| match refusal {
            ToolError::Invalid(reason) => reason,
            ToolError::Failed(error) => format!("failed: {error}"),
        })
    }

    async fn mail_itself(&self) -> Result<Value, String> {
        self.call("agent_send_message", json!({ "to_wallet": pubkey(), "body": "x" })).await
    }
}

#[tokio::test]
async fn a_nonce_lasts_five_minutes() {
    let bench = Bench::with_bot("bearer").await;

    assert!(Wallet::prove(&bench, Duration::from_secs(299)).await.is_ok());
    assert!(Wallet::prove(&bench, Duration::from_secs(300)).await.err().unwrap().contains("expired"));
}

#[tokio::test]
async fn quotas_and_sessions_last_a_day_and_mail_thirty() {
    let bench = Bench::with_bot("bearer").await;
    bench.call("PATCH", "/admin/settings", json!({ "walletActionsPerDay": 9 })).await;
    let wallet = Wallet::prove(&bench, Duration::ZERO).await.unwrap();
    let subscriber = wallet.call("agent_verify_wallet", json!({})).await.unwrap()["wallet"].take();
    subscription::put(&bench.cx, subscriber.as_str().unwrap(), "https://localhost/").await.unwrap();
    for _ in 0..5 {
        wallet.mail_itself().await.unwrap();
    }
    assert!(wallet.mail_itself().await.unwrap_err().contains("5 sends"));
    assert!(Wallet::prove(&bench, Duration::ZERO).await.err().unwrap().contains("in a day"));

    bench.run_through(DAY).await;
    assert_eq!(wallet.mail_itself().await.unwrap_err(), "the session has ended");
    assert_eq!(
        Wallet::prove(&bench, Duration::ZERO).await.unwrap().mail_itself().await.unwrap()["sends_remaining_today"],
        4
    );

    bench.run_through(29 * DAY + Duration::from_secs(1)).await;
    let wallet = Wallet::prove(&bench, Duration::ZERO).await.unwrap();
    assert_eq!(wallet.call("agent_get_messages", json!({})).await.unwrap()["count"], 1);
    hookwake_mailbox::tick(&bench.cx).await.unwrap();
    let database = &bench.database;
    let rows =
        |table| database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, i64>(0)).unwrap();
    assert_eq!((rows("messages"), rows("wallet_sessions"), rows("deliveries")), (1, 1, 1));
}
