//! A command that declares no files at all, such as a test or a configure step.

use crate::{Fact, ToolModel};
use hone_base::Digest;
use std::sync::{Arc, Mutex};

/// Its trace shows both what it depends on and what it leaves in the build directory. Its streams
/// must be relayed, and its variables count as the command has them.
#[derive(Clone)]
pub struct Observed {
    /// Its last key is kept under this name, to explain a miss.
    pub name: String,
    pub model: Arc<dyn ToolModel>,
    pub reuse: Reuse,
    /// Present if only a later verdict can say whether the run was good. Until then, its result is
    /// held under this name.
    pub ticket: Option<Digest>,
    /// Other commands may write to the same files while it runs.
    pub has_rivals: bool,
    /// With more traced calls than these, tracing could cost it its time limit.
    pub max_calls: u64,
    /// The commands that were run for it, outside its own trace.
    pub delegated: Option<Delegations>,
    /// Where its own footprint goes, if it is run for another command.
    pub reports_to: Option<Delegations>,
    /// Present if it may run remotely.
    pub on_workers: Option<OnWorkers>,
}

#[derive(Clone, Default)]
pub struct OnWorkers {
    /// A worker may ask for the files in this directory, besides those in the build directory.
    pub source: Vec<u8>,
    /// After so long, it runs here instead.
    pub patience: Option<std::time::Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Allowed,
    /// It runs in any case.
    Never,
    /// It never runs, and fails unless there is a result that changes no file.
    Only,
}

pub type Delegations = Arc<Mutex<Vec<Footprint>>>;

/// What a command read and wrote, by absolute paths.
#[derive(Default)]
pub struct Footprint {
    pub read: Vec<Fact>,
    pub written: Vec<Vec<u8>>,
    /// Why the rest is not the whole story, if it is not.
    pub uncacheable: Option<String>,
}

impl Observed {
    /// Completes [`Self::on_workers`], if the command may run remotely.
    pub fn limit_workers(&mut self, source: &[u8], patience: Option<std::time::Duration>) {
        self.on_workers
            .iter_mut()
            .for_each(|it| *it = OnWorkers { source: source.into(), patience });
    }

    pub fn new(name: impl Into<String>, model: Arc<dyn ToolModel>) -> Self {
        let (ticket, has_rivals, delegated, reports_to, on_workers) = Default::default();
        let (name, reuse, max_calls) = (name.into(), Reuse::Allowed, u64::MAX);
        Self {
            name,
            model,
            reuse,
            ticket,
            has_rivals,
            max_calls,
            delegated,
            reports_to,
            on_workers,
        }
    }
}
