//! A host on which wallets are on and every other use of a port fails at once, so that no case leaves a trace.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use hookwake_core::ports::{
    Background, Bell, Blobs, Clock, Http, HttpAnswer, HttpCall, HttpError, Listener, Ports, SilentListener, Sql,
    StoreError, Topic,
};
use hookwake_core::sql::{Rows, Statement};
use hookwake_core::{BellKind, Context, HostTraits, Keys, Timestamp};
use hookwake_store::SCHEMA_VERSION;
use serde_json::{Map, Value};

pub(crate) const TOKEN: &str = "the-admin-token";

pub(crate) fn context() -> Context {
    let down = Arc::new(Down);
    let ports = Ports {
        sql: down.clone(),
        blobs: down.clone(),
        http: down.clone(),
        clock: down.clone(),
        bell: down.clone(),
        background: down,
    };
    let host = HostTraits {
        bell: BellKind::Absent,
        max_wait: Duration::ZERO,
        max_body_bytes: usize::MAX,
        is_one_process: false,
        deliveries_per_tick: 1,
        attempts_per_endpoint: 1,
        largest_store_megabytes: None,
    };
    Context::new(ports, Keys::new(Some(TOKEN), Some(&"k".repeat(64))).unwrap(), host, Arc::default())
}

struct Down;

fn down<T>() -> Result<T, StoreError> {
    Err(StoreError::failed("it is down"))
}

#[async_trait]
impl Sql for Down {
    async fn write(&self, _: Arc<[Statement]>) -> Result<Vec<Rows>, StoreError> {
        down()
    }

    async fn read(&self, batch: Arc<[Statement]>) -> Result<Vec<Rows>, StoreError> {
        let value: Value = match &*batch {
            [only] if only.sql.contains("schema_versions") => SCHEMA_VERSION.into(),
            [only] if only.sql.ends_with("FROM settings") => r#"{"wallets":true}"#.into(),
            _ => return down(),
        };
        Ok(vec![Rows(vec![Map::from_iter([("value".to_owned(), value)])])])
    }
}

#[async_trait]
impl Blobs for Down {
    async fn put(&self, _: &str, _: Bytes) -> Result<(), StoreError> {
        down()
    }

    async fn get(&self, _: &str) -> Result<Option<Bytes>, StoreError> {
        down()
    }

    async fn delete(&self, _: &str) -> Result<(), StoreError> {
        down()
    }
}

#[async_trait]
impl Http for Down {
    async fn send(&self, _: HttpCall) -> Result<HttpAnswer, HttpError> {
        Err(HttpError::TimedOut)
    }
}

#[async_trait]
impl Clock for Down {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(1_700_000_000_000)
    }

    async fn sleep(&self, _: Duration) {}
}

#[async_trait]
impl Bell for Down {
    fn ring(&self, _: &Topic) {}

    fn tick_at(&self, _: Timestamp) {}

    async fn listen(&self, _: &Topic) -> Box<dyn Listener> {
        Box::new(SilentListener(Arc::new(Self)))
    }
}

impl Background for Down {
    fn spawn(&self, _: BoxFuture<'static, ()>) {}
}
