//! The `Blobs` port on a folder, with one file for each blob.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use hookwake_core::ports::{Blobs, StoreError};

use hookwake_files::{if_present, make_private_dir, remove_unlocked, write_durably};

pub(crate) struct Files(PathBuf);

impl Files {
    /// Makes the folder, and removes the drafts that a crash left. Every draft starts with a dot, and no key does.
    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        make_private_dir(folder)?;
        remove_unlocked(folder, ".");
        Ok(Self(folder.to_owned()))
    }
}

#[async_trait]
impl Blobs for Files {
    async fn put(&self, key: &str, value: Bytes) -> Result<(), StoreError> {
        let path = self.0.join(key);
        let written = tokio::task::spawn_blocking(move || write_durably(&path, &value)).await;
        written.map_err(StoreError::failed)?.map_err(classify)
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        Ok(if_present(tokio::fs::read(self.0.join(key)).await).map_err(classify)?.map(Bytes::from))
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        if_present(tokio::fs::remove_file(self.0.join(key)).await).map(drop).map_err(classify)
    }
}

fn classify(error: io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::StorageFull => StoreError::Quota("the gateway's disk space".to_owned()),
        _ => StoreError::failed(error),
    }
}
