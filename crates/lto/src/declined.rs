//! Why a link runs unchanged. That is always right, so every doubt and every error ends here,
//! and the linker then reports real errors in its own words.

use bstr::ByteSlice;
use hone_graph::{Mapping, path, publish};
use std::fmt::Display;
use std::fs::File;
use std::path::Path;

#[derive(Clone, Debug, PartialEq)]
pub enum Declined {
    /// Nothing in it is ThinLTO bitcode.
    NotThinLto,
    /// A reason that holds for every link with these tools, and is given once.
    Toolchain(String),
    Link(String),
}

pub type Staged<T> = Result<T, Declined>;

pub fn decline<T>(reason: impl Into<String>) -> Staged<T> {
    Err(Declined::Link(reason.into()))
}

pub trait About<T> {
    /// Declines with an error and the file that it concerns.
    fn about(self, file: &Path) -> Staged<T>;
}

impl<T, E: Display> About<T> for Result<T, E> {
    fn about(self, file: &Path) -> Staged<T> {
        self.map_err(|error| Declined::Link(format!("{}: {error}", path::to_bytes(file).as_bstr())))
    }
}

pub fn map(file: &Path) -> Staged<Mapping> {
    // Opening a FIFO would wait for ever.
    let opened = if file.is_file() {
        File::open(file)
    } else {
        Err(std::io::Error::other("not a regular file"))
    };
    opened.and_then(|opened| Mapping::whole(&opened)).about(file)
}

pub fn read(file: &Path) -> Staged<Vec<u8>> {
    std::fs::read(file).about(file)
}

/// Leaves a file that is already right alone, so that its stamp still vouches for its digest.
/// Returns whether it wrote.
pub fn update(file: &Path, content: &[u8]) -> Staged<bool> {
    if holds(file, content) { Ok(false) } else { publish(file, content).about(file).map(|()| true) }
}

pub fn holds(file: &Path, content: &[u8]) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.len() == content.len() as u64)
        && map(file).is_ok_and(|present| *present == *content)
}
