//! Whether a traced action is out of date: whether the facts that it rested on still hold.

use super::Build;
use crate::file_states::{Dates, Status, is_source};
use crate::journal::{FactId, RunId, Trace};
use crate::reason::Reason;
use crate::traced::{MOST_REASONS, offers_nothing};
use foldhash::HashMap;
use hone_exec::{Directories, Found, fill_in_parallel};
use hone_graph::{Action, ActionId, Aspect, FileId, Flags, Probe, Seen, checksum};

pub(super) enum Verdict {
    Stale(Reason),
    Current(Dates),
    /// It would give the same files, but an action before it has run. What follows it and goes by
    /// dates must hear of that.
    Redate,
}

/// What has been found of each fact and each run of facts, since files last changed.
#[derive(Default)]
pub(super) struct Checks {
    /// An answer is twice the epoch, plus one if it holds.
    facts: Vec<u32>,
    runs: Vec<u32>,
    epoch: u32,
    directories: Directories,
    aliases: HashMap<ActionId, u64>,
}

impl Checks {
    /// A command may have changed any file, named in the graph or not.
    pub fn forget(&mut self) {
        self.epoch += 1;
        self.directories = Directories::default();
    }

    /// An expansion has given an alias further files.
    pub fn forget_aliases(&mut self) {
        self.aliases.clear();
    }

    fn get(&self, answers: &[u32], id: u32) -> Option<bool> {
        answers
            .get(id as usize)
            .filter(|&&answer| answer / 2 == self.epoch + 1)
            .map(|answer| answer % 2 == 1)
    }

    fn set(answers: &mut Vec<u32>, epoch: u32, id: u32, holds: bool) {
        if answers.len() <= id as usize {
            answers.resize(id as usize + 1, 0);
        }
        answers[id as usize] = 2 * (epoch + 1) + u32::from(holds);
    }
}

