//! What all stages of one link share, and the form in which a stage joins the graph.

use crate::consulted::Consulted;
use crate::declined::Staged;
use crate::files::read;
use crate::layout::{self, Layout};
use crate::modules::Modules;
use crate::options::Options;
use crate::shell_line::ShellLine;
use crate::stale::Used;
use bstr::BString;
use hone_base::{Digest, Environment};
use hone_graph::{ActionId, Kind, Stage, Work};
use std::path::PathBuf;
use std::sync::Arc;

pub struct Link {
    pub parent: ActionId,
    pub name: BString,
    pub layout: Layout,
    pub shell: ShellLine,
    pub options: Arc<Options>,
    pub modules: Arc<Modules>,
    pub consulted: Consulted,
    pub used: Used,
    pub environment: Arc<Environment>,
}

impl Link {
    /// Clang and its libraries.
    pub fn tools(&self) -> Staged<Vec<PathBuf>> {
        let libraries = read(&self.layout.file(layout::LIBRARIES))?;
        let files: Vec<_> =
            hone_cc::loaded_libraries(&libraries).chain([self.shell.clang.clone()]).collect();
        files.iter().for_each(|file| _ = self.consulted.note(file));
        Ok(files)
    }

    pub fn stage(&self, kind: Kind, description: String, estimate_ms: u32, work: Work) -> Stage {
        Stage { kind, parent: self.parent, description, estimate_ms, work, change: None }
    }
}

pub struct NewStage {
    pub stage: Stage,
    pub outputs: Vec<PathBuf>,
    /// The outputs of stages that it waits for.
    pub inputs: Vec<PathBuf>,
    /// Equal for stages that, given the same tools, do the same work.
    pub key: Option<Digest>,
}

impl NewStage {
    pub fn new(stage: Stage, output: PathBuf) -> Self {
        Self { stage, outputs: vec![output], inputs: Vec::new(), key: None }
    }
}
