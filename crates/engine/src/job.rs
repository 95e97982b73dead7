//! What a worker thread has to work with, and what it hands back.

use crate::Outcome;
use crate::journal::PureRun;
use hone_exec::{Exit, Runner, Streams};
use hone_graph::Command;
use hone_store::{FileDigests, Store};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

/// What worker threads share.
pub struct Tools {
    pub runner: Arc<dyn Runner>,
    pub store: Option<Arc<Store>>,
    pub digests: FileDigests,
}

/// The result of any job.
pub struct Done {
    pub outcome: Outcome,
    pub exit: Exit,
    pub ms: u32,
    pub pure_run: Option<PureRun>,
    /// The run in which a shortcut did the work of the next stage.
    pub ahead: Option<Box<Ahead>>,
    pub note: Option<String>,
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
        Self { outcome, exit, ms, pure_run: None, ahead: None, note: None }
    }

    pub fn timing(work: impl FnOnce() -> Exit) -> Self {
        let started = Instant::now();
        let exit = work();
        Self::ran(exit, started.elapsed().as_millis() as u32)
    }
}

impl Tools {
    pub fn run(&self, command: &Command, streams: Streams) -> Done {
        Done::timing(|| {
            self.runner.run(command, streams).unwrap_or_else(|error| {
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
