//! The database's files: making them, and noticing that they are damaged or gone.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hookwake_core::limits;
use hookwake_core::ports::StoreError;
use rusqlite::Connection;

use hookwake_files::if_present;

/// These can be set only on an empty database. Large pages take fewer writes for each body.
const NEW_FILE_PRAGMAS: &str = "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL";
/// A larger database is not scanned, since that would delay the start. Its damage shows when a query meets it.
const MAX_SCANNED_BYTES: u64 = 128 * limits::MIB as u64;

pub(crate) fn log_of(database: &Path) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

/// Makes the database, unless there is one or something shows that there was.
///
/// It gets its name only once it is complete, so an empty file is never one that a crash left behind.
pub(crate) fn create_if_new(database: &Path, blobs: &Path) -> Result<()> {
    let fault = match if_present(fs::metadata(database))? {
        Some(found) if found.len() > 0 => return Ok(()),
        Some(_) => "is empty",
        None if log_of(database).exists() || fs::read_dir(blobs)?.next().is_some() => {
            "is missing, though other files of the store are there"
        }
        None => return create(database),
    };
    bail!("{} {fault}: restore it, or move its folder away to begin a new store", database.display())
}

fn create(database: &Path) -> Result<()> {
    let draft = database.with_extension("new");
    if_present(fs::remove_file(&draft))?;
    Connection::open(&draft)?.execute_batch(NEW_FILE_PRAGMAS)?;
    fs::rename(&draft, database)?;
    database.parent().map(|folder| File::open(folder)?.sync_all()).transpose()?;
    Ok(())
}

/// Reads every page of a database that is small enough.
pub(crate) fn scan(connection: &Connection, database: &Path) -> Result<(), StoreError> {
    if fs::metadata(database).map_err(StoreError::failed)?.len() > MAX_SCANNED_BYTES {
        return Ok(());
    }
    let report = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
    match report.map_err(crate::database::classify)? {
        report if report == "ok" => Ok(()),
        report => Err(StoreError::Damaged(report.replace('\n', " "))),
    }
}

/// The files and folders that were opened. A file that is deleted or replaced still takes writes,
/// which the next start would not find.
pub(crate) struct OpenFiles(Vec<(PathBuf, Identity)>);

/// A device and an inode.
type Identity = (u64, u64);

impl OpenFiles {
    pub(crate) fn note(paths: impl IntoIterator<Item = PathBuf>) -> std::io::Result<Self> {
        paths.into_iter().map(|path| identity(&path).map(|opened| (path, opened))).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn check(&self) -> Result<(), StoreError> {
        for (path, opened) in &self.0 {
            if if_present(identity(path)).map_err(StoreError::failed)? != Some(*opened) {
                let name = path.file_name().unwrap_or_default().display();
                return Err(StoreError::Damaged(format!("{name} was deleted, moved or replaced while it was in use")));
            }
        }
        Ok(())
    }
}

fn identity(path: &Path) -> std::io::Result<Identity> {
    fs::metadata(path).map(|found| (found.dev(), found.ino()))
}