impl Build<'_> {
    #[inline]
    pub(super) fn verdict(&mut self, id: ActionId, inputs_are_final: bool) -> Verdict {
        let action = self.graph.action(id);
        let trace = self.journal.trace(action.outputs()[0]).filter(|_| !action.is(Flags::PHONY));
        let verdict = match trace.map(|trace| trace.is_pure) {
            None | Some(false) if action.is(Flags::VOLATILE) => Err(Reason::Volatile),
            None => self.staleness(id).map(Verdict::Current),
            Some(false) => self
                .staleness(id)
                .and_then(|dates| self.check_facts(id).map(|()| Verdict::Current(dates))),
            Some(true) => self.judge_by_content(id, inputs_are_final && !self.settings.dry_run),
        };
        verdict.unwrap_or_else(Verdict::Stale)
    }

    pub(super) fn pure_trace(&self, id: ActionId) -> Option<&Trace> {
        self.journal.trace(self.graph.action(id).outputs()[0]).filter(|trace| trace.is_pure)
    }

    fn judge_by_content(&mut self, id: ActionId, can_compare: bool) -> Result<Verdict, Reason> {
        let (declared, output) = (self.declared_checksum(id), self.graph.action(id).outputs()[0]);
        if matches!(self.files.found(output), Found::Dangling(_))
            && self.is_wanted(output)
            && self.is_placeholder(output)
        {
            return Err(Reason::OutputMissing(output));
        }
        let action = self.graph.action(id);
        if let Some(&missing) =
            action.outputs().iter().find(|&&it| self.files.found(it) == Found::Missing)
        {
            return Err(Reason::OutputMissing(missing));
        }
        let (Some(run), Some(trace)) = (self.journal.run(output), self.journal.trace(output))
        else {
            return Err(Reason::NeverRan(output));
        };
        if run.unfinished {
            return Err(Reason::Unfinished(output));
        } else if trace.command_hash != action.command_hash() {
            return Err(Reason::CommandChanged(output));
        } else if trace.declared != declared {
            return Err(Reason::DeclaresOthers(output));
        } else if let Some(reason) = self.distrusted.get(&id) {
            return Err(reason.clone());
        }
        let mut follows_a_run = false;
        for input in self.inputs(action) {
            match self.files.status[input.index()] {
                // Through a link, what goes by dates sees only the link's.
                Status::Source if action.is(Flags::NAMES_INPUTS) => {
                    let dates = self.files.dates[input.index()];
                    follows_a_run |= dates.modified.max(dates.replaced_at) > run.time
                }
                Status::Source => {}
                Status::Dirty if !can_compare => return Err(Reason::InputDirty(input)),
                Status::Dirty => follows_a_run = true,
                _ => {
                    follows_a_run |= self.files.dates[input.index()].modified > run.time
                        && !is_source(self.graph, input)
                }
            }
        }
        self.check_facts(id)?;
        match follows_a_run {
            _ if self.settings.check => Err(Reason::Checking),
            true => Ok(Verdict::Redate),
            false => Ok(Verdict::Current(Dates::default())),
        }
    }

    fn check_facts(&mut self, id: ActionId) -> Result<(), Reason> {
        let output = self.graph.action(id).outputs()[0];
        let mut position = 0;
        while let Some(run) =
            self.journal.trace(output).and_then(|trace| runs_of(trace).nth(position))
        {
            if !self.run_holds(run) {
                let facts = self.journal.facts().run(run).to_vec();
                if !facts
                    .into_iter()
                    .all(|fact| self.fact_holds(fact) || self.is_harmless(output, fact))
                {
                    return Err(Reason::FactsChanged(output));
                }
            }
            position += 1;
        }
        Ok(())
    }

    /// For a fact that no longer holds.
    fn is_harmless(&self, output: FileId, id: FactId) -> bool {
        let (facts, fact) = (self.journal.facts(), self.journal.facts().fact(id));
        let was_skipped = (fact.aspect, fact.seen) == (Aspect::Content, Seen::Absent);
        self.journal.trace(output).filter(|trace| was_skipped && trace.only_searches).is_some_and(
            |trace| {
                let names = trace
                    .read
                    .iter()
                    .flat_map(|&run| facts.run(run))
                    .map(|&id| facts.fact(id).name);
                offers_nothing(&self.observer, fact.name, names)
            },
        )
    }

    pub(super) fn run_holds(&mut self, run: RunId) -> bool {
        self.checks.get(&self.checks.runs, run).unwrap_or_else(|| {
            let len = self.journal.facts().run(run).len();
            let holds = (0..len).all(|index| self.fact_holds(self.journal.facts().run(run)[index]));
            Checks::set(&mut self.checks.runs, self.checks.epoch, run, holds);
            holds
        })
    }

    fn fact_holds(&mut self, id: FactId) -> bool {
        self.checks.get(&self.checks.facts, id).unwrap_or_else(|| {
            let fact = self.journal.facts().fact(id);
            let witness = self.observer.recheck(
                fact.aspect,
                fact.name,
                fact.seen,
                fact.witness,
                &mut self.checks.directories,
            );
            self.note_check(id, witness)
        })
    }

    fn note_check(&mut self, id: FactId, witness: Option<u64>) -> bool {
        witness.into_iter().for_each(|witness| self.journal.facts_mut().set_witness(id, witness));
        Checks::set(&mut self.checks.facts, self.checks.epoch, id, witness.is_some());
        witness.is_some()
    }

    /// Checks the facts of these actions on all cores at once.
    pub(super) fn check_all(&mut self, actions: impl Iterator<Item = ActionId>) {
        let (facts, observer) = (self.journal.facts(), &*self.observer);
        let (mut seen, mut wanted) =
            (vec![false; facts.run_count()], vec![false; facts.fact_count()]);
        // One whose output has gone runs in any case.
        let outputs = actions
            .map(|id| self.graph.action(id).outputs()[0])
            .filter(|&it| self.files.found(it) != Found::Missing);
        for run in outputs.filter_map(|output| self.journal.trace(output)).flat_map(runs_of) {
            if !std::mem::replace(&mut seen[run as usize], true) {
                facts.run(run).iter().for_each(|&fact| wanted[fact as usize] = true);
            }
        }
        let mut answers: Vec<_> =
            (0..).zip(wanted).filter(|it| it.1).map(|it| (it.0, None)).collect();
        fill_in_parallel(&mut answers, |directories: &mut Directories, _, (id, answer)| {
            let fact = facts.fact(*id);
            *answer =
                observer.recheck(fact.aspect, fact.name, fact.seen, fact.witness, directories);
        });
        for (id, witness) in answers {
            self.note_check(id, witness);
        }
    }

    /// Each fact of the action's that no longer holds, in words.
    pub(super) fn changed_facts(&mut self, id: ActionId) -> Vec<String> {
        let Some(trace) = self.journal.trace(self.graph.action(id).outputs()[0]).cloned() else {
            return Vec::new();
        };
        let mut reasons = Vec::new();
        for run in runs_of(&trace) {
            for id in self.journal.facts().run(run).to_vec() {
                if reasons.len() == MOST_REASONS || self.fact_holds(id) {
                    continue;
                }
                let fact = self.journal.facts().fact(id);
                let (name, now) = (
                    String::from_utf8_lossy(fact.name),
                    self.observer.observe(fact.aspect, fact.name).seen,
                );
                let reason = match fact.seen {
                    _ if run == trace.made && now == Seen::Absent => {
                        format!("output {name} doesn't exist")
                    }
                    _ if run == trace.made => {
                        format!("output {name} was changed by something else")
                    }
                    Seen::Unknown => format!("{name} changed while it was being read"),
                    seen => Probe::new(fact.aspect, fact.name)
                        .describe_change(seen == Seen::Absent, now),
                };
                reasons.extend((!reasons.contains(&reason)).then_some(reason));
            }
        }
        self.respell_all(&mut reasons);
        reasons
    }

    /// Changes when the action, or an alias that it reads through, names other files.
    pub(super) fn declared_checksum(&mut self, id: ActionId) -> u64 {
        let graph = &*self.graph;
        let alias = |file: FileId| graph.producer(file).filter(|&it| is_alias(graph.action(it)));
        let sum = |action: Action<'_>, aliases: &HashMap<ActionId, u64>| {
            let name = |&file: &FileId| checksum(graph.path(file));
            let behind =
                action.read_inputs().iter().filter_map(|&file| aliases.get(&alias(file)?)).copied();
            let names = action.outputs().iter().chain(action.read_inputs()).map(name);
            names.chain(behind).fold(0, u64::wrapping_add)
        };
        let aliases = &mut self.checks.aliases;
        let aliases_of = |id| graph.action(id).read_inputs().iter().filter_map(|&file| alias(file));
        let mut stack: Vec<_> =
            aliases_of(id).filter(|it| !aliases.contains_key(it)).map(|it| (it, false)).collect();
        while let Some((next, is_entered)) = stack.pop() {
            if is_entered {
                aliases.insert(next, sum(graph.action(next), aliases));
            } else if let std::collections::hash_map::Entry::Vacant(entry) = aliases.entry(next) {
                entry.insert(0);
                stack.extend(
                    [(next, true)].into_iter().chain(aliases_of(next).map(|it| (it, false))),
                );
            }
        }
        sum(graph.action(id), aliases)
    }
}

/// A phony action that stands for its inputs.
pub(super) fn is_alias(action: Action<'_>) -> bool {
    action.is(Flags::PHONY) && !action.inputs().is_empty()
}

fn runs_of(trace: &Trace) -> impl Iterator<Item = RunId> + '_ {
    trace.read.iter().copied().chain([trace.made])
}
