//! The stages of an action: waiting for them, starting them and ending them.

use super::launch::{Job, Launch};
use super::schedule::Running;
use super::{Build, State};
use crate::job::Done;
use crate::pure::PureTask;
use crate::{BuildError, Outcome};
use hone_exec::{Exit, Streams};
use hone_graph::{Action, ActionId, Command, Stage, Work, path};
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
                if self.node(producer).state != State::Done && !self.is_doomed(producer) {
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
    ) -> Result<Launch, BuildError> {
        self.announce(running, id, stage.kind, 0);
        let action = self.graph.action(id);
        self.create_parents(action.output_paths())?;
        let outputs: Vec<_> =
            action.output_paths().map(|output| path::from_bytes(output).to_owned()).collect();
        let (parent, checks) = (stage.parent, self.settings.check);
        let job: Job = match &stage.work {
            Work::Pure(_) => {
                let previous = self.journal.pure_run(action.outputs()[0]).copied();
                let task = PureTask { stage, outputs, previous, checks };
                return Ok(match running.ahead.remove(&id) {
                    None => Launch::Task(Arc::new(task)),
                    ahead => Launch::Job(Box::new(move |tools| task.run_after(tools, ahead))),
                });
            }
            Work::Opaque(Command::Shell(line))
                if let Some(job) = self.traced_stage(running, parent, line) =>
            {
                return Ok(Launch::Task(Arc::new(job)));
            }
            Work::Opaque(command) => {
                let command = command.clone();
                Box::new(move |tools| tools.run(&command, Streams::Captured))
            }
            Work::Step(step) => {
                let step = step.take();
                Box::new(move |_| {
                    Done::timing(|| {
                        step.run().map_or_else(
                            |message| Exit::failure(&message),
                            |output| Exit { output: output.into(), ..Exit::default() },
                        )
                    })
                })
            }
        };
        Ok(Launch::Job(self.after_fetching(parent, true, job)))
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
            self.give_up(id, parent);
            if self.node(parent).state == State::Failed {
                return Ok(());
            }
            let is_sibling =
                |action: &Action<'_>| action.stage().is_some_and(|stage| stage.parent == parent);
            let siblings: Vec<_> =
                self.graph.actions().filter(is_sibling).map(|action| action.id).collect();
            for sibling in siblings {
                if matches!(self.node(sibling).state, State::Waiting | State::Queued) {
                    self.give_up(sibling, parent);
                }
            }
            return self.finish_command(running, parent, done);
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

    /// Whether it is a stage that may never finish, because its parent has failed.
    fn is_doomed(&self, id: ActionId) -> bool {
        let stage = self.graph.action(id).stage();
        stage.is_some_and(|stage| self.nodes[stage.parent.index()].state == State::Failed)
    }

    /// The stages of other actions that waited to take this one's result now do the work themselves.
    fn give_up(&mut self, id: ActionId, parent: ActionId) {
        self.node(id).state = State::Failed;
        for waiter in self.waiters(id).collect::<Vec<_>>() {
            if self.graph.action(waiter).stage().is_some_and(|stage| stage.parent != parent) {
                self.node(waiter).waits -= 1;
                if self.node(waiter).waits == 0 {
                    self.unblocked.push_back(waiter);
                }
            }
        }
    }
}
