//! The `Blobs` port on Spin's key-value store. It is opened on use, so a component that needs no
//! blobs can go without it.

use async_trait::async_trait;
use bytes::Bytes;
use hookwake_core::ports::{Blobs, StoreError};
use spin_sdk::key_value::{Error, Store};

pub(crate) struct KeyValue;

#[async_trait]
impl Blobs for KeyValue {
    async fn put(&self, key: &str, value: Bytes) -> Result<(), StoreError> {
        with_store(|store| store.set(key, &value))
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        Ok(with_store(|store| store.get(key))?.map(Bytes::from))
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        with_store(|store| store.delete(key))
    }
}

fn with_store<T>(work: impl FnOnce(Store) -> Result<T, Error>) -> Result<T, StoreError> {
    Store::open_default().and_then(work).map_err(|error| match error {
        Error::AccessDenied => StoreError::failed("spin.toml does not give this component the key-value store"),
        Error::Other(text) => StoreError::Failed(text),
        error => StoreError::failed(error),
    })
}
