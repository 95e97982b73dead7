//! Writing a file so that readers see all of it or none of it, and removing one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

const TEMPORARY: &str = ".tmp-";

pub fn publish(path: &Path, content: &[u8]) -> io::Result<()> {
    publish_with(path, |file| file.write_all(content))
}

/// Leaves a file that is already right alone, so that nothing takes it to have changed.
pub fn publish_if_changed(path: &Path, content: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == content) { Ok(()) } else { publish(path, content) }
}

/// Makes `link` a symbolic link to `target`, in place of any file or link of that name.
pub fn publish_link(link: &Path, target: &Path) -> io::Result<()> {
    let temporary = temporary_beside(link);
    link.parent().map_or(Ok(()), fs::create_dir_all)?;
    std::os::unix::fs::symlink(target, &temporary)?;
    fs::rename(&temporary, link).inspect_err(|_| drop(fs::remove_file(&temporary)))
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
    path.with_file_name(format!(
        "{TEMPORARY}{}-{}-{serial}",
        std::process::id(),
        crate::Stamp::now()
    ))
}

pub fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(TEMPORARY.as_bytes()))
}

/// Removes a file, a link or an empty directory, if there is one.
pub fn remove_entry(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Removes a file, a link, or a directory with all that is in it. Returns whether there was one.
pub fn remove_tree(path: &Path) -> bool {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => fs::remove_dir_all(path).is_ok(),
        removed => removed.is_ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_replaces_a_file_and_leaves_nothing_behind_where_it_cannot() {
        let root = tempfile::tempdir().unwrap();
        let file = root.path().join("inner/name");
        publish(&file, b"old").unwrap();
        publish_link(&file, "target".as_ref()).unwrap();
        assert_eq!(fs::read_link(&file).unwrap(), Path::new("target"));
        assert!(publish_link(&root.path().join("inner"), "target".as_ref()).is_err());
        assert_eq!(root.path().read_dir().unwrap().count(), 1);
    }
}
