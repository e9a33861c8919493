//! The `Sql` port on a SQLite file.
//!
//! One thread writes. It commits all the batches that are waiting as one transaction, so that
//! many calls share one sync to disk. Reads have their own connections.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use async_trait::async_trait;
use hookwake_core::ports::{Sql, StoreError};
use hookwake_core::sql::{Param, Rows, Statement};
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use serde_json::Value;
use tokio::sync::{Semaphore, oneshot};

const READERS: usize = 4;
const MOST_BATCHES_A_COMMIT: usize = 256;
const CACHED_STATEMENTS: usize = 128;
/// Without `fullfsync`, macOS leaves a commit in the drive's cache. With a longer log, an index's
/// page is copied into the database less often. Large pages take fewer writes for each body.
const FOR_THE_WRITER: &str = "
    PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 2000";

type Outcome = Result<Vec<Rows>, StoreError>;

struct Job {
    batch: Arc<[Statement]>,
    done: oneshot::Sender<Outcome>,
}

pub(super) struct Sqlite {
    writer: mpsc::Sender<Job>,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    /// One permit for each idle reader.
    turns: Arc<Semaphore>,
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        let writer = connect(path, FOR_THE_WRITER)?;
        let readers = (0..READERS).map(|_| connect(path, "PRAGMA query_only = ON")).collect::<Result<_, _>>()?;
        let (sender, jobs) = mpsc::channel();
        std::thread::Builder::new().name("sqlite".to_owned()).spawn(move || keep_writing(writer, &jobs))?;
        Ok(Self { writer: sender, idle_readers: Arc::new(Mutex::new(readers)), turns: Semaphore::new(READERS).into() })
    }
}

#[async_trait]
impl Sql for Sqlite {
    async fn write(&self, batch: Arc<[Statement]>) -> Outcome {
        let (done, outcome) = oneshot::channel();
        self.writer.send(Job { batch, done }).map_err(StoreError::failed)?;
        outcome.await.map_err(StoreError::failed)?
    }

    async fn read(&self, batch: Arc<[Statement]>) -> Outcome {
        let turn = self.turns.clone().acquire_owned().await.map_err(StoreError::failed)?;
        let idle = self.idle_readers.clone();
        let read = move || {
            let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
            let mut reader = idle().pop().ok_or_else(|| StoreError::failed("no connection is left to read with"))?;
            let rows = reader.transaction().and_then(|snapshot| run(&snapshot, &batch));
            idle().push(reader);
            drop(turn);
            rows.map_err(classify)
        };
        tokio::task::spawn_blocking(read).await.map_err(StoreError::failed)?
    }
}

fn connect(path: &Path, pragmas: &str) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Or a statement whose plan could depend on a parameter, such as its LIMIT, is compiled at every use.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch(pragmas)?;
    Ok(connection)
}

fn keep_writing(mut connection: Connection, jobs: &mpsc::Receiver<Job>) {
    while let Ok(first) = jobs.recv() {
        settle(&mut connection, std::iter::once(first).chain(jobs.try_iter()).take(MOST_BATCHES_A_COMMIT).collect());
    }
}

/// A group that fails is halved until the batch at fault is alone. A savepoint for each would slow every commit.
fn settle(connection: &mut Connection, mut group: Vec<Job>) {
    let outcomes: Vec<Outcome> = match commit(connection, &group).map_err(classify) {
        Ok(all) => all.into_iter().map(Ok).collect(),
        Err(StoreError::Failed(_) | StoreError::Quota(_)) if group.len() > 1 => {
            let later = group.split_off(group.len() / 2);
            settle(connection, group);
            return settle(connection, later);
        }
        Err(error) => group.iter().map(|_| Err(error.clone())).collect(),
    };
    for (job, outcome) in group.into_iter().zip(outcomes) {
        // A caller that has hung up needs no answer.
        let _ = job.done.send(outcome);
    }
}

fn commit(connection: &mut Connection, group: &[Job]) -> rusqlite::Result<Vec<Vec<Rows>>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let all = group.iter().map(|job| run(&transaction, &job.batch)).collect::<Result<_, _>>()?;
    transaction.commit().map(|()| all)
}

fn run(connection: &Connection, batch: &[Statement]) -> rusqlite::Result<Vec<Rows>> {
    batch.iter().map(|statement| query(connection, &statement.sql, &statement.params)).collect()
}

/// Runs one statement. The simulation's store uses it too.
pub fn query(connection: &Connection, sql: &str, params: &[Param]) -> rusqlite::Result<Rows> {
    let mut prepared = connection.prepare_cached(sql)?;
    let rows = prepared.query_map(rusqlite::params_from_iter(params.iter().map(to_sql)), |row| {
        let columns = row.as_ref().column_names().enumerate();
        columns.map(|(index, name)| Ok((name.to_owned(), to_json(row.get_ref(index)?)))).collect()
    })?;
    rows.collect::<Result<_, _>>().map(Rows)
}

fn to_sql(param: &Param) -> ValueRef<'_> {
    match param {
        Param::Null => ValueRef::Null,
        Param::Integer(integer) => ValueRef::Integer(*integer),
        Param::Real(real) => ValueRef::Real(*real),
        Param::Text(text) => ValueRef::Text(text.as_bytes()),
    }
}

fn to_json(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(real) => real.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}

fn classify(error: rusqlite::Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreError::Transient(error.to_string()),
        Some(ErrorCode::DiskFull) => StoreError::Quota("the gateway's disk space".to_owned()),
        _ => StoreError::failed(error),
    }
}
