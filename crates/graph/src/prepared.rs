//! A prepared action: all that the executor needs in order to run an action, or to do without that.

use crate::{InputSet, ToolModel};
use hone_base::{Cancel, Command, Digest, Message, lock};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// The word that events use for what an action does. Front ends have more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind(pub &'static str);

impl Kind {
    pub const COMMAND: Self = Self("command");
    pub const REGENERATE: Self = Self("regenerate");
    pub const PROBE: Self = Self("probe");
    pub const CONFIGURE: Self = Self("configure");
    pub const TEST: Self = Self("test");
    pub const PACKAGE: Self = Self("package");
}

pub struct Prepared {
    pub kind: Kind,
    pub work: Work,
    /// The names of those of hone's settings that have shaped the action. It reruns if one changes.
    pub settings: Vec<&'static str>,
    /// What the user should know, such as why the action is not cached. Each is shown once in a build.
    pub notes: Vec<String>,
}

impl Prepared {
    pub fn new(kind: Kind, work: Work) -> Self {
        Self { kind, work, settings: Vec::new(), notes: Vec::new() }
    }
}

#[derive(Clone)]
pub enum Work {
    /// The command has its directory, its variables and its time limit.
    Command(Command, Inputs),
    Function(Function),
}

impl Work {
    /// A command that nobody would expect to be cached.
    pub fn opaque(command: Command) -> Self {
        Self::Command(command, Inputs::Opaque { reason: None, reads_only_declared: false })
    }
}

/// How it is known what a command reads, which decides whether its result can be cached.
#[derive(Clone)]
pub enum Inputs {
    /// It is not known, so the command is never cached.
    Opaque {
        /// Completes "it is not cached, because …", unless nobody would expect it to be.
        reason: Option<String>,
        /// The command is known to read no output of the build that it does not declare.
        reads_only_declared: bool,
    },
    Declared(Arc<Declared>),
    Traced(Traced),
    Observed(Arc<crate::Observed>),
}

/// A command whose outputs follow from `identity` and the content of `inputs` alone. An empty
/// output is taken for a failure.
pub struct Declared {
    /// Stands for the arguments, less the paths, which differ from one build to the next, and for
    /// what the command takes from any file that is not among `inputs`.
    pub identity: Digest,
    pub inputs: InputSet,
    /// Runs before the command, and leaves a file for it.
    pub first: Option<Command>,
    /// Files that the commands leave behind, and that are to be removed.
    pub temporary_files: Vec<PathBuf>,
    pub shortcut: Option<Shortcut>,
    /// A failure only leaves no outputs, for a later stage to find.
    pub may_fail: bool,
    /// Says which files to suspect if the command crashes, or fails without a message.
    pub suspects: Option<Box<dyn Fn() -> String + Send + Sync>>,
    /// The files that a remote worker needs, but for tools. Without this the command runs here.
    pub reads: Option<Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>>,
}

impl Declared {
    pub fn new(identity: Digest, inputs: InputSet) -> Self {
        let (first, temporary_files, shortcut, may_fail, suspects, reads) = Default::default();
        Self { identity, inputs, first, temporary_files, shortcut, may_fail, suspects, reads }
    }

    pub fn into_work(self, command: Command) -> Work {
        Work::Command(command, Inputs::Declared(Arc::new(self)))
    }
}

/// For a stage whose only use is to let the next stage be skipped. If `subject` is new to the
/// store, the next stage will run in any case, so `command` does the work of both.
pub struct Shortcut {
    pub subject: InputSet,
    pub command: Command,
    /// Where `command` leaves the one output of the next stage.
    pub leaves: PathBuf,
}

/// A command that runs under the tracer, and is cached by what it is seen to read.
#[derive(Clone)]
pub struct Traced {
    pub model: Arc<dyn ToolModel>,
    pub locality: Locality,
    /// For an action with stages: every path that the untraced stages read or looked for, but for
    /// the stages' own files. These become facts of the action.
    pub read_by_stages: Vec<PathBuf>,
}

/// How well a traced command suits a remote worker.
#[derive(Clone, Copy, PartialEq)]
pub enum Locality {
    /// The work that a cluster is for. Its input scan finds what it reads, and a worker that lacks
    /// its programs is at fault.
    Remote,
    Any,
    /// It reads much and computes little, so a setting may keep it on this machine.
    PrefersLocal,
}

type Body = Box<dyn FnOnce(&FunctionContext<'_>) -> Result<String, String> + Send>;

/// Work that is done once, in hone's own process, on a worker thread. It returns its output.
#[derive(Clone)]
pub struct Function(Arc<Mutex<Option<Body>>>);

pub struct FunctionContext<'a> {
    /// Cancelled when the build is interrupted.
    pub stop: &'a Cancel,
    pub send: &'a dyn Fn(Message),
    /// Leads the processes that the function starts to the build's job slots, if it has any.
    pub makeflags: Option<&'a OsStr>,
}

impl Function {
    pub fn new(
        body: impl FnOnce(&FunctionContext<'_>) -> Result<String, String> + Send + 'static,
    ) -> Self {
        Self(Arc::new(Mutex::new(Some(Box::new(body)))))
    }

    pub fn call(&self, context: &FunctionContext<'_>) -> Result<String, String> {
        let body = lock(&self.0).take();
        body.ok_or("a function was called twice")?(context)
    }
}
