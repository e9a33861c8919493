//! A blob store that fails and lags, and the promise that no row names a blob which is not there.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use hookwake_core::ports::{Blobs, StoreError};

use super::chat;
use super::ports::Host;
use super::scheduler::SECOND;
use super::world::Invariant::BlobKept;
use super::world::World;

/// For so long a value that was put may not be seen.
const MAX_LAG: i64 = 30 * SECOND;

/// By key: when its put began, and its value.
pub(super) type Stored = BTreeMap<String, (i64, Bytes)>;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Fails,
    FailsAfter,
    DroppedAfter,
    Stalls,
}

impl Host {
    async fn change_blobs(&self, change: impl FnOnce(&mut Stored)) -> Result<(), StoreError> {
        let world = &self.0;
        world.hop().await;
        let fault = world.fault(&[Fault::Fails, Fault::FailsAfter, Fault::DroppedAfter, Fault::Stalls]);
        if fault == Some(Fault::Stalls) {
            world.stall().await;
        }
        if fault != Some(Fault::Fails) {
            change(&mut world.blobs.lock().unwrap());
            audit(world);
        }
        match fault {
            Some(Fault::Fails | Fault::FailsAfter) => {
                world.note("the blob store fails", "");
                Err(StoreError::failed("simulated"))
            }
            Some(Fault::DroppedAfter) => world.tasks.vanish().await,
            Some(Fault::Stalls) | None => Ok(()),
        }
    }
}

#[async_trait]
impl Blobs for Host {
    async fn put(&self, key: &str, value: Bytes) -> Result<(), StoreError> {
        let now = self.0.tasks.now();
        self.0.note(if value == chat::FILE { "a file is copied" } else { "a body is put in a blob" }, value.len());
        self.change_blobs(|stored| _ = stored.entry(key.to_owned()).or_insert((now, value))).await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        let world = &self.0;
        world.hop().await;
        if world.fault(&[Fault::Fails]).is_some() {
            return Err(StoreError::failed("simulated"));
        }
        let found = world.blobs.lock().unwrap().get(key).cloned();
        match found {
            Some((put_at, _)) if world.tasks.now() < put_at + MAX_LAG && world.one_in(2) => {
                world.note("a blob has not arrived", "");
                Ok(None)
            }
            found => Ok(found.map(|(_, value)| value)),
        }
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        self.0.note("a blob is deleted", "");
        self.change_blobs(|stored| _ = stored.remove(key)).await
    }
}

/// After each commit, and each change of a blob.
pub(super) fn audit(world: &World) {
    let named: Vec<(String, i64)> = world.database.select(
        "SELECT id, body_size FROM messages WHERE body_storage = 'blob'
         UNION ALL SELECT id || '_0', size_bytes FROM attachments",
        |row| Ok((row.get(0)?, row.get(1)?)),
    );
    let stored = world.blobs.lock().unwrap();
    for (key, size) in named {
        let is_whole = stored.get(&key).is_some_and(|(_, value)| value.len() as i64 == size);
        world.require(is_whole, BlobKept, format_args!("a row names a blob of {size} bytes, which is not there"));
    }
}
