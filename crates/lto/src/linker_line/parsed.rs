//! A parsed linker line, whichever linker it is for.

use crate::code_options::CodeOptions;
use crate::declined::{Staged, decline};
use bstr::ByteSlice;
use std::path::PathBuf;

pub type Arguments = Vec<Vec<u8>>;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Linker {
    #[default]
    Lld,
    /// GNU ld with LLVM's plugin.
    Gnu,
    /// `ld64.lld`.
    MachO,
}

/// The positional options that are in effect for an input.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub as_needed: bool,
    pub static_only: bool,
    pub whole_archive: bool,
    /// Between `--start-lib` and `--end-lib`.
    pub lazy: bool,
    /// Found by `-l`, or listed by a script.
    pub searched: bool,
    /// Loaded by `-load_hidden` or `-hidden-l`.
    pub hidden: bool,
    /// Inputs with the same number are searched as a group. Only GNU ld needs that.
    pub group: Option<usize>,
}

pub enum Named {
    File(Vec<u8>),
    /// What follows `-l`.
    Library(Vec<u8>),
    Framework(Vec<u8>),
}

pub struct NamedInput {
    pub named: Named,
    pub position: Position,
    /// For Mach-O, the original arguments, which may make a library weak or re-exported.
    pub arguments: Arguments,
}

#[derive(Default)]
pub struct LinkerLine {
    pub linker: Linker,
    /// Options for both the thin link and the native link.
    pub options: Arguments,
    /// Options that ask for reports, which only the native link gets.
    pub reports: Arguments,
    /// For the thin link, which also compiles any regular LTO modules.
    pub lto_options: Arguments,
    pub inputs: Vec<NamedInput>,
    pub last_position: Position,
    pub output: Vec<u8>,
    pub search_path: Arguments,
    /// ELF linkers heed the last.
    pub sysroots: Arguments,
    pub read_files: Vec<PathBuf>,
    pub dependency_file: Option<PathBuf>,
    pub wrapped: Arguments,
    pub is_position_independent: bool,
    pub code: CodeOptions,
    pub apple: AppleOptions,
    pub excluded_libraries: Arguments,
}

#[derive(Default)]
pub struct AppleOptions {
    pub architecture: String,
    pub framework_path: Arguments,
    pub skips_system_paths: bool,
    pub prefers_any_dylib: bool,
    /// Where the user wants the native objects.
    pub object_directory: Option<PathBuf>,
}

impl LinkerLine {
    /// Whether `--exclude-libs` hides the symbols of the archive with this file name.
    pub fn excludes(&self, archive: &[u8]) -> bool {
        // GNU ld lets the `.a` be left out.
        let stem = archive.strip_suffix(b".a").filter(|_| self.linker == Linker::Gnu);
        let mut names = self.excluded_libraries.iter().map(Vec::as_slice);
        names.any(|name| name == b"ALL" || name == archive || Some(name) == stem)
    }
}

pub fn not_understood<T>(argument: &[u8]) -> Staged<T> {
    decline(format!("hone does not understand the linker option {}", argument.as_bstr()))
}
