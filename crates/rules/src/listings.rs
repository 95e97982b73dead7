//! Whether sources exist. Listing a directory once costs less than asking about each of its files.

use crate::observations::presence;
use foldhash::HashMap;
use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::FileType;
use std::path::Path;

/// A system directory may be large and be asked about only once, so listing waits.
const ASKED_BEFORE_LISTING: usize = 3;

#[derive(Default)]
pub struct Listings(RefCell<HashMap<OsString, Directory>>);

#[derive(Default)]
struct Directory {
    asked: usize,
    entries: HashMap<OsString, FileType>,
}

impl Listings {
    /// Whether `file` is a directory. `None` if it does not exist.
    pub fn presence(&self, file: &Path) -> Option<bool> {
        let (Some(parent), Some(name)) = (file.parent(), file.file_name()) else {
            return presence(file);
        };
        let mut directories = self.0.borrow_mut();
        let directory = directories.entry(parent.into()).or_default();
        directory.asked += 1;
        if directory.asked == ASKED_BEFORE_LISTING {
            let entries = parent.read_dir().into_iter().flatten().flatten();
            directory.entries =
                entries.filter_map(|it| Some((it.file_name(), it.file_type().ok()?))).collect();
        }
        let kind = directory.entries.get(name).filter(|kind| !kind.is_symlink());
        kind.map(FileType::is_dir).or_else(|| presence(file))
    }
}
