//! One input of a link, once its file has been found.

use crate::declined::Staged;
use crate::files::Bytes;
use crate::linker_line::{Arguments, Position};
use hone_base::Stamp;
use std::ops::Range;
use std::path::PathBuf;

/// An object, an archive or a shared library.
pub struct Input {
    pub file: PathBuf,
    pub bytes: Bytes,
    /// `None` if the file changed too recently for its stamp to be trusted.
    pub stamp: Option<Stamp>,
    /// All of `bytes`, or one architecture of a universal file.
    pub range: Range<usize>,
    pub position: Position,
    /// The arguments that pass this input to the linker.
    pub arguments: Arguments,
}

pub type Visit<'a> = &'a mut dyn FnMut(Input) -> Staged<()>;
