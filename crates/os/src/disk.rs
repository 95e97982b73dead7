//! The file operations that the engine needs, behind a trait so that tests can fake them.

use crate::{Found, Links, stat_batch};
use hone_base::{Digest, Stamp, Time, path};
use rustix::fs::futimens;
use std::fs::{self, File};
use std::io;

pub trait Disk {
    fn stat(&self, path: &[u8], links: Links) -> Found;

    /// `stat` of each path that `request` gives for `0..count`.
    fn stat_all<'a>(
        &self,
        count: usize,
        request: &(dyn Fn(usize) -> (&'a [u8], Links) + Sync),
    ) -> Vec<Found> {
        (0..count).map(request).map(|(path, links)| self.stat(path, links)).collect()
    }

    /// The date that a file written now would get.
    fn now(&self) -> Time;

    fn digest(&self, path: &[u8]) -> io::Result<Digest>;

    fn create_directories(&self, directory: &[u8]) -> io::Result<()>;

    fn write(&self, path: &[u8], content: &[u8]) -> io::Result<()>;

    /// Dates a file, or a link itself, as if it had just been written.
    fn touch(&self, path: &[u8]) -> io::Result<()>;

    /// Removes a file if it can.
    fn remove(&self, path: &[u8]);

    /// Removes a file, or a directory with all that is in it, if it can.
    fn remove_tree(&self, path: &[u8]) {
        self.remove(path);
    }
}

pub struct LocalDisk {
    clock: Option<File>,
}

impl LocalDisk {
    /// `clock` is a file of the build directory that may be touched to read that file system's
    /// time, which can differ from this machine's.
    pub fn new(clock: Option<File>) -> Self {
        Self { clock }
    }
}

impl Disk for LocalDisk {
    fn stat(&self, path: &[u8], links: Links) -> Found {
        stat_batch::one(path, links)
    }

    fn stat_all<'a>(
        &self,
        count: usize,
        request: &(dyn Fn(usize) -> (&'a [u8], Links) + Sync),
    ) -> Vec<Found> {
        stat_batch::all(count, request)
    }

    fn now(&self) -> Time {
        let touched = |file: &File| {
            futimens(file, &crate::files::NOW).ok()?;
            Some(Stamp::from(&file.metadata().ok()?).modified)
        };
        self.clock.as_ref().and_then(touched).unwrap_or_else(Stamp::now)
    }

    fn digest(&self, file: &[u8]) -> io::Result<Digest> {
        Digest::of_file(path::from_bytes(file))
    }

    fn create_directories(&self, directory: &[u8]) -> io::Result<()> {
        let directory = path::from_bytes(directory);
        if directory.exists() { Ok(()) } else { fs::create_dir_all(directory) }
    }

    fn write(&self, file: &[u8], content: &[u8]) -> io::Result<()> {
        fs::write(path::from_bytes(file), content)
    }

    fn touch(&self, file: &[u8]) -> io::Result<()> {
        crate::touch(path::from_bytes(file))
    }

    fn remove(&self, file: &[u8]) {
        let _ = fs::remove_file(path::from_bytes(file));
    }

    fn remove_tree(&self, file: &[u8]) {
        hone_base::remove_tree(path::from_bytes(file));
    }
}
