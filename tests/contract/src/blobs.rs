//! The `Blobs` port, as seen from the place where a value was put.

use anyhow::{Result, ensure};
use bytes::Bytes;
use hookwake_core::limits::MIB;

use crate::{Bench, pattern, same};

pub(crate) async fn every_byte_comes_back(bench: &Bench) -> Result<()> {
    for length in [0, 257, 5 * MIB] {
        let (key, value) = (format!("length_{length}"), pattern(length));
        bench.cx.blobs().put(&key, value.clone()).await?;
        ensure!(bench.cx.blobs().get(&key).await? == Some(value), "a value of {length} bytes changed");
    }
    Ok(())
}

pub(crate) async fn keys_are_apart_and_a_put_can_be_repeated(bench: &Bench) -> Result<()> {
    let keys = ["apart", "apart_1", "apart_10"];
    for key in keys.iter().chain(&keys) {
        bench.cx.blobs().put(key, Bytes::from(*key)).await?;
    }
    for key in keys {
        same(bench.cx.blobs().get(key).await?, Some(Bytes::from(key)))?;
    }
    Ok(())
}

pub(crate) async fn what_is_deleted_or_was_never_put_is_none(bench: &Bench) -> Result<()> {
    let blobs = bench.cx.blobs();
    blobs.put("deleted", pattern(10)).await?;
    for key in ["deleted", "deleted", "never_put"] {
        blobs.delete(key).await?;
        same(blobs.get(key).await?, None)?;
    }
    Ok(())
}
