//! Follows a path as the kernel does, so that a file has one name however it was reached.

use foldhash::HashMap;
use hone_base::{is_device, path};
use std::fs;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

#[derive(Default)]
pub struct Resolver {
    directories: HashMap<Vec<u8>, Vec<u8>>,
    /// The links that were followed, and the directories that were left by `..`. The caller takes them.
    pub passed: Vec<Vec<u8>>,
}

impl Resolver {
    /// `file` is absolute. With `follows`, so is a link at its end.
    pub fn resolve(&mut self, file: &[u8], follows: bool) -> Vec<u8> {
        self.walk(file, follows, MAX_LINKS)
    }

    /// For when a link or a directory may have changed.
    pub fn forget(&mut self) {
        self.directories.clear();
    }

    fn walk(&mut self, file: &[u8], follows: bool, links: usize) -> Vec<u8> {
        let (Some(parent), name) = path::split(file) else { return file.to_vec() };
        if file == b"/" || is_device(file) {
            return file.to_vec();
        }
        let directory = self.directories.get(parent).cloned().unwrap_or_else(|| {
            let real = self.walk(parent, true, links);
            self.directories.insert(parent.to_vec(), real.clone());
            real
        });
        let real = match name {
            b"" | b"." => return directory,
            b".." => {
                self.passed.push(directory.clone());
                return path::split(&directory).0.unwrap_or(b"/").to_vec();
            }
            _ => join(&directory, name),
        };
        match (follows && links > 0).then(|| fs::read_link(path::from_bytes(&real))) {
            Some(Ok(target)) => {
                self.passed.push(real);
                let target = path::from_bytes(&directory).join(target);
                self.walk(path::to_bytes(&target), true, links - 1)
            }
            _ => real,
        }
    }
}

pub fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    [directory.strip_suffix(b"/").unwrap_or(directory), b"/", name].concat()
}

/// The directories above an absolute path, the nearest first.
pub fn ancestors(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    path::from_bytes(file).ancestors().skip(1).map(path::to_bytes)
}
