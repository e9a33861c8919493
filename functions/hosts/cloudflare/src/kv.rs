//! The `Blobs` port on Workers KV. Unlike R2, it needs no payment card.

use async_trait::async_trait;
use bytes::Bytes;
use hookwake_core::ports::{Blobs, StoreError};
use worker::send::IntoSendFuture;
use worker::{KvError, KvStore};

pub(crate) struct Kv(pub(crate) KvStore);

#[async_trait]
impl Blobs for Kv {
    async fn put(&self, key: &str, value: Bytes) -> Result<(), StoreError> {
        async { self.0.put_bytes(key, &value)?.execute().await }.into_send().await.map_err(classify)
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        let value = async { self.0.get(key).bytes().await }.into_send().await;
        Ok(value.map_err(classify)?.map(Bytes::from))
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        self.0.delete(key).into_send().await.map_err(classify)
    }
}

fn classify(error: KvError) -> StoreError {
    let text = error.to_string();
    if text.contains("limit exceeded for the day") {
        StoreError::Quota("KV's free daily quota, which resets at 00:00 UTC,".to_owned())
    } else {
        StoreError::Failed(text)
    }
}
