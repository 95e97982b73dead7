//! Finds the files behind a link's inputs as its linker would.

mod elf;
mod mach_o;

use crate::consulted::Consulted;
use crate::declined::Staged;
use crate::files::Bytes;
use crate::linker_line::{Arguments, Linker, LinkerLine, Position};
use hone_graph::Stamp;
use std::ops::Range;
use std::path::PathBuf;

/// An object, an archive or a shared library.
pub struct Input {
    pub file: PathBuf,
    pub bytes: Bytes,
    /// If it vouches for `bytes`.
    pub stamp: Option<Stamp>,
    /// All of `bytes`, or one architecture of a universal file.
    pub range: Range<usize>,
    pub position: Position,
    /// They name it to the linker.
    pub arguments: Arguments,
}

type Visit<'a> = &'a mut dyn FnMut(Input) -> Staged<()>;

/// Calls `visit` with each in order. Returns the scripts that listed some of them.
pub fn for_each(
    line: &LinkerLine,
    consulted: &Consulted,
    visit: Visit<'_>,
) -> Staged<Vec<PathBuf>> {
    match line.linker {
        Linker::Lld | Linker::Gnu => elf::for_each(line, consulted, visit),
        Linker::MachO => mach_o::for_each(line, consulted, visit).map(|()| Vec::new()),
    }
}
