//! The stages of an action: waiting for them, starting them and ending them.

use super::launch::Job;
use super::schedule::Running;
use super::{Build, State};
use crate::job::Done;
use crate::pure::PureJob;
use crate::{BuildError, Outcome};
use hone_exec::{Exit, Streams};
use hone_graph::{ActionId, Stage, Work, path};
use std::sync::Arc;

impl Build<'_> {
    pub(super) fn await_stages(&mut self, parent: ActionId, stages: &[ActionId]) {
        self.queue.release(self.graph.action(parent).pool());
        self.node(parent).state = State::Staged;
        for &stage in stages {
            let producers: Vec<_> = self
                .graph
                .action(stage)
                .inputs()
                .iter()
                .filter_map(|&file| self.graph.producer(file))
                .collect();
            for producer in producers {
                if self.node(producer).state != State::Done {
                    self.add_wait(stage, producer);
                }
            }
            self.add_wait(parent, stage);
            self.begin_waiting(stage);
        }
        self.prioritize(stages);
        if stages.is_empty() {
            self.unblocked.push_back(parent);
        }
    }

    pub(super) fn stage_job(
        &mut self,
        running: &mut Running,
        id: ActionId,
        stage: Arc<Stage>,
    ) -> Result<Job, BuildError> {
        self.announce(running, id, stage.kind, 0);
        let action = self.graph.action(id);
        self.create_parents(action.output_paths())?;
        let outputs: Vec<_> =
            action.output_paths().map(|output| path::from_bytes(output).to_owned()).collect();
        let previous = self.journal.pure_run(action.outputs()[0]).copied();
        let ahead = running.ahead.remove(&id);
        Ok(Box::new(move |tools| match &stage.work {
            Work::Opaque(command) => tools.run(command, Streams::Captured),
            Work::Step(step) => Done::timing(|| {
                step.run().map_or_else(
                    |message| Exit::failure(&message),
                    |output| Exit { output: output.into(), ..Exit::default() },
                )
            }),
            Work::Pure(pure) => PureJob { tools, pure, outputs: &outputs, previous }.run(ahead),
        }))
    }

    pub(super) fn finish_stage(
        &mut self,
        running: &mut Running,
        id: ActionId,
        parent: ActionId,
        mut done: Done,
    ) -> Result<(), BuildError> {
        if let Some(attempt) = running.attempts.remove(&id) {
            self.report(id, &attempt, &done, None);
        }
        if let Outcome::Failed { .. } = done.outcome {
            self.node(id).state = State::Failed;
            return if self.node(parent).state == State::Failed {
                Ok(())
            } else {
                self.finish_command(running, parent, done)
            };
        }
        if let Some(attempt) = running.attempts.get_mut(&parent) {
            attempt.output.append(&mut done.exit.output);
        }
        if let Some(run) = done.pure_run {
            let output = self.graph.action(id).outputs()[0];
            self.journal.record_pure_run(self.graph, output, run).map_err(BuildError::journal)?;
        }
        if let (Some(ahead), Some(next)) =
            (done.ahead, self.waiters(id).find(|&waiter| waiter != parent))
        {
            running.ahead.insert(next, ahead);
        }
        self.complete(id)
    }
}
