//! Where hone keeps its own files in a build directory.

use crate::{Error, publish};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The directory for what hone adds to a build.
pub const STATE_DIRECTORY: &str = ".hone";
/// The graph that the project's `BUILD.hone` gave.
pub const BUILD_FILE_GRAPH: &str = ".hone/graph";
pub const PROBES: &str = ".hone/probes";
pub const EXPANSIONS: &str = ".hone/expansions";
/// The packages that the directory was last given.
pub const PACKAGES: &str = ".hone/packages";
/// In a prefix, the record of the package that is installed there.
pub const PACKAGE_RECORD: &str = ".hone/package.json";
/// The link through which portable commands reach the checkout.
pub const SOURCE_LINK: &str = ".hone/src";

/// The files of stages, which `-t clean` removes with the outputs.
pub fn stage_directory(log_directory: &Path) -> PathBuf {
    log_directory.join(STATE_DIRECTORY).join("stages")
}

/// A file that hone keeps in every directory that it builds in. It is named like Ninja's own, so
/// that whatever ignores those, from a `.gitignore` to CMake's tests, ignores it too.
pub fn state_file(directory: &Path, name: &str) -> PathBuf {
    directory.join(format!(".ninja_hone_{name}"))
}

/// Creates a directory for hone's own files, which Git then ignores.
pub fn create_state_directory(directory: &Path) -> io::Result<()> {
    if directory.is_dir() { Ok(()) } else { publish(&directory.join(".gitignore"), b"*\n") }
}

/// For a directory that hone is about to take over, and in which it will replace whole directories
/// and the files `names`. Other files at its top may stay, since a log often goes there.
pub fn check_vacant(directory: &Path, names: &[&str]) -> Result<(), Error> {
    let is_at_risk = |entry: &fs::DirEntry| match fs::read_dir(entry.path()) {
        _ if entry.file_name().as_encoded_bytes().starts_with(b".") => false,
        // A directory that hone has configured is another build's.
        Ok(mut inner) => inner.next().is_some() && !entry.path().join(STATE_DIRECTORY).is_dir(),
        Err(_) => names.iter().any(|name| entry.file_name() == *name),
    };
    match fs::read_dir(directory).into_iter().flatten().flatten().find(is_at_risk) {
        Some(filled) => Err(Error::input(format!(
            "{} is not known as a build directory, and a build could delete its files in {}\nhint: name a new or empty directory with -B",
            directory.display(),
            filled.file_name().display()
        ))),
        None => Ok(()),
    }
}
