//! Checks GitHub's signature, and appends the body to a table with no index. Calls that wait share one sync.
//!
//!     SECRET=… hookwake-limit ADDRESS FILE

use std::sync::mpsc;

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, KeyInit, Mac};
use rusqlite::Connection;
use sha2::Sha256;
use tokio::sync::oneshot;

type Call = (Bytes, oneshot::Sender<()>);

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |place| std::env::args().nth(place).context("usage: hookwake-limit ADDRESS FILE");
    let key = Hmac::<Sha256>::new_from_slice(std::env::var("SECRET")?.as_bytes())?;
    let store = Connection::open(argument(2)?)?;
    store.execute_batch(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA wal_autocheckpoint = 2000; CREATE TABLE calls (body BLOB)",
    )?;
    let (writer, calls) = mpsc::channel();
    std::thread::spawn(move || keep_appending(store, &calls));

    let receive = async move |headers: HeaderMap, body: Bytes| {
        if signature(&headers).is_none_or(|signature| key.chain_update(&body).verify_slice(&signature).is_err()) {
            return StatusCode::UNAUTHORIZED;
        }
        let (done, stored) = oneshot::channel();
        let _ = writer.send((body, done));
        stored.await.map_or(StatusCode::SERVICE_UNAVAILABLE, |()| StatusCode::ACCEPTED)
    };
    let listener = tokio::net::TcpListener::bind(argument(1)?).await?;
    Ok(axum::serve(listener, axum::Router::new().fallback(receive)).await?)
}

fn signature(headers: &HeaderMap) -> Option<Vec<u8>> {
    hex::decode(headers.get("x-hub-signature-256")?.as_bytes().strip_prefix(b"sha256=")?).ok()
}

fn keep_appending(mut store: Connection, calls: &mpsc::Receiver<Call>) -> rusqlite::Result<()> {
    while let Ok(first) = calls.recv() {
        let group: Vec<Call> = std::iter::once(first).chain(calls.try_iter()).collect();
        let transaction = store.transaction()?;
        for (body, _) in &group {
            transaction.prepare_cached("INSERT INTO calls VALUES (?)")?.execute([&**body])?;
        }
        transaction.commit()?;
        for (_, done) in group {
            let _ = done.send(());
        }
    }
    Ok(())
}
