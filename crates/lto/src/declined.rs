//! Why a link runs unchanged. That is always right, so every doubt and every error ends here,
//! and the linker then reports real errors in its own words.

use bstr::ByteSlice;
use hone_base::path;
use std::fmt::Display;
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
