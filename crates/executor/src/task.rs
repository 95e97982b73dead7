//! A task: a prepared action, and what the engine knows of its files and of its last run.

use crate::{DeclaredRun, DoneAhead};
use hone_base::{Command, Digest, Time, path};
use hone_graph::{CachePolicy, Declared, Inputs, ToolModel, Traced, Work};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

pub struct Task {
    pub work: Work,
    pub files: Arc<ActionFiles>,
    /// A traced stage has its parent's files, and need not write the outputs among them.
    pub is_stage: bool,
    /// When the action's stages began, if it has any.
    pub staged_since: Option<Time>,
    /// Files that the action may read, and that may still be on the server.
    pub deferred_inputs: Vec<PathBuf>,
    /// The outputs are this command's own earlier work, which it must not build on.
    pub removes_outputs: bool,
    /// The action runs in any case, and is expected to give these files, unless the store has others.
    pub check: Option<Vec<(Vec<u8>, Digest)>>,
    pub last_run: Option<DeclaredRun>,
    pub done_ahead: Option<Box<DoneAhead>>,
    pub remote: RemoteOptions,
}

/// An action's files, as its command spells them.
#[derive(Default)]
pub struct ActionFiles {
    /// The inputs whose content is in the key of a traced command.
    pub inputs: Vec<Vec<u8>>,
    pub outputs: Vec<Vec<u8>>,
    /// Each is empty if there is none.
    pub depfile: Vec<u8>,
    pub response_file: Vec<u8>,
}

#[derive(Default)]
pub struct RemoteOptions {
    pub may_execute: bool,
    /// The first output need not be downloaded.
    pub may_defer_output: bool,
    /// All the files that the action declares, even those that are not in its key.
    pub inputs: Vec<Vec<u8>>,
    /// Where the files of the action's stages are. A remote result may write anything there.
    pub stage_directory: Option<Vec<u8>>,
}

/// The model of a command that is not traced.
struct NoModel;

impl ToolModel for NoModel {
    fn policy(&self) -> &CachePolicy {
        static POLICY: LazyLock<CachePolicy> = LazyLock::new(CachePolicy::default);
        &POLICY
    }
}

impl Task {
    pub fn new(work: Work, files: Arc<ActionFiles>) -> Self {
        let (is_stage, staged_since, deferred_inputs, removes_outputs) = Default::default();
        let (check, last_run, done_ahead, remote) = Default::default();
        Self {
            work,
            files,
            is_stage,
            staged_since,
            deferred_inputs,
            removes_outputs,
            check,
            last_run,
            done_ahead,
            remote,
        }
    }

    /// The command, if its result may be cached.
    pub(crate) fn cacheable(&self) -> Option<&Command> {
        match &self.work {
            Work::Command(_, Inputs::Opaque { .. }) | Work::Function(_) => None,
            Work::Command(command, _) => Some(command),
        }
    }

    pub(crate) fn declared(&self) -> Option<&Declared> {
        if let Work::Command(_, Inputs::Declared(it)) = &self.work { Some(it) } else { None }
    }

    pub(crate) fn traced(&self) -> Option<&Traced> {
        if let Work::Command(_, Inputs::Traced(it)) = &self.work { Some(it) } else { None }
    }

    pub(crate) fn observed(&self) -> Option<&hone_graph::Observed> {
        if let Work::Command(_, Inputs::Observed(it)) = &self.work { Some(it) } else { None }
    }

    pub(crate) fn model(&self) -> &dyn ToolModel {
        let observed = || self.observed().map(|it| &*it.model);
        self.traced().map(|it| &*it.model).or_else(observed).unwrap_or(&NoModel)
    }

    pub(crate) fn policy(&self) -> &CachePolicy {
        self.model().policy()
    }

    /// All its commands as one line for the shell.
    pub(crate) fn line(&self) -> Vec<u8> {
        let first = self.declared().and_then(|it| it.first.as_ref());
        bstr::join(" && ", first.into_iter().chain(self.cacheable()).map(Command::shell_line))
    }

    pub(crate) fn output_paths(&self) -> impl Iterator<Item = &Path> {
        self.files.outputs.iter().map(|it| path::from_bytes(it))
    }

    pub(crate) fn remove_outputs(&self) {
        self.output_paths().for_each(|file| drop(std::fs::remove_file(file)));
    }

    /// The key of a declared command has no paths, so its cached outputs take this task's, in order.
    /// Returns false if there are too many or too few.
    pub(crate) fn name_outputs<'a>(
        &self,
        paths: impl ExactSizeIterator<Item = &'a mut Vec<u8>>,
    ) -> bool {
        if self.declared().is_none() {
            return true;
        }
        let fits = paths.len() == self.files.outputs.len();
        paths.zip(&self.files.outputs).for_each(|(path, own)| path.clone_from(own));
        fits
    }
}
