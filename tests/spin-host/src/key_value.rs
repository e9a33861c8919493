//! Spin's key-value store, in a SQLite file of its own.

use rusqlite::OptionalExtension;
use wasmtime::component::Resource;

use crate::app::DEFAULT_LABEL;
use crate::database::Database;
use crate::instance::Instance;
use crate::instance::fermyon::spin::key_value::{Error, Host, HostStore};

const TABLE: &str = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)";

impl Host for Instance {}

impl HostStore for Instance {
    async fn open(&mut self, label: String) -> Result<Resource<Database>, Error> {
        if !self.component.has_store || label != DEFAULT_LABEL {
            return Err(Error::AccessDenied);
        }
        let store = Database::open(&self.state_folder.join("key_value.db")).map_err(Error::Other)?;
        store.clone().run(|store| store.execute_batch(TABLE)).await.map_err(Error::Other)?;
        self.table.push(store).map_err(|_| Error::StoreTableFull)
    }

    async fn get(&mut self, store: Resource<Database>, key: String) -> Result<Option<Vec<u8>>, Error> {
        let find = "SELECT value FROM entries WHERE key = ?1";
        let found = self.store(&store)?.run(move |store| store.query_row(find, [key], |row| row.get(0)).optional());
        found.await.map_err(Error::Other)
    }

    async fn set(&mut self, store: Resource<Database>, key: String, value: Vec<u8>) -> Result<(), Error> {
        let set = self.store(&store)?.run(|store| store.execute("REPLACE INTO entries VALUES (?1, ?2)", (key, value)));
        set.await.map(drop).map_err(Error::Other)
    }

    async fn delete(&mut self, store: Resource<Database>, key: String) -> Result<(), Error> {
        let deleted = self.store(&store)?.run(|store| store.execute("DELETE FROM entries WHERE key = ?1", [key]));
        deleted.await.map(drop).map_err(Error::Other)
    }

    async fn drop(&mut self, store: Resource<Database>) -> wasmtime::Result<()> {
        Ok(self.table.delete(store).map(drop)?)
    }
}

impl Instance {
    fn store(&self, store: &Resource<Database>) -> Result<Database, Error> {
        self.table.get(store).cloned().map_err(|_| Error::NoSuchStore)
    }
}
