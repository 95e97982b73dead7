//! What a worker thread has to work with, and what it hands back.

use crate::Outcome;
use crate::journal::PureRun;
use crate::remote::Cluster;
use crate::traced::Traced;
use hone_exec::remote::Cancel;
use hone_exec::{Exit, Observer, Runner, Streams};
use hone_graph::Command;
use hone_store::{FileDigests, Store};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

/// What worker threads share.
#[derive(Clone)]
pub struct Tools {
    pub runner: Arc<dyn Runner>,
    pub store: Option<Arc<Store>>,
    pub digests: Arc<FileDigests>,
    pub observer: Arc<Observer>,
    pub cluster: Option<Arc<Cluster>>,
    /// Cancelled when the build is interrupted.
    pub stopping: Cancel,
}

/// The result of any job.
pub struct Done {
    pub outcome: Outcome,
    pub exit: Exit,
    pub ms: u32,
    pub pure_run: Option<PureRun>,
    /// The run in which a shortcut did the work of the next stage.
    pub ahead: Option<Box<Ahead>>,
    pub traced: Option<Box<Traced>>,
    pub note: Option<String>,
    /// It did not run, because an input had stayed on a server that can no longer give it.
    pub has_lost_input: bool,
}

pub struct Ahead {
    pub exit: Exit,
    pub ms: u32,
    pub output: PathBuf,
}

impl Done {
    pub fn ran(exit: Exit, ms: u32) -> Self {
        let outcome =
            if exit.code == 0 { Outcome::Ran } else { Outcome::Failed { code: exit.code } };
        let (pure_run, ahead, traced, note, has_lost_input) = Default::default();
        Self { outcome, exit, ms, pure_run, ahead, traced, note, has_lost_input }
    }

    pub fn lost() -> Self {
        Self { has_lost_input: true, ..Self::ran(Exit::failure(""), 0) }
    }

    pub fn timing(work: impl FnOnce() -> Exit) -> Self {
        let started = Instant::now();
        let exit = work();
        Self::ran(exit, started.elapsed().as_millis() as u32)
    }

    pub fn of_attempt(start: impl FnOnce() -> io::Result<Exit>) -> Self {
        Self::timing(|| {
            start().unwrap_or_else(|error| {
                let advice = match error.kind() {
                    io::ErrorKind::ArgumentListTooLong => {
                        "; use a response file for so long a command"
                    }
                    _ => "",
                };
                Exit::failure(&format!("hone: cannot start the command: {error}{advice}"))
            })
        })
    }
}

impl Tools {
    pub fn run(&self, command: &Command, streams: Streams) -> Done {
        if matches!(command, Command::Shell(_)) {
            self.observer.let_outputs_settle();
        }
        self.attempt(|| self.runner.run(command, streams))
    }

    /// A command that is told to stop may leave half of its work, and still end with the status 0.
    pub fn attempt(&self, start: impl FnOnce() -> io::Result<Exit>) -> Done {
        Done::of_attempt(|| {
            start().map(|exit| match exit.code == 0 && self.stopping.is_cancelled() {
                true => Exit { code: Exit::INTERRUPTED, ..exit },
                false => exit,
            })
        })
    }
}

pub fn unwritable(store: &Store, error: &io::Error) -> String {
    format!("some results are not kept: cannot write to {}: {error}", store.root().display())
}
