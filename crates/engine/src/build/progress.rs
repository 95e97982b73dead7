//! The bookkeeping of actions as they go from unvisited, through waiting, to done.

use super::by_content::Verdict;
use super::{Build, State, Wait};
use crate::file_states::{Dates, Status};
use crate::{BuildError, Event};
use hone_exec::Found;
use hone_graph::{ActionId, FileId, Flags};

/// Differences in duration below this are noise, and should not reorder a build.
const PRIORITY_UNIT_MS: u64 = 50;

impl Build<'_> {
    pub(super) fn add_wait(&mut self, waiter: ActionId, awaited: ActionId) {
        let previous = self.node(awaited).last_wait;
        let node = self.node(waiter);
        node.waits += 1;
        let generation = node.generation;
        self.waits.push(Wait { waiter, generation, previous });
        self.node(awaited).last_wait = self.waits.len() as u32;
    }

    pub(super) fn waiters(&self, awaited: ActionId) -> impl Iterator<Item = ActionId> + '_ {
        let link = |number: u32| number.checked_sub(1).map(|index| self.waits[index as usize]);
        std::iter::successors(link(self.nodes[awaited.index()].last_wait), move |wait| {
            link(wait.previous)
        })
        .filter(|wait| wait.generation == self.nodes[wait.waiter.index()].generation)
        .map(|wait| wait.waiter)
    }

    /// Judges an action whose inputs have been examined. Returns whether it is anything but current.
    pub(super) fn conclude_scan(&mut self, id: ActionId) -> Result<bool, BuildError> {
        self.index_inputs(id);
        let waits = self.node(id).waits;
        let dirty = !matches!(self.judge(id, waits == 0)?, Verdict::Current(_));
        // A phony action with no inputs makes its readers run, but nothing has to wait for it.
        let action = self.graph.action(id);
        let idle = !dirty || (action.is(Flags::PHONY) && action.inputs().is_empty());
        if idle && waits == 0 && self.waiters(id).next().is_none() {
            self.node(id).state = State::Current;
            return Ok(false);
        }
        self.begin_waiting(id);
        Ok(true)
    }

    pub(super) fn begin_waiting(&mut self, id: ActionId) {
        self.unfinished += 1;
        self.node(id).state = State::Waiting;
        if self.node(id).waits == 0 {
            self.unblocked.push_back(id);
        }
    }

    /// Decides whether the action must run, as things stand, and marks its outputs to match.
    pub(super) fn judge(
        &mut self,
        id: ActionId,
        inputs_are_final: bool,
    ) -> Result<Verdict, BuildError> {
        let verdict = self.verdict(id, inputs_are_final);
        let action = self.graph.action(id);
        let phony = action.is(Flags::PHONY);
        for &output in action.outputs() {
            self.files.status[output.index()] = match verdict {
                Verdict::Current(_) if inputs_are_final => Status::Current,
                Verdict::Current(_) => Status::Pending,
                _ => Status::Dirty,
            };
            match (self.files.found(output), &verdict) {
                (Found::Missing, &Verdict::Current(newest)) if phony => {
                    self.files.dates[output.index()] = newest
                }
                _ if phony && action.inputs().is_empty() => {
                    self.files.date_source(self.graph, self.journal, output)?;
                }
                (found, _) => {
                    self.files.dates[output.index()] =
                        Dates { modified: found.modified(), replaced_at: 0 }
                }
            }
        }
        let runs = matches!(verdict, Verdict::Stale(_));
        if !phony && runs != self.nodes[id.index()].expected {
            self.set_expected(id, runs);
            if let (Verdict::Stale(first), true) = (&verdict, self.settings.explain) {
                for reason in &self.all_reasons(id, first.clone()) {
                    self.sink.hear(&Event::Explained { action: self.graph.action(id), reason });
                }
            }
        }
        Ok(verdict)
    }

    /// Puts an action back to before the scan met it.
    pub(super) fn unvisit(&mut self, id: ActionId) {
        if matches!(self.node(id).state, State::Waiting | State::Queued) {
            self.unfinished -= 1;
        }
        if self.node(id).expected {
            self.set_expected(id, false);
        }
        let node = self.node(id);
        (node.state, node.waits, node.generation) = (State::Unvisited, 0, node.generation + 1);
        for output in self.graph.action(id).outputs() {
            self.files.status[output.index()] = Status::Unexamined;
        }
    }

    /// Gives each action the length of the longest path from it to a target. Each of `actions`
    /// must come before those that wait for it.
    pub(super) fn prioritize(&mut self, actions: &[ActionId]) {
        let durations: Vec<_> = actions
            .iter()
            .map(|&id| self.expected_ms(id).filter(|_| self.settings.use_durations))
            .collect();
        let (sum, count) = durations
            .iter()
            .flatten()
            .fold((0, 0), |(sum, count), &ms| (sum + u64::from(ms), count + 1));
        let typical_ms = sum / u64::max(count, 1);
        for (&id, ms) in actions.iter().zip(durations).rev() {
            let phony = self.graph.action(id).is(Flags::PHONY);
            let own =
                if phony { 0 } else { 1 + ms.map_or(typical_ms, u64::from) / PRIORITY_UNIT_MS };
            let after = self.waiters(id).map(|waiter| self.nodes[waiter.index()].priority).max();
            self.node(id).priority = own + after.unwrap_or(0);
        }
    }

    /// The action's outputs are final: runs the expansions that read them, and frees its waiters.
    pub(super) fn complete(&mut self, id: ActionId) -> Result<(), BuildError> {
        self.node(id).state = State::Done;
        self.unfinished -= 1;
        if !self.awaited_expansions.is_empty() {
            let mut amended = Vec::new();
            for output in self.graph.action(id).outputs().to_vec() {
                if self.awaited_expansions.remove(&output) {
                    amended.extend(self.expand(output)?);
                }
            }
            self.scan_amended(&amended)?;
        }
        for waiter in self.waiters(id).collect::<Vec<_>>().into_iter().rev() {
            self.node(waiter).waits -= 1;
            if self.node(waiter).waits == 0 {
                self.unblocked.push_back(waiter);
            }
        }
        Ok(())
    }

    pub(super) fn expand(&mut self, file: FileId) -> Result<Vec<ActionId>, BuildError> {
        self.expanded.insert(file);
        if self.settings.dry_run && self.changes(file) && self.files.found(file) == Found::Missing {
            return Ok(Vec::new());
        }
        let amended = self.front_end.expand(self.graph, file)?;
        self.grow();
        amended.iter().for_each(|id| self.nodes[id.index()].indexed = false);
        if amended.iter().any(|&id| self.graph.action(id).is(Flags::PHONY)) {
            self.checks.forget_aliases();
        }
        for output in amended.iter().flat_map(|&id| self.graph.action(id).outputs()) {
            let status = &mut self.files.status[output.index()];
            if matches!(status, Status::Source | Status::Missing) {
                *status = Status::Unexamined;
                self.misjudged.push(*output);
            }
        }
        Ok(amended)
    }

    fn expected_ms(&self, id: ActionId) -> Option<u32> {
        let action = self.graph.action(id);
        let output = action.outputs()[0];
        match action.stage() {
            Some(stage) => Some(self.journal.pure_run(output).map_or(0, |run| run.ms))
                .filter(|&ms| ms > 0)
                .or(Some(stage.estimate_ms)),
            None => self.journal.run(output).filter(|run| run.time != 0).map(|run| run.ms),
        }
    }

    fn set_expected(&mut self, id: ActionId, expected: bool) {
        self.node(id).expected = expected;
        let action = self.graph.action(id);
        if expected {
            self.expected += 1;
            let recorded_ms = self.expected_ms(id);
            self.sink.hear(&Event::Expected { action, recorded_ms });
        } else {
            self.expected -= 1;
            self.sink.hear(&Event::Spared { action });
        }
    }
}
