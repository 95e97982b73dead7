//! Writing a file so that readers see all of it or none of it, and removing one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

pub fn publish(path: &Path, content: &[u8]) -> io::Result<()> {
    publish_with(path, |file| file.write_all(content))
}

/// Fills a temporary file beside `path`, creating the directory if need be, and renames it.
pub fn publish_with(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let temporary = temporary_beside(path);
    let mut file = File::create_new(&temporary).or_else(|error| match path.parent() {
        Some(parent) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(parent)?;
            File::create_new(&temporary)
        }
        _ => Err(error),
    })?;
    fill(&mut file).and_then(|()| fs::rename(&temporary, path)).inspect_err(|_| {
        let _ = fs::remove_file(&temporary);
    })
}

/// A name that nobody else will choose, in the directory of `path`.
pub fn temporary_beside(path: &Path) -> PathBuf {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    // The clock tells apart processes that share an id, in containers that share a directory.
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    path.with_file_name(format!(".tmp-{}-{}-{serial}", std::process::id(), crate::Stamp::now()))
}

/// Creates a directory for hone's own files, which Git then ignores.
pub fn create_state_directory(directory: &Path) -> io::Result<()> {
    if directory.is_dir() { Ok(()) } else { publish(&directory.join(".gitignore"), b"*\n") }
}

/// Removes a file, a link, or a directory with all that is in it. Returns whether there was one.
pub fn remove_tree(path: &Path) -> bool {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => fs::remove_dir_all(path).is_ok(),
        removed => removed.is_ok(),
    }
}
