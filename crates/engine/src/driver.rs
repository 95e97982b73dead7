//! The driver: hands the actions that the scanner frees to the scheduler, and records their results.

mod declarations;
mod finish;
mod start;
mod task;
mod traces;

use crate::freshness::Verdict;
use crate::plan::State;
use crate::scanner::Scanner;
use crate::scheduler::{Demand, Family, Scheduler, Wake};
use crate::{BuildError, Event, Workspace};
use foldhash::{HashMap, HashSet};
use hone_base::{Error, Message};
use hone_executor::DoneAhead;
use hone_graph::{Action, ActionId, Flags};
use task::{Attempt, DeferredInputs};
use traces::InPlaceEdits;

pub struct Driver<'b, 'a> {
    workspace: &'b mut Workspace<'a>,
    scanner: &'b mut Scanner<'a>,
    scheduler: Scheduler,
    attempts: HashMap<ActionId, Attempt>,
    /// For each stage whose work a shortcut has done, that run.
    done_ahead: HashMap<ActionId, Box<DoneAhead>>,
    deferred_inputs: DeferredInputs,
    edits: InPlaceEdits,
    /// The notes that have been shown.
    notes: HashSet<String>,
    has_explained_locality: bool,
    failures: usize,
    exit_code: i32,
    /// Nothing more is started once this is set.
    error: Option<BuildError>,
}

impl<'b, 'a> Driver<'b, 'a> {
    pub fn new(
        workspace: &'b mut Workspace<'a>,
        scanner: &'b mut Scanner<'a>,
        scheduler: Scheduler,
    ) -> Self {
        let (attempts, done_ahead, deferred_inputs, edits, notes) = Default::default();
        let (has_explained_locality, failures, exit_code, error) = Default::default();
        Self {
            workspace,
            scanner,
            scheduler,
            attempts,
            done_ahead,
            deferred_inputs,
            edits,
            notes,
            has_explained_locality,
            failures,
            exit_code,
            error,
        }
    }

    pub fn run(mut self) -> Result<(), BuildError> {
        self.workspace.sink.on_event(&Event::BuildStarted);
        let mut has_rescanned = false;
        loop {
            match self.step(&mut has_rescanned) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => _ = self.error.get_or_insert(error),
            }
        }
        let Self { workspace, scheduler, error, .. } = &mut self;
        scheduler.wait_for_server(error.is_some(), || {
            workspace.sink.on_event(&Event::Tick { at_ms: workspace.now_ms() })
        });
        self.pass_on_warning();
        let allowed = self.edits.allow(self.workspace, self.scanner.freshness_mut().checks());
        self.scanner.freshness_mut().checks().check_new_searches(self.workspace);
        self.workspace.journal.save_fingerprints(self.workspace.graph);
        self.workspace.sink.on_event(&Event::BuildFinished);

