//! Ending an action: what it discovered, what it changed, and what the journal keeps of it.

use super::task::Attempt;
use super::{Driver, declarations, traces};
use crate::error::journal_error;
use crate::freshness::Status;
use crate::plan::State;
use crate::{Account, Discovered, Event, Finished, Outcome, Run};
use bstr::ByteSlice;
use hone_base::{Error, Message};
use hone_executor::ActionResult;
use hone_graph::{ActionId, Discovery, FileId, Flags, Uncacheable};
use hone_os::{Found, Links};
use hone_remote::RemoteMode;

impl Driver<'_, '_> {
    pub(super) fn finish(&mut self, id: ActionId, mut result: ActionResult) -> Result<(), Error> {
        self.scheduler.leave_pool(self.workspace.graph.action(id).pool());
        self.explain_locality(id, &mut result);
        result.note.take().into_iter().for_each(|note| self.note_once(note));
        self.scanner.freshness_mut().checks().forget();
        if let (Some(attempt @ Attempt { has_stages: false, .. }), Some(placed_at)) =
            (self.attempts.get_mut(&id), result.placed_at)
        {
            // The wait for a core does not count towards the action's duration.
            attempt.started_ms = (placed_at - self.workspace.options.epoch).as_millis() as u64;
        }
        match self.workspace.graph.action(id).stage() {
            Some(stage) => self.finish_stage(id, stage.parent, result),
            None => self.finish_action(id, result),
        }
    }

    /// Removes what an interrupted command may have half written. The journal already has the
    /// action as unfinished; this is for the sake of other tools.
    pub(super) fn abandon(&mut self, id: ActionId) {
        let (action, disk) = (self.workspace.graph.action(id), self.workspace.disk);
        // Without its manifest, a build directory could not even regenerate it.
        if action.is(Flags::REGENERATES | Flags::MAKES_NO_FILES)
            || action.stage().is_some()
            || self.workspace.options.dry_run
        {
            return;
        }
        let (depfile, files) = (action.text().depfile, self.scanner.freshness().files());
        for (&output, path) in action.outputs().iter().zip(action.output_paths()) {
            if !depfile.is_empty()
                || disk.stat(path, Links::Count).modified() != files.found(output).modified()
            {
                disk.remove(path);
            }
        }
        disk.remove(depfile);
    }

    fn finish_action(&mut self, id: ActionId, mut result: ActionResult) -> Result<(), Error> {
        let Some(mut attempt) = self.attempts.remove(&id) else { return Ok(()) };
        result.exit.output.splice(..0, std::mem::take(&mut attempt.stage_output));
        if self.workspace.options.dry_run {
            self.report(id, &attempt, &result, None);
            return self.scanner.complete(self.workspace, id);
        }
        for miss in result.trace.iter_mut().flat_map(|trace| &mut trace.misses) {
            *miss = self.workspace.respell(std::mem::take(miss));
        }
        let mut discovered = self.collect_discovered(id, &mut result);
        if self.workspace.graph.action(id).is(Flags::DECLARED) {
            declarations::enforce(self.workspace, id, &mut result, &discovered);
            declarations::add_enclosing_outputs(self.workspace, &mut discovered);
        }
        if let Outcome::Failed { code } = result.outcome {
            self.report(id, &attempt, &result, None);
            self.scanner.plan_mut().set_state(id, State::Failed);
            (self.failures, self.exit_code) = (self.failures + 1, code);
            return Ok(());
        }
        let run = self.examine_outputs(id, &attempt, &result)?;
        result.trace.iter_mut().for_each(|trace| traces::merge_stages(&mut attempt, trace));
        let (workspace, freshness) = (&mut *self.workspace, self.scanner.freshness_mut());
        let is_pure = result.trace.as_ref().is_some_and(|trace| trace.is_pure());
        if !is_pure {
            let (files, read_since) = (freshness.files_mut(), Some(attempt.started));
            files.remember_sources(workspace.graph, workspace.journal, &discovered, read_since);
        }
        self.edits.note_run(workspace, id, is_pure);
        // The journal comes before the events. A run that only Ninja's logs knew of would have lost its trace.
        let trace = result.trace.as_deref_mut();
        let recorded =
            traces::record(workspace, freshness, id, &attempt.settings, trace).and_then(|()| {
                let outputs = workspace.graph.action(id).outputs();
                workspace.journal.record_run(workspace.graph, outputs, run, &discovered)
            });
        self.report(id, &attempt, &result, recorded.is_ok().then_some((&run, &discovered)));
        recorded.map_err(journal_error)?;

        let response_file = self.workspace.graph.action(id).text().response_file;
        if !response_file.is_empty() && !self.workspace.options.keep_response_files {
            self.workspace.disk.remove(response_file);
        }
        self.scanner.complete(self.workspace, id)
    }

