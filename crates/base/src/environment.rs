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

    /// The same, for a variable that means nothing when it is empty.
    pub fn non_empty(&self, name: &str) -> Option<&OsStr> {
        self.variable(name).filter(|it| !it.is_empty()).map(|it| path::from_bytes(it).as_os_str())
    }

    pub fn home(&self) -> Option<&Path> {
        self.non_empty("HOME").map(Path::new)
    }
}
