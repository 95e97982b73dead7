//! Keeps a log from being replaced while another process appends to it, and the reverse.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A log, locked until this is dropped, where the file system can lock.
pub struct Locked(File);

impl Locked {
    pub fn for_appending(path: &Path) -> io::Result<Self> {
        Self::open(path, File::options().read(true).append(true).create(true))
    }

    /// To be held from reading the log until its new version is in place.
    pub fn for_replacing(path: &Path) -> Option<Self> {
        Self::open(path, File::options().read(true)).ok()
    }

    fn open(path: &Path, options: &OpenOptions) -> io::Result<Self> {
        loop {
            let file = Self(options.open(path)?);
            let _ = file.lock();
            // Whoever held the lock may have replaced the file.
            let inode = file.metadata()?.ino();
            if path.metadata().is_ok_and(|current| current.ino() == inode) {
                return Ok(file);
            }
        }
    }
}

/// Unlocks explicitly, because a child that is being started holds a copy of the descriptor.
impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl std::ops::Deref for Locked {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use crate::logs::BuildLog;
    use std::io::Write;

    #[test]
    fn no_entry_is_lost_to_a_rewrite() {
        let directory = tempfile::tempdir().unwrap();
        let (directory, log) = (directory.path(), directory.path().join(".ninja_log"));
        std::fs::write(&log, "# ninja log v7\n").unwrap();
        std::thread::scope(|scope| {
            let appender = scope.spawn(|| {
                for number in 0..2000 {
                    let file = super::Locked::for_appending(&log).unwrap();
                    (&*file).write_all(format!("0\t1\t2\tout{number}\t3\n").as_bytes()).unwrap();
                }
            });
            while !appender.is_finished() {
                BuildLog::rewrite(directory, None, |_| {}).unwrap();
            }
        });
        assert_eq!(BuildLog::load(directory, None).unwrap().unwrap().entries.len(), 2000);
    }
}
