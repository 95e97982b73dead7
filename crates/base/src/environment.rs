//! What a process inherits, as a value. A program reads its own once, and passes that on.

use crate::path;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[derive(Clone, Default)]
pub struct Environment {
    /// Absolute, and with no link in it. Relative paths start here.
    pub directory: PathBuf,
    pub variables: BTreeMap<Vec<u8>, Vec<u8>>,
    pub umask: u32,
}

impl Environment {
    pub fn variable(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.variables.get(name.as_ref()).map(Vec::as_slice)
    }

    pub fn os_str(&self, name: impl AsRef<[u8]>) -> Option<&OsStr> {
        self.variable(name).map(|it| path::from_bytes(it).as_os_str())
    }

    /// `None` also for a value that is not UTF-8.
    pub fn text(&self, name: impl AsRef<[u8]>) -> Option<&str> {
        str::from_utf8(self.variable(name)?).ok()
    }

    /// For a variable that means nothing when it is empty.
    pub fn non_empty(&self, name: &str) -> Option<&OsStr> {
        self.os_str(name).filter(|it| !it.is_empty())
    }

    pub fn home(&self) -> Option<&Path> {
        self.non_empty("HOME").map(Path::new)
    }
}
