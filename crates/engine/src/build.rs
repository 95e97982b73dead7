//! One build: `plan` finds what may have to run, and `run` runs it.
//!
//! Planning predicts which actions are out of date. Each is judged again once its inputs are
//! ready, which is how an unchanged output spares all that depends on it.

use crate::driver::Driver;
use crate::freshness::{Freshness, Reason, Status};
use crate::scanner::Scanner;
use crate::scheduler::Scheduler;
use crate::{BuildError, Limits, Lookahead, Workspace};
use hone_executor::Executor;
use hone_graph::{FileId, Graph};

pub struct Build<'a> {
    workspace: Workspace<'a>,
    scanner: Scanner<'a>,
}

impl<'a> Build<'a> {
    pub fn new(workspace: Workspace<'a>) -> Self {
        Self { scanner: Scanner::new(workspace.graph, Freshness::new(&workspace)), workspace }
    }

    pub fn graph(&self) -> &Graph {
        self.workspace.graph
    }

    /// Returns whether any command is expected to run.
    pub fn plan(
        &mut self,
        targets: &[FileId],
        lookahead: Option<Lookahead>,
    ) -> Result<bool, BuildError> {
        let scanned = self.scanner.scan(&mut self.workspace, targets, lookahead);
        self.workspace.journal.save_fingerprints(self.workspace.graph);
        let expected = self.scanner.plan().expected_count();
        log::debug!("{expected} actions are expected to run");
        if (scanned.is_err() || expected > 0) && !self.workspace.graph.verify_texts() {
            return Err(BuildError::DamagedSnapshot);
        }
        Ok(scanned.map(|()| expected > 0)?)
    }

    pub fn run(&mut self, executor: Executor, limits: Limits) -> Result<(), BuildError> {
        let scheduler = Scheduler::new(self.workspace.graph, executor, limits)?;
        Driver::new(&mut self.workspace, &mut self.scanner, scheduler).run()
    }

    /// After `plan`, whether `file` is expected to change; after `run`, whether it did.
    pub fn changes(&self, file: FileId) -> bool {
        self.scanner.freshness().files().status(file) == Status::Dirty
    }

    /// After `plan`, why `file` is expected to change, traced back to the first cause.
    pub fn first_cause(&self, mut file: FileId) -> Option<String> {
        let Self { workspace, scanner } = self;
        loop {
            let producer = workspace.graph.producer(file)?;
            match scanner.freshness().judge_by_date(workspace, producer).err()? {
                Reason::InputDirty(input) => file = input,
                reason => return Some(reason.describe(workspace.graph)),
            }
        }
    }
}
