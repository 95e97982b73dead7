//! The value of a directory's listing, which this machine and a worker must compute alike.

use crate::Value;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

/// Each with its type.
pub fn names_in(directory: &Path) -> Option<BTreeMap<Vec<u8>, Option<fs::FileType>>> {
    let entries = fs::read_dir(directory).ok()?.flatten();
    Some(entries.map(|entry| (entry.file_name().into_vec(), entry.file_type().ok())).collect())
}

/// Python adds its cache to any directory from which it imports, and hone its state to a build directory.
pub fn listing(mut names: BTreeMap<Vec<u8>, Option<fs::FileType>>) -> Value {
    names.retain(|name, _| name != b"__pycache__" && !name.starts_with(b".ninja_hone_"));
    let marked = names.into_iter().map(|(name, kind)| match kind {
        Some(kind) if kind.is_dir() => [&name[..], b"\0d"].concat(),
        Some(kind) if kind.is_symlink() => [&name[..], b"\0l"].concat(),
        _ => name,
    });
    Value::of(Vec::from_iter(marked).join(&b'/'))
}
