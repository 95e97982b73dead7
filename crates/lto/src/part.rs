//! What the stages learn about one run of the linker. An object is given by its index in `unpacked`.

use crate::bitcode::Shard;
use crate::layout::Layout;
use crate::linker_line::LinkerLine;
use crate::unpacked::Unpacked;
use foldhash::HashMap;
use hone_base::shell::quote;
use std::path::PathBuf;

/// One run of the linker. A universal output has one for each architecture.
pub struct Part {
    pub linker: PathBuf,
    /// Clang's major version.
    pub version: u32,
    pub layout: Layout,
    pub line: LinkerLine,
    pub unpacked: Unpacked,
    pub names: Names,
    pub plan: Plan,
    pub imports: Imports,
}

impl Part {
    pub fn run_linker(&self, arguments: &str) -> Vec<u8> {
        [quote(&self.linker), b" @".to_vec(), quote(self.layout.file(arguments))].concat()
    }
}

/// The names by which the thin link knows its inputs.
#[derive(Default)]
pub struct Names {
    /// The object behind each name in the linker's trace. `None` for an input that is no object.
    pub traced: HashMap<Vec<u8>, Option<usize>>,
    /// The path of each bitcode object in the index. A backend silently emits nothing for a module
    /// whose path is spelled in another way.
    pub modules: HashMap<usize, PathBuf>,
}

#[derive(Default)]
pub struct Plan {
    /// In the order in which the linker lays them out.
    pub loaded: Vec<usize>,
    /// The modules that need a backend, in the order in which their objects are laid out.
    pub thin: Vec<usize>,
    pub has_regular_object: bool,
    pub warnings: String,
}

#[derive(Default)]
pub struct Imports {
    /// For each module that needs a backend, in the plan's order.
    pub importers: Vec<Importer>,
    /// All that is imported: an object, and LLVM's id for a definition there.
    pub definitions: Vec<(u32, u64)>,
    /// For each object, the sorted ids of the definitions that are imported from it.
    pub wanted: Vec<Vec<u64>>,
}

pub struct Importer {
    /// The index file that the module's backend reads.
    pub index: PathBuf,
    /// Its `summaries` are left empty, to save memory.
    pub shard: Shard,
    /// Each import is an index into `shard.modules` and one into `Imports::definitions`.
    pub imports: Vec<(u32, u32)>,
}
