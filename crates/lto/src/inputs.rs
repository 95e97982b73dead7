//! Finds the files behind a link's inputs as its linker would.

mod elf;
mod input;
mod mach_o;

pub use input::Input;

use crate::consulted::Consulted;
use crate::declined::Staged;
use crate::linker_line::{Linker, LinkerLine};
use input::Visit;
use std::path::PathBuf;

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
