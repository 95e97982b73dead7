//! The files that a link's steps read or looked for. No tracer sees them, and yet they decide
//! whether the link is out of date, so every look at a file that is not the stages' own comes here.

use crate::declined::Staged;
use crate::files::{Bytes, map, map_stamped};
use foldhash::HashSet;
use hone_base::text::without_byte_order_mark;
use hone_base::{Stamp, lock, path};
use hone_cc::response_file;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

#[derive(Default)]
pub struct Consulted(Mutex<HashSet<PathBuf>>);

impl Consulted {
    /// Returns whether it is new.
    pub fn note(&self, file: &Path) -> bool {
        self.files().insert(file.to_owned())
    }

    pub fn exists(&self, file: &Path) -> bool {
        self.note(file);
        file.exists()
    }

    /// Only a missing directory is noted. For one that exists, the lookups in it are noted instead.
    pub fn is_directory(&self, directory: &Path) -> bool {
        let is_directory = directory.is_dir();
        if !is_directory {
            self.note(directory);
        }
        is_directory
    }

    pub fn map(&self, file: &Path) -> Staged<Bytes> {
        self.note(file);
        map(file)
    }

    pub fn map_stamped(&self, file: &Path) -> Staged<(Bytes, Option<Stamp>)> {
        self.note(file);
        map_stamped(file)
    }

    /// Puts the content of each response file in its place.
    pub fn expand(&self, arguments: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        let named = |arguments: &[Vec<u8>]| -> Vec<_> {
            let names = arguments.iter().filter_map(|argument| argument.strip_prefix(b"@"));
            names.map(|name| path::from_bytes(name).to_owned()).collect()
        };
        let mut pending = named(&arguments);
        while let Some(file) = pending.pop() {
            if self.note(&file)
                && let Ok(text) = map(&file)
            {
                let text = without_byte_order_mark(&text);
                pending.extend(named(&response_file::split(text)));
            }
        }
        response_file::expand(arguments)
    }

    pub fn sorted(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = self.files().iter().cloned().collect();
        files.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        files
    }

    fn files(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        lock(&self.0)
    }
}