    fn finish_stage(
        &mut self,
        id: ActionId,
        parent: ActionId,
        mut result: ActionResult,
    ) -> Result<(), Error> {
        let trace = result.trace.take();
        if let Some(stage) =
            self.workspace.graph.action(id).stage().filter(|it| it.is_pure() && result.has_failed())
        {
            // The command's own messages name only the stage's files.
            let complaint = format!("hone: error: this stage failed: {}\n", stage.description);
            result.exit.output.extend(complaint.bytes());
        }
        if let Some(attempt) = self.attempts.remove(&id) {
            self.report(id, &attempt, &result, None);
        }
        if result.has_failed() {
            return self.fail_stage(id, parent, result);
        }
        if let Some(attempt) = self.attempts.get_mut(&parent) {
            attempt.stage_output.append(&mut result.exit.output);
            attempt.stage_traces.extend(trace.map(|it| *it));
        }
        if let Some(run) = result.declared_run {
            let (graph, journal) = (&*self.workspace.graph, &mut *self.workspace.journal);
            journal
                .record_declared_run(graph, graph.action(id).outputs()[0], run)
                .map_err(journal_error)?;
        }
        let next = self.scanner.plan().waiters(id).find(|&waiter| waiter != parent);
        self.done_ahead.extend(next.zip(result.done_ahead));
        self.scanner.complete(self.workspace, id)
    }

    /// Fails the parent, and gives up its stages that have not started.
    fn fail_stage(
        &mut self,
        id: ActionId,
        parent: ActionId,
        result: ActionResult,
    ) -> Result<(), Error> {
        let (graph, plan) = (&*self.workspace.graph, self.scanner.plan_mut());
        let parent_of = |id| graph.action(id).stage().map(|stage| stage.parent);
        let is_first = plan.state(parent) != State::Failed;
        let actions = graph.actions().take_while(|_| is_first).map(|it| it.id);
        let siblings = actions.filter(|&it| parent_of(it) == Some(parent));
        let unstarted =
            siblings.filter(|&it| matches!(plan.state(it), State::Waiting | State::Queued));
        for stage in [id].into_iter().chain(unstarted).collect::<Vec<_>>() {
            plan.set_state(stage, State::Failed);
            // Another action's stage that waited to copy this one's result now does the work itself.
            let others =
                plan.waiters(stage).filter(|&it| parent_of(it).is_some_and(|it| it != parent));
            others.collect::<Vec<_>>().into_iter().for_each(|waiter| plan.end_wait(waiter));
        }
        if is_first { self.finish_action(parent, result) } else { Ok(()) }
    }

    /// Adds why an action did not run on a worker to its misses. The first such action also gets a note.
    fn explain_locality(&mut self, id: ActionId, result: &mut ActionResult) {
        let Some(reason) = result.local_reason.take() else { return };
        let reason = self.workspace.respell(format!("it ran here, because {reason}"));
        let remote = self.scheduler.executor().remote();
        let is_asked = remote.is_some_and(|it| it.policy().mode == RemoteMode::Remote);
        if is_asked && !std::mem::replace(&mut self.has_explained_locality, true) {
            let name = self.workspace.graph.action(id).name().as_bstr();
            self.workspace.send(&Message::Note(format!(
                "not every action can run remotely: as for {name}, {reason}"
            )));
        }
        if let Some(trace) = &mut result.trace {
            trace.misses.push(reason);
        }
    }

