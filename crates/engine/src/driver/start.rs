//! Starting an action: the files that it needs, its preparation, and any stages that come first.

use super::task::{Attempt, traced_task};
use super::{Driver, declarations};
use crate::Event;
use crate::error::journal_error;
use crate::freshness::{Reason, Verdict};
use crate::plan::State;
use crate::scheduler::Demand;
use bstr::ByteSlice;
use hone_base::{Error, OrCannot, path};
use hone_executor::{ActionFiles, MAX_REASONS, Task};
use hone_graph::{ActionId, Flags, Inputs, Kind, Preparation, Work};
use hone_os::Found;
use std::sync::Arc;

impl Driver<'_, '_> {
    /// For an action that holds its place in its pool.
    pub(super) fn start(&mut self, id: ActionId, demand: Demand) -> Result<(), Error> {
        if self.workspace.options.dry_run {
            self.announce(id, Attempt::new(Kind::COMMAND, self.workspace.now_ms()));
            self.scanner.plan_mut().set_state(id, State::Running);
            self.scheduler.pretend(id, demand);
            return Ok(());
        }
        if let Some(kind) = self.workspace.graph.action(id).stage().map(|stage| stage.kind) {
            self.announce(id, Attempt::new(kind, self.workspace.now_ms()));
            self.create_directories(id)?;
        } else if self.scanner.plan().state(id) != State::Staged {
            self.begin(id)?;
        }
        let capabilities = || self.scheduler.executor().capabilities();
        let preparation =
            self.workspace.front_end.prepare(self.workspace.graph, id, &capabilities)?;
        self.scanner.grow(self.workspace.graph);
        let prepared = match preparation {
            Preparation::Ready(prepared) => prepared,
            Preparation::Stages(stages) => return self.await_stages(id, &stages),
        };
        prepared.notes.into_iter().for_each(|note| self.note_once(note));
        let attempt = self.attempts.get_mut(&id).ok_or_else(not_begun)?;
        (attempt.kind, attempt.settings) = (prepared.kind, prepared.settings);
        if let Work::Command(_, Inputs::Opaque { reason, .. }) = &prepared.work {
            attempt.opaque_reason.clone_from(reason);
        }
        let task = self.task(id, prepared.work)?;
        self.scanner.plan_mut().set_state(id, State::Running);
        self.scheduler.start(id, self.scanner.plan().priority(id), demand, task)
    }

    /// Records why the action runs and that it has started, and readies its files.
    fn begin(&mut self, id: ActionId) -> Result<(), Error> {
        let (workspace, freshness) = (&mut *self.workspace, self.scanner.freshness_mut());
        let output = workspace.graph.action(id).outputs()[0];
        let verdict = match freshness.files().found(output) {
            Found::Missing => None,
            _ => Some(freshness.verdict(workspace, id, true)),
        };
        let (is_checked, mut reasons) = match verdict {
            // Any other reason would only distract from the missing output.
            None => (false, vec![Reason::OutputMissing(output).describe(workspace.graph)]),
            Some(Verdict::Stale(first)) => {
                (matches!(first, Reason::Checking), freshness.all_reasons(workspace, id, first))
            }
            Some(_) => (false, vec!["it was out of date when it was queued".into()]),
        };
        reasons.truncate(MAX_REASONS);
        freshness.checks().lend_digests(workspace, output);
        let (action, files) = (workspace.graph.action(id), freshness.files_mut());
        log::debug!("{} is out of date: {}", action.name().as_bstr(), reasons.join("; "));
        files.remember_sources(workspace.graph, workspace.journal, action.read_inputs(), None);
        workspace.journal.record_start(workspace.graph, action.outputs()).map_err(journal_error)?;
        let (started, was_deferred) =
            (files.start_time(), files.is_deferred(workspace.graph, output));
        let attempt = Attempt::new(Kind::COMMAND, workspace.now_ms());
        self.announce(id, Attempt { started, reasons, is_checked, was_deferred, ..attempt });

        let (action, disk) = (self.workspace.graph.action(id), self.workspace.disk);
        if action.is(Flags::DECLARED) {
            declarations::remove_outputs(self.workspace, id);
        } else if was_deferred {
            disk.remove(action.name());
        }
        self.create_directories(id)?;
        let text = action.text();
        if !text.response_file.is_empty() {
            disk.write(text.response_file, text.response_content)
                .or_cannot("write", path::from_bytes(text.response_file))?;
        }
        Ok(())
    }

