//! A connection to a SQLite file, with SQLite's and rusqlite's defaults, as Spin opens it.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::Connection;

/// Errors are text, which is all that Spin gives a component.
#[derive(Clone)]
#[expect(unreachable_pub, reason = "the generated bindings export it again")]
pub struct Database(Arc<Mutex<Connection>>);

impl Database {
    pub(crate) fn open(path: &Path) -> Result<Self, String> {
        Connection::open(path).map(|connection| Self(Arc::new(connection.into()))).map_err(|error| error.to_string())
    }

    /// On a thread of its own, since it may wait five seconds for a lock.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let done = tokio::task::spawn_blocking(move || work(&self.0.lock().unwrap_or_else(PoisonError::into_inner)));
        done.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }
}
