//! Stages: the actions that an expansion adds to do a part of another action's work.

use crate::{ActionId, Digest, InputSet, Kind};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

pub struct Stage {
    pub kind: Kind,
    /// The action whose work this is. It fails if the stage does.
    pub parent: ActionId,
    pub description: String,
    /// A guess at the duration, for scheduling until one has been recorded.
    pub estimate_ms: u32,
    pub work: Work,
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

    pub fn run(&self) -> Result<String, String> {
        let function = self.0.lock().ok().and_then(|mut function| function.take());
        function.ok_or("a step was run twice")?()
    }
}

/// A program whose outputs follow from `identity` and the content of `inputs` alone, and so can
/// be kept in the store. An empty output is taken for a failure.
pub struct Pure {
    pub program: Program,
    /// Stands for the arguments, less the paths, which differ from one build to the next.
    pub identity: Digest,
    pub inputs: InputSet,
    /// Files that the program leaves behind and nobody wants.
    pub litter: Vec<PathBuf>,
    pub shortcut: Option<Shortcut>,
}

/// For a stage whose only use is to let the next one be skipped. If `subject` is new to the
/// store, the next one will run in any case, so `program` does the work of both.
pub struct Shortcut {
    pub subject: InputSet,
    pub program: Program,
    /// Where `program` leaves the one output of the next stage.
    pub leaves: PathBuf,
}
