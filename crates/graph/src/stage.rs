//! Stages: the actions that an expansion adds to do a part of another action's work.

use crate::{ActionId, Digest, InputSet, Kind};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

pub struct Stage {
    pub kind: Kind,
    /// The action whose work this is. It fails if the stage does.
    pub parent: ActionId,
    pub description: String,
    /// A guess at the duration, for scheduling until one has been recorded.
    pub estimate_ms: u32,
    pub work: Work,
    /// For reports. It decides nothing.
    pub change: Option<Box<Change>>,
}

impl Stage {
    pub fn is_pure(&self) -> bool {
        matches!(self.work, Work::Pure(_))
    }
}

/// How a stage differs from that of the last time that its parent was staged.
pub struct Change {
    /// What the stage works on.
    pub subject: Arc<str>,
    pub reason: &'static str,
    /// The other subjects that it takes from, if a change in what it takes is the reason.
    pub sources: Vec<Arc<str>>,
}

pub enum Work {
    /// Runs whenever the stage is added.
    Opaque(Command),
    Step(Step),
    Pure(Box<Pure>),
}

#[derive(Clone)]
pub enum Command {
    /// Run by `/bin/sh`, in hone's environment.
    Shell(Vec<u8>),
    Program(Program),
}

/// A program that is run without a shell, and with no variables but these.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
}

type StepFunction = Box<dyn FnOnce() -> Result<String, String> + Send>;

/// Work done once, in hone's own process, on a worker thread. It returns what it has to say.
pub struct Step(Mutex<Option<StepFunction>>);

impl Step {
    pub fn new(function: impl FnOnce() -> Result<String, String> + Send + 'static) -> Self {
        Self(Mutex::new(Some(Box::new(function))))
    }

    /// Leaves this one with nothing to run.
    pub fn take(&self) -> Self {
        Self(Mutex::new(self.0.lock().ok().and_then(|mut function| function.take())))
    }

    pub fn run(self) -> Result<String, String> {
        let function = self.0.into_inner().ok().flatten();
        function.ok_or("a step was run twice")?()
    }
}

/// A program whose outputs follow from `identity` and the content of `inputs` alone, and so can
/// be kept in the store. An empty output is taken for a failure.
pub struct Pure {
    /// Runs before `program`, and leaves a file for it.
    pub first: Option<Program>,
    pub program: Program,
    /// Stands for the arguments, less the paths, which differ from one build to the next, and for
    /// what the programs take from any file that is not among `inputs`.
    pub identity: Digest,
    pub inputs: InputSet,
    /// Files that the program leaves behind and nobody wants.
    pub litter: Vec<PathBuf>,
    pub shortcut: Option<Shortcut>,
    /// A failure only leaves no outputs, for a later step to find.
    pub may_fail: bool,
    pub twins: Twins,
    /// Names the files to suspect if the program crashes, or fails without saying so.
    pub suspects: Option<Box<dyn Fn() -> String + Send + Sync>>,
    /// The files that it reads, but for its tools. Without this it runs on no other machine.
    pub reads: Option<Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>>,
}

impl Pure {
    pub fn new(program: Program, identity: Digest, inputs: InputSet) -> Self {
        let (first, litter, shortcut, may_fail, twins, suspects, reads) = Default::default();
        Self {
            first,
            program,
            identity,
            inputs,
            litter,
            shortcut,
            may_fail,
            twins,
            suspects,
            reads,
        }
    }
}

/// Shared by the stages of one build that do the same work, which then do it once even with no store.
#[derive(Clone, Default)]
pub struct Twins(Arc<OnceLock<Twin>>);

impl Twins {
    pub fn succeed(&self, key: Digest, outputs: &[PathBuf], diagnostics: &[u8]) {
        self.0.get_or_init(|| Twin {
            key,
            outputs: outputs.into(),
            diagnostics: diagnostics.into(),
        });
    }

    pub fn first(&self, key: Digest) -> Option<&Twin> {
        self.0.get().filter(|twin| twin.key == key)
    }
}

/// The first of them to succeed.
pub struct Twin {
    key: Digest,
    pub outputs: Vec<PathBuf>,
    pub diagnostics: Vec<u8>,
}

/// For a stage whose only use is to let the next one be skipped. If `subject` is new to the
/// store, the next one will run in any case, so `program` does the work of both.
pub struct Shortcut {
    pub subject: InputSet,
    pub program: Program,
    /// Where `program` leaves the one output of the next stage.
    pub leaves: PathBuf,
}
