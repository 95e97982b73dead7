//! A linker's arguments, sorted by what staging must do with them. Any that is not listed in these
//! modules is not understood.

mod elf;
mod mach_o;
mod parsed;

pub use parsed::{Arguments, Linker, LinkerLine, Named, NamedInput, Position};

use crate::code_options::CodeOptions;
use crate::consulted::Consulted;
use crate::declined::{Staged, decline};

pub fn parse(linker: Linker, arguments: Arguments, consulted: &Consulted) -> Staged<LinkerLine> {
    if arguments.iter().any(Vec::is_empty) {
        return decline("one of its arguments is empty");
    }
    let code = CodeOptions { level: 2, ..CodeOptions::default() };
    let mut line = LinkerLine { linker, output: b"a.out".to_vec(), code, ..LinkerLine::default() };
    match linker {
        Linker::Lld | Linker::Gnu => elf::parse(&mut line, arguments, consulted)?,
        Linker::MachO => mach_o::parse(&mut line, arguments, consulted)?,
    }
    line.read_files.iter().for_each(|file| _ = consulted.note(file));
    Ok(line)
}
