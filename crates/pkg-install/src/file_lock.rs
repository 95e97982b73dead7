//! Locks between the installations of several processes.

use crate::Interrupted;
use anyhow::{Context, Result};
use hone_base::Cancel;
use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

const POLL: Duration = Duration::from_millis(100);

/// Opens a file for appending, and locks it. Calls `waiting` if somebody else has it.
pub fn lock(path: &Path, waiting: impl FnOnce()) -> Result<File> {
    lock_unless_stopped(path, &Cancel::default(), waiting)
}

pub fn lock_unless_stopped(path: &Path, stop: &Cancel, waiting: impl FnOnce()) -> Result<File> {
    let (failure, mut waiting) = (|| format!("cannot lock {}", path.display()), Some(waiting));
    let file = fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| File::options().append(true).create(true).open(path))
        .with_context(failure)?;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => waiting.take().into_iter().for_each(|it| it()),
            locked => return locked.with_context(failure).map(|()| file),
        }
        Interrupted::check(stop, "waiting")?;
        std::thread::sleep(POLL);
    }
}