        let (allowed_failures, error) =
            (self.workspace.options.failures_allowed, self.error.take());
        let summary = match (error.or(allowed.err().map(Into::into)), self.failures) {
            _ if self.scheduler.is_interrupted() => return Err(BuildError::Interrupted),
            (Some(BuildError::LostOutputs), 1..) => "subcommand failed",
            (Some(BuildError::LostOutputs), 0) => {
                self.remove_deferred_outputs();
                return Err(BuildError::LostOutputs);
            }
            (Some(error), _) => return Err(error),
            (None, 0) => return Ok(()),
            (None, failures) if failures < allowed_failures => {
                "cannot make progress due to previous errors"
            }
            (None, _) if allowed_failures > 1 => "subcommands failed",
            (None, _) => "subcommand failed",
        };
        Err(BuildError::Failed { code: self.exit_code, summary })
    }

    /// Starts what is ready, and waits for one thing to happen. Returns whether the build goes on.
    fn step(&mut self, has_rescanned: &mut bool) -> Result<bool, BuildError> {
        let has_failed =
            self.error.is_some() || self.failures >= self.workspace.options.failures_allowed;
        let is_stopping = has_failed || self.scheduler.is_interrupted();
        match is_stopping {
            true => self.scheduler.stop(),
            false => self.start_what_is_ready()?,
        }
        self.pass_on_warning();
        match self.scheduler.wait()? {
            Wake::Finished(id, _) if self.scheduler.is_interrupted() => self.abandon(id),
            Wake::Finished(_, result) if result.has_lost_input => {
                return Err(BuildError::LostOutputs);
            }
            Wake::Finished(id, result) => {
                *has_rescanned = false;
                self.finish(id, *result)?
            }
            Wake::Message(message) => self.workspace.send(&message),
            Wake::Tick => {
                self.workspace.sink.on_event(&Event::Tick { at_ms: self.workspace.now_ms() })
            }
            Wake::Internal => {}
            Wake::Idle if is_stopping || self.failures > 0 || self.scanner.plan().is_finished() => {
                return Ok(false);
            }
            Wake::Idle if std::mem::replace(has_rescanned, true) => {
                return Err(Error::bug("stuck").into());
            }
            // An expansion has closed a cycle, which only a scan of the whole can find.
            Wake::Idle => self.scanner.rescan(self.workspace)?,
        }
        Ok(true)
    }

    fn start_what_is_ready(&mut self) -> Result<(), Error> {
        loop {
            self.enqueue_unblocked()?;
            let (workspace, plan) = (&*self.workspace, self.scanner.plan());
            let needs_job = |action: Action<'_>| {
                !action.is(Flags::PHONY)
                    && action.stage().is_none_or(|it| plan.state(it.parent) != State::Failed)
            };
            let demand =
                |id| needs_job(workspace.graph.action(id)).then(|| demand_of(workspace, id));
            let Some(id) = self.scheduler.next(demand) else { return Ok(()) };
            let action = workspace.graph.action(id);
            if let Some(demand) = demand(id) {
                self.start(id, demand)?;
            } else if action.is(Flags::PHONY) {
                self.scheduler.leave_pool(action.pool());
                self.scanner.complete(self.workspace, id)?;
            }
        }
    }

    fn enqueue_unblocked(&mut self) -> Result<(), Error> {
        loop {
            let plan = self.scanner.plan_mut();
            if plan.take_has_reset_queued() {
                self.scheduler
                    .retain_queued(|id| matches!(plan.state(id), State::Queued | State::Staged));
            }
            let Some(id) = plan.next_unblocked() else { return Ok(()) };
            match plan.state(id) {
                State::Waiting if !plan.is_blocked(id) => {
                    if self.workspace.graph.action(id).stage().is_none() && self.is_spared(id)? {
                        self.scanner.complete(self.workspace, id)?;
                        continue;
                    }
                    self.scanner.plan_mut().set_state(id, State::Queued);
                }
                State::Staged => {}
                // A scan has judged the action again since it was unblocked.
                _ => continue,
            }
            let pool = self.workspace.graph.action(id).pool();
            self.scheduler.enqueue(id, pool, self.scanner.plan().priority(id));
        }
    }

    /// Judges an action whose inputs are now final.
    fn is_spared(&mut self, id: ActionId) -> Result<bool, Error> {
        match self.scanner.judge(self.workspace, id, true)? {
            Verdict::Stale(_) => return Ok(false),
            Verdict::Redate if !self.workspace.options.dry_run => {
                traces::redate(self.workspace, self.scanner.freshness_mut(), id)?
            }
            _ => {}
        }
        Ok(true)
    }

    /// Lets the next plan remake all deferred outputs at once, and not find them lost one at a time.
    fn remove_deferred_outputs(&self) {
        let (graph, files) = (&*self.workspace.graph, self.scanner.freshness().files());
        for action in graph.actions().filter(|it| files.is_deferred(graph, it.outputs()[0])) {
            self.workspace.disk.remove(action.name());
        }
    }

    fn pass_on_warning(&mut self) {
        if let Some(warning) = self.scheduler.executor().remote().and_then(|it| it.take_warning()) {
            self.workspace.send(&Message::Warning(warning));
        }
    }

    fn note_once(&mut self, note: String) {
        if self.notes.insert(note.clone()) {
            self.workspace.send(&Message::Note(note));
        }
    }
}

fn demand_of(workspace: &Workspace<'_>, id: ActionId) -> Demand {
    let (action, journal) = (workspace.graph.action(id), &workspace.journal);
    let output = action.outputs()[0];
    let of_run = journal.run(output).map(|it| it.peak_kb);
    let recorded = of_run.or(journal.declared_run(output).map(|it| it.peak_kb));
    let family =
        action.stage().map_or(Family::Rule(action.label_id()), |it| Family::Stage(it.kind));
    let source = if let [only] = action.explicit_inputs() { Some(*only) } else { None };
    Demand { recorded_peak_kb: recorded.unwrap_or(0), family, source }
}
