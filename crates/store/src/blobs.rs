//! The contents of files. They are cloned or copied, never linked, so that nothing which is done
//! to an output can reach the store.

use crate::store::Table;
use crate::{Mode, Store};
use hone_base::{Digest, publish_with, temporary_beside};
use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// A file that is being filled, to take the place of another.
pub struct NewFile {
    pub file: File,
    replacement: Replacement,
}

/// A temporary file, which goes unless it is committed.
pub struct Replacement {
    temporary: Option<PathBuf>,
    destination: PathBuf,
}

impl NewFile {
    /// `mode` is subject to the umask.
    pub fn create(destination: &Path, mode: u32) -> io::Result<Self> {
        let temporary = temporary_beside(destination);
        let create =
            || File::options().read(true).write(true).create_new(true).mode(mode).open(&temporary);
        let file = create().or_else(|error| match destination.parent() {
            Some(parent) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(parent).and_then(|()| create())
            }
            _ => Err(error),
        })?;
        let replacement =
            Replacement { temporary: Some(temporary), destination: destination.to_owned() };
        Ok(Self { file, replacement })
    }

    pub fn with_mode(destination: &Path, mode: Mode) -> io::Result<Self> {
        let new_file =
            Self::create(destination, if mode == Mode::Executable { 0o777 } else { 0o666 })?;
        if let Mode::Exactly(bits) = mode {
            new_file.file.set_permissions(Permissions::from_mode(bits & 0o777))?;
        }
        Ok(new_file)
    }

    pub fn close_as(self, mode: Mode) -> Replacement {
        if mode == Mode::Plain { self.close() } else { self.close_program() }
    }

    pub fn close(self) -> Replacement {
        self.replacement
    }

    /// A program cannot be run while it is open for writing, and a command that another thread is
    /// starting holds copies of our descriptors. A lock lasts until the last of them is closed.
    pub fn close_program(self) -> Replacement {
        let is_locked = self.file.lock().is_ok();
        drop(self.file);
        if let Some(Ok(again)) =
            self.replacement.temporary.as_ref().filter(|_| is_locked).map(File::open)
        {
            let _ = again.lock_shared();
        }
        self.replacement
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Replacement {
    pub fn commit(mut self) -> io::Result<()> {
        if let Some(temporary) = &self.temporary {
            fs::rename(temporary, &self.destination)?;
        }
        self.temporary = None;
        Ok(())
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        self.temporary.iter().for_each(|file| drop(fs::remove_file(file)));
    }
}

impl Store {
    /// If the file no longer has this digest, the bad blob is detected when it is read.
    pub(crate) fn keep_blob(&self, file: &Path, digest: Digest) -> io::Result<()> {
        self.open()?;
        let blob = self.path(Table::Blobs, digest);
        if self.note_use(Table::Blobs, digest) && Digest::of_file(&blob).ok() == Some(digest) {
            return Ok(());
        }
        let mut source = File::open(file)?;
        publish_with(&blob, |copy| match hone_os::clone_file(&source, copy) {
            true => Ok(()),
            false => io::copy(&mut source, copy).map(drop),
        })?;
        crate::ledger::count_added(self, source.metadata()?.len());
        Ok(())
    }

    /// Checks the digest of the bytes that it copies, so a change after the check cannot slip in.
    pub(crate) fn copy_blob(&self, digest: Digest, to: &mut File) -> io::Result<()> {
        let blob = self.path(Table::Blobs, digest);
        let mut source = File::open(&blob)?;
        let found = match hone_os::clone_file(&source, to) {
            true => to.rewind().and_then(|()| Digest::of_stream(to, |_| Ok(())))?,
            false => Digest::of_stream(&mut source, |part| to.write_all(part))?,
        };
        if found != digest {
            let _ = fs::remove_file(blob);
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.note_use(Table::Blobs, digest);
        Ok(())
    }
}
