//! One build at a time in a directory, without deadlock when a step starts a build of its own.

use crate::machine;
use hone_base::Environment;
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The process ids of the builds that a command runs for.
const ENCLOSING: &str = "HONE_ENCLOSING_BUILDS";

/// Held until dropped, or until the process dies.
///
/// Locks come in levels. A build that finds a level held by one of its ancestors is running for
/// it, and takes the next level, where it excludes only its siblings.
pub struct DirectoryLock {
    file: File,
    nested: bool,
}

impl DirectoryLock {
    /// The files are `stem` and a level. Calls `waiting` with the holder's process id, if known, before it waits.
    pub fn acquire(
        stem: &Path,
        environment: &Environment,
        mut waiting: impl FnMut(Option<u64>),
    ) -> io::Result<Self> {
        let mut level = 0;
        loop {
            let path = stem.with_added_extension(level.to_string());
            let mut file =
                File::options().read(true).write(true).create(true).truncate(false).open(path)?;
            match file.try_lock() {
                Ok(()) => {}
                // On a file system without locks, one build at a time is the user's to ensure.
                Err(TryLockError::Error(_)) => {}
                Err(TryLockError::WouldBlock) => {
                    let mut text = String::new();
                    let holder =
                        file.read_to_string(&mut text).ok().and_then(|_| text.trim().parse().ok());
                    if holder.is_some_and(|it| is_enclosing(it, environment)) {
                        level += 1;
                        continue;
                    }
                    waiting(holder);
                    file.lock()?;
                }
            }
            file.write_all_at(format!("{:<20}", std::process::id()).as_bytes(), 0)?;
            return Ok(Self { file, nested: level > 0 });
        }
    }

    /// The variable that tells a command which builds it runs for.
    pub fn variable_for_children(environment: &Environment) -> (OsString, OsString) {
        let outer = environment.text(ENCLOSING).unwrap_or_default();
        (ENCLOSING.into(), format!("{outer} {}", std::process::id()).trim_start().into())
    }

    /// Whether this build was started by a step of another in the same directory.
    pub fn is_nested(&self) -> bool {
        self.nested
    }

    /// A handle to the lock's file, which holds the lock too for as long as it lives.
    pub fn file(&self) -> io::Result<File> {
        self.file.try_clone()
    }
}

/// Checks both the variable and the ancestors: a step may clear its environment, or be reparented.
fn is_enclosing(process: u64, environment: &Environment) -> bool {
    if environment
        .text(ENCLOSING)
        .is_some_and(|list| list.split(' ').any(|id| id.parse() == Ok(process)))
    {
        return true;
    }
    let parent = u64::from(std::os::unix::process::parent_id());
    std::iter::successors(Some(parent), |&child| machine::parent_of(child))
        .any(|ancestor| ancestor == process)
}
