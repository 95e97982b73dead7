//! What the tasks of one build share.

use crate::remote::Cluster;
use crate::{ActionResult, FactReader};
use foldhash::HashMap;
use hone_base::{Cancel, Command, CommandLine, Digest};
use hone_graph::Capabilities;
use hone_os::{Ending, Exit, Runner, Signal, Tracing};
use hone_remote::Remote;
use hone_store::Store;
use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::sync::{Arc, Mutex};

/// The paths of a result's outputs, and what its command printed.
type Finished = (Vec<Vec<u8>>, Vec<u8>);

#[derive(Clone)]
pub struct Executor {
    pub(crate) runner: Arc<dyn Runner>,
    pub(crate) facts: Arc<FactReader>,
    pub(crate) store: Option<Arc<Store>>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    /// Cancelled when the build is interrupted.
    pub(crate) stopping: Cancel,
    /// By key, the declared commands of this build. A duplicate copies the result even with no store.
    pub(crate) finished: Arc<Mutex<HashMap<Digest, Finished>>>,
    pub(crate) parts: Arc<crate::precompiled::PartStates>,
    pub(crate) makeflags: Option<OsString>,
}

impl Executor {
    pub fn new(
        runner: Arc<dyn Runner>,
        facts: Arc<FactReader>,
        store: Option<Arc<Store>>,
        remote: Option<Arc<dyn Remote>>,
        makeflags: Option<OsString>,
    ) -> Self {
        let cluster = remote.map(|remote| Arc::new(Cluster::new(remote)));
        let (stopping, finished, parts) = Default::default();
        Self { runner, facts, store, cluster, stopping, finished, parts, makeflags }
    }

    pub fn capabilities(&self) -> Capabilities {
        let has_cache = self.store.is_some() || self.cluster.is_some();
        Capabilities { tracer: self.runner.can_trace(), has_cache }
    }

    /// The executor for a task. An observed command's facts are about its own variables.
    pub(crate) fn for_task(&self, task: &crate::Task) -> Cow<'_, Self> {
        let Some(command) = task.observed().and(task.cacheable()) else {
            return Cow::Borrowed(self);
        };
        let facts = Arc::new(self.facts.with_environment(self.facts.environment.of(command)));
        Cow::Owned(Self { facts, ..self.clone() })
    }

    pub fn remote(&self) -> Option<&dyn Remote> {
        self.cluster.as_ref().map(|cluster| &*cluster.remote)
    }

    pub(crate) fn writable_remote(&self) -> Option<&dyn Remote> {
        self.remote().filter(|it| !it.policy().is_read_only)
    }

    /// As [`Runner::stop`], and also stops downloads and functions.
    pub fn stop(&self, signal: Signal, console: bool) {
        self.stopping.cancel();
        self.runner.stop(signal, console);
    }

    /// Runs one process on this machine.
    pub(crate) fn spawn(&self, command: &Command, tracing: Option<Tracing<'_>>) -> ActionResult {
        log::debug!("running {}", String::from_utf8_lossy(&command.shell_line()));
        if tracing.is_none() && matches!(command.line, CommandLine::Shell(_)) {
            self.facts.let_outputs_settle();
        }
        ActionResult::ran(match self.runner.run(command, tracing) {
            // A command that is told to stop may leave half of its work, and still end with 0.
            Ok(exit) if exit.is_success() && self.stopping.is_cancelled() => {
                Exit { ending: Ending::Interrupted, ..exit }
            }
            Ok(exit) => exit,
            Err(error) => {
                let is_long = error.kind() == io::ErrorKind::ArgumentListTooLong;
                let advice =
                    if is_long { "; use a response file for so long a command" } else { "" };
                Exit::failure(&format!("hone: cannot start the command: {error}{advice}"))
            }
        })
    }

    /// What a line of the shell prints, if it succeeds.
    pub(crate) fn output_of(&self, line: Vec<u8>) -> Option<Vec<u8>> {
        // A launcher passes standard output on.
        let line = [b"{ ", &line[..], b"; } >&2"].concat();
        let exit = self.runner.run(&Command::shell(line), None).ok()?;
        exit.is_success().then_some(exit.output)
    }
}