    fn announce(&mut self, id: ActionId, attempt: Attempt) {
        let action = self.workspace.graph.action(id);
        self.workspace.sink.on_event(&Event::Started { action, at_ms: attempt.started_ms });
        self.attempts.insert(id, attempt);
    }

    fn create_directories(&self, id: ActionId) -> Result<(), Error> {
        let (action, mut last) = (self.workspace.graph.action(id), None);
        let files =
            action.output_paths().chain([action.text().depfile, action.text().response_file]);
        for directory in files.filter_map(|file| path::split(file).0) {
            if last.replace(directory) != Some(directory) {
                let failure =
                    |error| Error::machine(format!("mkdir({}): {error}", directory.as_bstr()));
                self.workspace.disk.create_directories(directory).map_err(failure)?;
            }
        }
        Ok(())
    }

    fn await_stages(&mut self, parent: ActionId, stages: &[ActionId]) -> Result<(), Error> {
        let (graph, plan) = (&*self.workspace.graph, self.scanner.plan_mut());
        let attempt = self.attempts.get_mut(&parent).ok_or_else(not_begun)?;
        attempt.has_stages = true;
        let directory = stages.first().and_then(|&it| path::split(graph.action(it).name()).0);
        attempt.stage_directory = attempt.stage_directory.take().or(directory.map(Vec::from));
        self.scheduler.leave_pool(graph.action(parent).pool());
        plan.set_state(parent, State::Staged);
        for &stage in stages {
            for producer in graph.action(stage).inputs().iter().filter_map(|&it| graph.producer(it))
            {
                // The stage of an action that has failed may never finish.
                let awaited = graph.action(producer).stage();
                let is_doomed = awaited.is_some_and(|it| plan.state(it.parent) == State::Failed);
                if plan.state(producer) != State::Done && !is_doomed {
                    plan.add_wait(stage, producer);
                }
            }
            plan.add_wait(parent, stage);
            plan.begin_waiting(stage);
        }
        plan.unblock_if_free(parent);
        self.scanner.prioritize(self.workspace, stages);
        Ok(())
    }

    /// Adds what the engine knows of an action to its prepared work.
    fn task(&mut self, id: ActionId, work: Work) -> Result<Task, Error> {
        let (workspace, freshness) = (&mut *self.workspace, self.scanner.freshness_mut());
        let action = workspace.graph.action(id);
        let (owner, is_stage) = action.stage().map_or((id, false), |stage| (stage.parent, true));
        let reads_only_declared = match &work {
            Work::Command(_, Inputs::Traced(traced)) => {
                let attempt = self.attempts.get_mut(&owner).ok_or_else(not_begun)?;
                let policy = self.scheduler.executor().remote().map(|it| it.policy());
                let (action, work) = ((owner, attempt), (work.clone(), traced));
                return Ok(traced_task(workspace, freshness, action, work, is_stage, policy));
            }
            Work::Command(_, Inputs::Declared(declared)) => {
                let may_execute = declared.reads.is_some();
                let outputs = action.output_paths().map(Vec::from).collect();
                let files = ActionFiles { outputs, ..Default::default() };
                let mut task = Task { is_stage, ..Task::new(work, Arc::new(files)) };
                (task.remote.may_execute, task.check) =
                    (may_execute, workspace.options.check.then(Vec::new));
                task.last_run = workspace.journal.declared_run(action.outputs()[0]).copied();
                return Ok(Task { done_ahead: self.done_ahead.remove(&id), ..task });
            }
            Work::Command(_, Inputs::Opaque { reads_only_declared, .. }) => {
                is_stage || *reads_only_declared
            }
            Work::Command(_, Inputs::Observed(_)) => false,
            Work::Function(_) => true,
        };
        let states = freshness.files_mut();
        let deferred_inputs =
            self.deferred_inputs.before(workspace.graph, states, owner, reads_only_declared);
        let may_execute =
            matches!(&work, Work::Command(_, Inputs::Observed(it)) if it.on_workers.is_some());
        let mut task = Task { deferred_inputs, is_stage, ..Task::new(work, Arc::default()) };
        task.remote.may_execute = may_execute;
        Ok(task)
    }
}

fn not_begun() -> Error {
    Error::bug("an action was prepared before it began")
}