    /// Also for a command that failed, whose output may have inputs to be filtered out of it.
    fn collect_discovered(&mut self, id: ActionId, result: &mut ActionResult) -> Vec<FileId> {
        let (has_succeeded, output) = (!result.has_failed(), &mut result.exit.output);
        let reported =
            self.workspace.front_end.finish(self.workspace.graph, id, has_succeeded, output);
        self.scanner.grow(self.workspace.graph);
        reported.unwrap_or_else(|error| {
            if has_succeeded {
                result.outcome = Outcome::Failed { code: 1 };
                output.extend((!output.is_empty()).then_some(b'\n'));
                output.extend(error.to_string().bytes());
            }
            Vec::new()
        })
    }

    /// Finds which outputs changed, and dates the run.
    fn examine_outputs(
        &mut self,
        id: ActionId,
        attempt: &Attempt,
        result: &ActionResult,
    ) -> Result<Run, Error> {
        let (action, files) =
            (self.workspace.graph.action(id), self.scanner.freshness_mut().files_mut());
        let (mut output_time, mut spared_any, mut left_dangling_link) = (0, false, false);
        for &output in action.outputs() {
            let (before, after) = (files.found(output), files.stat_again(action.graph(), output)?);
            output_time = output_time.max(after.modified());
            left_dangling_link |= matches!(after, Found::Dangling(_));
            if action.is(Flags::RESTAT) && is_unchanged(before, after) {
                files.set_status(output, Status::Current);
                spared_any = true;
            }
        }
        let is_dated_by_outputs = action.is(Flags::RESTAT | Flags::REGENERATES) && !spared_any;
        let earlier = self.workspace.journal.run(action.outputs()[0]);
        let earlier = earlier.filter(|_| result.outcome != Outcome::Ran);
        let started = attempt.started;
        Ok(Run {
            command_hash: action.command_hash(),
            started,
            time: if is_dated_by_outputs { output_time.max(started) } else { started },
            ms: (self.workspace.now_ms() - attempt.started_ms) as u32,
            peak_kb: earlier.map_or(result.exit.peak_kb, |it| it.peak_kb),
            discovered: (action.discovery() == Discovery::Journal)
                .then_some(Discovered { output_time }),
            left_dangling_link,
            unfinished: false,
        })
    }

    fn report(
        &mut self,
        id: ActionId,
        attempt: &Attempt,
        result: &ActionResult,
        record: Option<(&Run, &[FileId])>,
    ) {
        let ended_ms = record.map_or_else(
            || self.workspace.now_ms(),
            |(run, _)| attempt.started_ms + u64::from(run.ms),
        );
        let (reasons, uncacheable) = (&attempt.reasons[..], attempt.opaque_reason.as_deref());
        let precompilation = result.precompilation.as_deref();
        let account = result.trace.as_ref().map_or(
            Account { reasons, uncacheable, precompilation, ..Account::default() },
            |trace| Account {
                reasons,
                misses: &trace.misses,
                missed_by_place: trace.missed_by_place,
                is_cacheable: trace.uncacheable.is_none(),
                uncacheable: trace.uncacheable.as_ref().map(Uncacheable::text),
                differing: &trace.differing,
                precompilation,
            },
        );
        self.workspace.sink.on_event(&Event::Finished(&Finished {
            action: self.workspace.graph.action(id),
            kind: attempt.kind,
            outcome: result.outcome,
            ending: result.exit.ending,
            started_ms: attempt.started_ms,
            ended_ms,
            ms: result.ms(),
            output: &result.exit.output,
            record,
            account,
        }));
    }
}

/// The size catches some rewrites that fall within one tick of the clock.
fn is_unchanged(before: Found, after: Found) -> bool {
    let known_by = |found: Found| found.stamp().map(|stamp| (stamp.modified, stamp.size));
    known_by(before) == known_by(after)
}
