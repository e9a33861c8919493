//! The `Sql` port on Spin's SQLite, which is a file or a remote libSQL.
//!
//! Calls to it block the instance, so nothing comes between the statements of a batch.

use std::sync::{Arc, Once, OnceLock};

use async_trait::async_trait;
use hookwake_core::ports::{Sql, StoreError};
use hookwake_core::sql::{Param, Rows, Statement};
use spin_sdk::sqlite::{Connection, Error, QueryResult, Value};

/// With Spin's default journal, polling readers would hold up writers, and a power cut could undo
/// the last commit. Without fullfsync, macOS leaves a commit in the drive's cache.
const FILE_SETTINGS: [&str; 3] = ["PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", "PRAGMA journal_mode = WAL"];
/// The error texts of a busy file and of a busy libSQL server. Spin gives no error code for them.
const BUSY: [&str; 2] = ["database is locked", "SQLITE_BUSY"];
const FULL: [&str; 2] = ["database or disk is full", "SQLITE_FULL"];
const DAMAGED: [&str; 2] = ["database disk image is malformed", "SQLITE_CORRUPT"];

pub(crate) struct Sqlite {
    connection: OnceLock<Connection>,
    settings: Once,
}

impl Default for Sqlite {
    fn default() -> Self {
        Self { connection: OnceLock::new(), settings: Once::new() }
    }
}

impl Sqlite {
    fn connection(&self) -> Result<&Connection, StoreError> {
        if let Some(connection) = self.connection.get() {
            return Ok(connection);
        }
        let connection = Connection::open_default().map_err(classify)?;
        Ok(self.connection.get_or_init(|| connection))
    }
}

#[async_trait]
impl Sql for Sqlite {
    async fn write(&self, batch: Arc<[Statement]>) -> Result<Vec<Rows>, StoreError> {
        let connection = self.connection()?;
        self.settings.call_once(|| {
            // A libSQL server sees to its own disk and may refuse these. A file that is too busy to
            // change its journal is changed by a later request.
            let _ = FILE_SETTINGS.iter().try_for_each(|setting| connection.execute(setting, &[]).map(drop));
        });
        // A transaction that starts as a reader would fail at its first write, without waiting its turn.
        transaction(connection, "BEGIN IMMEDIATE", &batch).map_err(classify)
    }

    async fn read(&self, batch: Arc<[Statement]>) -> Result<Vec<Rows>, StoreError> {
        let connection = self.connection()?;
        match &*batch {
            [only] => query(connection, only).map(|rows| vec![rows]),
            batch => transaction(connection, "BEGIN", batch),
        }
        .map_err(classify)
    }
}

fn transaction(connection: &Connection, begin: &str, batch: &[Statement]) -> Result<Vec<Rows>, Error> {
    connection.execute(begin, &[])?;
    let rows = batch.iter().map(|statement| query(connection, statement)).collect::<Result<_, _>>();
    rows.and_then(|rows| connection.execute("COMMIT", &[]).map(|_| rows)).inspect_err(|_| {
        // Some errors have ended the transaction already.
        let _ = connection.execute("ROLLBACK", &[]);
    })
}

fn query(connection: &Connection, statement: &Statement) -> Result<Rows, Error> {
    let values: Vec<Value> = statement.params.iter().map(to_sql).collect();
    let QueryResult { columns, rows } = connection.execute(&statement.sql, &values)?;
    let named = |values: Vec<Value>| columns.iter().cloned().zip(values.into_iter().map(to_json)).collect();
    Ok(Rows(rows.into_iter().map(|row| named(row.values)).collect()))
}

fn to_sql(param: &Param) -> Value {
    match param {
        Param::Null => Value::Null,
        Param::Integer(integer) => Value::Integer(*integer),
        Param::Real(real) => Value::Real(*real),
        Param::Text(text) => Value::Text(text.clone()),
    }
}

fn to_json(value: Value) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Integer(integer) => integer.into(),
        Value::Real(real) => real.into(),
        Value::Text(text) => text.into(),
        Value::Blob(bytes) => String::from_utf8_lossy(&bytes).into(),
    }
}

fn classify(error: Error) -> StoreError {
    let full = || StoreError::Quota("the space for Spin's database".to_owned());
    match error {
        Error::Io(text) if BUSY.iter().any(|sign| text.contains(sign)) => StoreError::Transient(text),
        Error::Io(text) if FULL.iter().any(|sign| text.contains(sign)) => full(),
        Error::Io(text) if DAMAGED.iter().any(|sign| text.contains(sign)) => StoreError::Damaged(text),
        Error::Io(text) => StoreError::Failed(text),
        Error::DatabaseFull => full(),
        Error::InvalidConnection => StoreError::Transient("there is no connection to the database".to_owned()),
        Error::AccessDenied => StoreError::failed("spin.toml does not give this component the database"),
        Error::NoSuchDatabase => StoreError::failed("this Spin has no default database"),
    }
}
