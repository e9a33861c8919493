//! Bounding a service's log.
//!
//! The manager opens the file for appending, and cannot be told to open another. So the log is copied and then emptied.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, stderr};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hookwake_core::limits;

use crate::home::Home;

/// The logs' folder in a home.
pub(super) const LOGS: &str = "logs";
const MAX_BYTES: u64 = 10 * limits::MIB as u64;
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// If stderr is one of the home's logs, rotates it now and for as long as this process runs.
pub(in crate::cli) fn keep_bounded(home: &Home) {
    let Some((log, path)) = own_log(home) else { return };
    let mut has_failed = false;
    let mut check = move || {
        let rotated = rotate_if_full(&log, &path);
        if let (Err(error), false) = (&rotated, has_failed) {
            tracing::warn!(%error, "the log's earlier lines cannot be kept");
        }
        has_failed = rotated.is_err();
    };
    // The first check is at once, since a service that fails at every start never lives until the next.
    check();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(CHECK_INTERVAL);
            check();
        }
    });
}

fn own_log(home: &Home) -> Option<(File, PathBuf)> {
    let log = File::from(stderr().as_fd().try_clone_to_owned().ok()?);
    let own = log.metadata().ok().filter(fs::Metadata::is_file)?;
    let mut paths = fs::read_dir(home.join(LOGS)).ok()?.flatten().map(|entry| entry.path());
    let path =
        paths.find(|path| path.metadata().is_ok_and(|found| (found.dev(), found.ino()) == (own.dev(), own.ino())))?;
    Some((log, path))
}

fn rotate_if_full(mut log: &File, path: &Path) -> io::Result<()> {
    if log.metadata()?.len() <= MAX_BYTES {
        return Ok(());
    }
    // Locking stderr keeps this process from logging between the copy and the truncation.
    let _other_threads_wait = stderr().lock();
    let copied = copy_end(path, &path.with_added_extension("1"));
    // The log is emptied even if the copy failed: on a full disk, calls need the space more.
    log.set_len(0)?;
    log.rewind()?;
    copied
}

/// An earlier version's log can be of any size, so this copies no more than twice the limit.
fn copy_end(path: &Path, copy: &Path) -> io::Result<()> {
    let mut log = File::open(path)?;
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(2 * MAX_BYTES)))?;
    let mut copy = File::options().write(true).create(true).truncate(true).mode(0o600).open(copy)?;
    io::copy(&mut log, &mut copy).map(drop)
}
