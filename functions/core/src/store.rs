//! The `Sql` port as functions use it: migrated before first use, and retried when in doubt.
//!
//! Every batch must be safe to repeat, since a transient error does not say whether it ran.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::ports::{Ports, StoreError};
use crate::sql::{Rows, Statement};
use crate::{HostTraits, Memory, migrations, params};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(250)];

#[derive(Clone, Copy)]
pub(crate) enum Access {
    Read,
    Write,
}

/// Got from [`crate::Context::store`].
pub struct Store<'a> {
    pub(crate) ports: &'a Ports,
    pub(crate) host: &'a HostTraits,
    pub(crate) memory: &'a Memory,
}

impl Store<'_> {
    pub async fn read(&self, statement: impl Into<Statement>) -> Result<Rows, StoreError> {
        let [rows] = self.read_together([statement.into()]).await?;
        Ok(rows)
    }

    /// Several queries in one round trip, which all see the same state.
    pub async fn read_together<const N: usize>(&self, batch: [Statement; N]) -> Result<[Rows; N], StoreError> {
        self.migrate().await?;
        last(self.run(Access::Read, batch.into()).await?)
    }

    /// Commits a batch, and returns the rows of its last `N` statements.
    pub async fn write<const N: usize>(&self, batch: Vec<Statement>) -> Result<[Rows; N], StoreError> {
        self.migrate().await?;
        self.note_clock().await?;
        last(self.run(Access::Write, batch.into()).await?)
    }

    /// As [`Self::write`], for a batch that changes connectors or automations.
    pub async fn reconfigure<const N: usize>(&self, batch: Vec<Statement>) -> Result<[Rows; N], StoreError> {
        let written = self.write(batch).await;
        self.memory.recent.forget();
        written
    }

    /// What this request's reads have cost so far, if the store bills them.
    pub fn rows_read(&self) -> Option<u32> {
        self.ports.sql.rows_read()
    }

    /// Fails if the store is known to be damaged, or has run out of space or quota and still takes no write.
    pub async fn check(&self) -> Result<(), StoreError> {
        self.ports.sql.check()?;
        if self.memory.was_full.load(Ordering::Relaxed) {
            let probe =
                params!(now = self.ports.clock.now()).bind("INSERT OR REPLACE INTO write_probe VALUES (1, :now)");
            let [] = self.write(vec![probe]).await?;
            self.memory.was_full.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// In bytes.
    pub async fn size(&self) -> Result<u64, StoreError> {
        self.ports.sql.size().await
    }

    /// Brings the store to this version's format. A newer store is refused, untouched.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        if self.memory.migrated.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut version = self.version().await?;
        while let Some(batch) = migrations::step_from(version, self.ports.clock.now()) {
            let applied = self.run(Access::Write, batch.into()).await;
            let before = std::mem::replace(&mut version, self.version().await?);
            // Losing the race to another instance is no failure.
            if version <= before {
                return Err(applied.err().unwrap_or_else(|| StoreError::failed("a migration left no record")));
            }
        }
        if version > migrations::LATEST {
            return Err(StoreError::Newer { found: version, known: migrations::LATEST });
        }
        self.memory.migrated.store(true, Ordering::Release);
        Ok(())
    }

    async fn version(&self) -> Result<usize, StoreError> {
        let [table] = last(self.run(Access::Read, [migrations::HAS_VERSION.into()].into()).await?)?;
        if table.is_empty() {
            return Ok(0);
        }
        let [version] = last(self.run(Access::Read, [migrations::VERSION.into()].into()).await?)?;
        Ok(version.value()?.unwrap_or(0))
    }

    pub(crate) async fn run(&self, access: Access, batch: Arc<[Statement]>) -> Result<Vec<Rows>, StoreError> {
        batch.iter().try_for_each(Statement::check_bound)?;
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let result = match access {
                Access::Read => self.ports.sql.read(batch.clone()).await,
                Access::Write => self.ports.sql.write(batch.clone()).await,
            };
            match (result, pauses.next()) {
                (Err(StoreError::Transient(cause)), Some(pause)) => {
                    tracing::warn!(%cause, "repeating a batch");
                    self.ports.clock.sleep(pause).await;
                }
                (Err(error @ StoreError::Quota(_)), _) => {
                    self.memory.was_full.store(true, Ordering::Relaxed);
                    return Err(error);
                }
                (result, _) => return result,
            }
        }
    }
}

fn last<const N: usize>(mut results: Vec<Rows>) -> Result<[Rows; N], StoreError> {
    let tail = results.split_off(results.len().saturating_sub(N));
    tail.try_into().map_err(|_| StoreError::failed("a batch returned too few results"))
}
