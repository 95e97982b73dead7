//! Ending an action: what it discovered, what it changed, and what the journal keeps of it.

use super::schedule::{Attempt, Running};
use super::{Build, State};
use crate::file_states::Status;
use crate::job::Done;
use crate::{Account, BuildError, Discovered, Event, Finished, Outcome, Run};
use hone_exec::{Found, Links};
use hone_graph::{ActionId, Discovery, FileId, Flags, Objection};

impl Build<'_> {
    pub(super) fn finish(
        &mut self,
        running: &mut Running,
        id: ActionId,
        mut done: Done,
    ) -> Result<(), BuildError> {
        done.exit.peak_kb = running.admission.release(id, self.family(id), done.exit.peak_kb);
        self.queue.release(self.graph.action(id).pool());
        self.tell_once(running, done.note.take());
        self.checks.forget();
        match self.graph.action(id).stage() {
            Some(stage) => {
                Self::absorb_stage(running, stage.parent, &mut done);
                self.finish_stage(running, id, stage.parent, done)
            }
            None => self.finish_command(running, id, done),
        }
    }

    /// Removes what an interrupted command may have half written. The journal already has the
    /// action as unfinished; this is for the sake of other tools.
    pub(super) fn abandon(&mut self, running: &mut Running, id: ActionId) {
        running.admission.release(id, self.family(id), 0);
        let action = self.graph.action(id);
        // Without its manifest, a build directory could not even regenerate it.
        if action.is(Flags::GENERATOR) || action.stage().is_some() || self.settings.dry_run {
            return;
        }
        let depfile = action.recipe().depfile;
        for &output in action.outputs() {
            let path = self.graph.path(output);
            if !depfile.is_empty()
                || self.disk.stat(path, Links::Count).modified()
                    != self.files.found(output).modified()
            {
                self.disk.remove(path);
            }
        }
        self.disk.remove(depfile);
    }

    pub(super) fn finish_command(
        &mut self,
        running: &mut Running,
        id: ActionId,
        mut done: Done,
    ) -> Result<(), BuildError> {
        let Some(mut attempt) = running.attempts.remove(&id) else { return Ok(()) };
        done.exit.output.splice(..0, std::mem::take(&mut attempt.output));
        if self.settings.dry_run {
            self.report(id, &attempt, &done, None);
            return self.complete(id);
        }
        done.exit.output = self.front_end.respell(&done.exit.output).unwrap_or(done.exit.output);
        done.traced.iter_mut().for_each(|traced| self.respell_all(&mut traced.misses));
        let settings = match done.outcome {
            Outcome::Failed { .. } => Vec::new(),
            _ => self.front_end.conclude(self.graph, id, attempt.kind, attempt.subject.is_ok())?,
        };
        let mut discovered = self.collect_discovered(id, &mut done);
        if self.graph.action(id).is(Flags::DECLARED) {
            self.hold_to_declarations(id, &mut done, &discovered);
            self.add_enclosing_outputs(&mut discovered);
        }
        if let Outcome::Failed { code } = done.outcome {
            self.report(id, &attempt, &done, None);
            self.node(id).state = State::Failed;
            (running.failures, running.exit_code) = (running.failures + 1, code);
            return Ok(());
        }
        let run = self.examine_outputs(id, &attempt, &done)?;
        done.traced.iter_mut().for_each(|traced| Self::merge_stages(&mut attempt, traced));
        if done.traced.as_ref().is_none_or(|traced| traced.objection.is_some()) {
            self.files.remember_sources(
                self.graph,
                self.journal,
                &discovered,
                Some(attempt.started),
            );
        }
        // The journal hears first. A run that only other logs knew of would have lost its trace.
        let recorded =
            self.record_trace(running, id, settings, done.traced.as_deref_mut()).and_then(|()| {
                let outputs = self.graph.action(id).outputs();
                self.journal
                    .record_run(self.graph, outputs, run, &discovered)
                    .map_err(BuildError::journal)
            });
        self.report(id, &attempt, &done, recorded.is_ok().then_some((&run, &discovered)));
        recorded?;

        let action = self.graph.action(id);
        let response_file = action.recipe().response_file;
        if !response_file.is_empty() && !self.settings.keep_response_files {
            self.disk.remove(response_file);
        }
        self.complete(id)
    }

    /// Also for a command that failed, whose output may have inputs to be filtered out of it.
    fn collect_discovered(&mut self, id: ActionId, done: &mut Done) -> Vec<FileId> {
        if self.graph.action(id).discovery() != Discovery::Journal {
            return Vec::new();
        }
        let reported = self.front_end.reported_inputs(self.graph, id, &mut done.exit.output);
        self.grow();
        reported.unwrap_or_else(|message| {
            if !matches!(done.outcome, Outcome::Failed { .. }) {
                done.outcome = Outcome::Failed { code: 1 };
                done.exit.output.extend(
                    if done.exit.output.is_empty() { "" } else { "\n" }
                        .bytes()
                        .chain(message.bytes()),
                );
            }
            Vec::new()
        })
    }

    /// Finds which outputs changed, and dates the run.
    fn examine_outputs(
        &mut self,
        id: ActionId,
        attempt: &Attempt,
        done: &Done,
    ) -> Result<Run, BuildError> {
        let action = self.graph.action(id);
        let (mut output_time, mut spared_any) = (0, false);
        for &output in action.outputs() {
            let before = self.files.found(output);
            let after = self.files.stat_again(self.graph, output)?;
            output_time = output_time.max(after.modified());
            if action.is(Flags::RESTAT) && is_unchanged(before, after) {
                self.files.status[output.index()] = Status::Current;
                spared_any = true;
            }
        }
        let dated_by_outputs = action.is(Flags::RESTAT | Flags::GENERATOR) && !spared_any;
        Ok(Run {
            command_hash: action.command_hash(),
            started: attempt.started,
            time: if dated_by_outputs { output_time.max(attempt.started) } else { attempt.started },
            ms: (self.now_ms() - attempt.started_ms) as u32,
            peak_kb: match (done.outcome, self.journal.run(action.outputs()[0])) {
                (outcome, Some(earlier)) if outcome != Outcome::Ran => earlier.peak_kb,
                _ => done.exit.peak_kb,
            },
            discovered: (action.discovery() == Discovery::Journal)
                .then_some(Discovered { output_time }),
            left_dangling_link: action
                .outputs()
                .iter()
                .any(|&output| matches!(self.files.found(output), Found::Dangling(_))),
            unfinished: false,
        })
    }

    pub(super) fn report(
        &mut self,
        id: ActionId,
        attempt: &Attempt,
        done: &Done,
        record: Option<(&Run, &[FileId])>,
    ) {
        let ended_ms =
            record.map_or_else(|| self.now_ms(), |(run, _)| attempt.started_ms + u64::from(run.ms));
        let account = match &done.traced {
            Some(traced) => Account {
                reasons: &attempt.reasons,
                misses: &traced.misses,
                missed_by_place: traced.missed_by_place,
                is_pure: traced.objection.is_none(),
                objection: traced.objection.as_ref().map(Objection::text),
                differing: &traced.differing,
            },
            None => Account {
                reasons: &attempt.reasons,
                objection: attempt.subject.as_ref().err().and_then(Option::as_deref),
                ..Account::default()
            },
        };
        self.sink.hear(&Event::Finished(&Finished {
            action: self.graph.action(id),
            kind: attempt.kind,
            outcome: done.outcome,
            started_ms: attempt.started_ms,
            ended_ms,
            ms: done.ms,
            output: &done.exit.output,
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
