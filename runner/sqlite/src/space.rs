//! Keeping the files small: emptying the write-ahead log, and giving free pages back to the disk.
//!
//! The writer does this between commits, in steps that are short enough not to hold up a call.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hookwake_core::limits;
use rusqlite::Connection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::database::{BUSY_TIMEOUT, READERS, query};

const MIB: u64 = limits::MIB as u64;
/// The size at which we empty the write-ahead log: twice its usual peak. SQLite restarts the log itself, but cannot
/// while reads keep overlapping.
pub(crate) const MAX_LOG_BYTES: u64 = 32 * MIB;
/// Free space is kept for new rows while it is less than this, or less than an eighth of the file.
const MIN_FREE_BYTES: u64 = 4 * MIB;
const SHRINK_STEP: &str = "PRAGMA incremental_vacuum(256)";
/// Rebuilding holds up all writes, so a database with more in use than this is rebuilt only at a start.
const MAX_LIVE_REBUILD_BYTES: u64 = 32 * MIB;
const READER_POLL: Duration = Duration::from_millis(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(600);

pub(crate) struct Space {
    log: PathBuf,
    /// The size past which the log is emptied.
    log_limit: u64,
    reader_turns: Arc<Semaphore>,
    /// Set while the log is to be emptied. New reads queue behind it, and it is ready when the others have ended.
    all_turns: Option<BoxFuture<'static, Option<OwnedSemaphorePermit>>>,
    is_shrinking: bool,
    max_rebuild_bytes: u64,
    failed_at: Option<Instant>,
}

impl Space {
    pub(crate) fn new(log: PathBuf, reader_turns: Arc<Semaphore>) -> Self {
        Self {
            log,
            log_limit: MAX_LOG_BYTES,
            reader_turns,
            all_turns: None,
            is_shrinking: false,
            max_rebuild_bytes: MAX_LIVE_REBUILD_BYTES,
            failed_at: None,
        }
    }

    /// Does all that there is to do, however long it takes. No call may be waiting.
    pub(crate) fn tidy_fully(&mut self, connection: &Connection) {
        self.max_rebuild_bytes = u64::MAX;
        while self.step(connection).is_some() {}
        self.max_rebuild_bytes = MAX_LIVE_REBUILD_BYTES;
    }

    /// Returns how soon the next step is due. With `None`, none is before the next commit.
    pub(crate) fn step(&mut self, connection: &Connection) -> Option<Duration> {
        let log_bytes = self.log.metadata().map_or(0, |log| log.len());
        if log_bytes <= MAX_LOG_BYTES {
            self.log_limit = MAX_LOG_BYTES;
        } else if log_bytes > self.log_limit {
            self.stop_readers();
        }
        if let Some(all_turns) = &mut self.all_turns {
            let _no_reader = loop {
                match all_turns.now_or_never() {
                    Some(turns) => break turns,
                    // Writes go on meanwhile, unless they outrun the reads by far.
                    None if log_bytes <= self.log_limit + MAX_LOG_BYTES => return Some(READER_POLL),
                    None => std::thread::sleep(READER_POLL),
                }
            };
            self.all_turns = None;
            if let Err(error) = empty_log(connection) {
                tracing::warn!(%error, log_bytes, "the store's write-ahead log cannot be emptied");
                self.log_limit = log_bytes + MAX_LOG_BYTES;
            }
        }
        if self.failed_at.is_none_or(|failed_at| failed_at.elapsed() > PAUSE_AFTER_FAILURE)
            && let Err(error) = self.shrink(connection)
        {
            tracing::warn!(%error, "the store's free space cannot be given back");
            (self.failed_at, self.is_shrinking) = (Some(Instant::now()), false);
        }
        (self.is_shrinking || self.all_turns.is_some()).then_some(Duration::ZERO)
    }

    fn stop_readers(&mut self) {
        // Unconstrained, because at a start this is polled within a task, which tokio would otherwise ask to yield.
        let all = tokio::task::unconstrained(self.reader_turns.clone().acquire_many_owned(READERS as u32));
        self.all_turns.get_or_insert_with(|| all.map(Result::ok).boxed());
    }

    fn shrink(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let number = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, u32>(0)).map(u64::from);
        let free_pages = number("freelist_count")?;
        if free_pages == 0 {
            // The file becomes shorter when the log is copied into it.
            if std::mem::take(&mut self.is_shrinking) {
                self.stop_readers();
            }
            return Ok(());
        }
        let page_bytes = number("page_size")?;
        let (free, total) = (free_pages * page_bytes, number("page_count")? * page_bytes);
        if !self.is_shrinking && free < MIN_FREE_BYTES.max(total / 8) {
            return Ok(());
        }
        if number("auto_vacuum")? != 0 {
            self.is_shrinking = true;
            query(connection, SHRINK_STEP, &[])?;
        } else if total - free <= self.max_rebuild_bytes {
            tracing::info!(bytes = total, free, "rebuilding the store once, so that it can give space back");
            rebuild(connection)?;
            self.stop_readers();
        }
        Ok(())
    }
}

/// Copies the log into the database and truncates it. This fails at once if another program is reading the database.
fn empty_log(connection: &Connection) -> anyhow::Result<()> {
    connection.busy_timeout(Duration::ZERO)?;
    let is_blocked = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    connection.busy_timeout(BUSY_TIMEOUT)?;
    anyhow::ensure!(!is_blocked?, "another program has the database open");
    Ok(())
}

/// Rebuilds a database that version 0.1.0 made, which lacks the page map that shrinking in steps needs.
fn rebuild(connection: &Connection) -> rusqlite::Result<()> {
    // VACUUM makes a temporary copy, which may not fit in memory.
    let rebuilt = connection.execute_batch("PRAGMA temp_store = FILE; PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    connection.execute_batch("PRAGMA temp_store = MEMORY").and(rebuilt)
}
