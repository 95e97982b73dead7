//! An action that may be pure, from its assessment to the trace that the journal keeps of it.

use super::Build;
use super::by_content::is_alias;
use super::schedule::{Attempt, Running};
use crate::job::Done;
use crate::journal::{Observed, Trace};
use crate::traced::{Subject, Traced, TracedJob, Travel};
use crate::{BuildError, Discovered, Event, Run};
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_exec::{Found, Streams};
use hone_graph::{ActionId, Aspect, Assessment, FileId, Flags, Kind, Means, PoolId, Probe, path};
use std::mem::take;
use std::sync::Arc;

impl Build<'_> {
    /// Says whether the action is to be traced, or else why not.
    pub(super) fn assess(
        &mut self,
        running: &mut Running,
        id: ActionId,
    ) -> Result<Result<Arc<Subject>, Option<String>>, BuildError> {
        let action = self.graph.action(id);
        let has_console = action.pool() == PoolId::CONSOLE || self.settings.shares_streams;
        let mut obstacle = None;
        let mut means = || match (!has_console).then(|| running.tools.runner.can_trace()) {
            None => Means::Nothing,
            Some(Ok(())) if running.tools.store.is_some() || running.tools.cluster.is_some() => {
                Means::TracerAndStore
            }
            Some(Ok(())) => Means::Tracer,
            Some(Err(reason)) => {
                obstacle = Some(reason);
                Means::Nothing
            }
        };
        let purity = match (self.front_end.assess(self.graph, id, &mut means)?, obstacle) {
            (Assessment::Opaque(reason), _) => return Ok(Err(reason)),
            (_, _) if has_console => {
                return Ok(Err(
                    (!self.settings.shares_streams).then(|| "it uses the console".into())
                ));
            }
            (_, Some(reason)) => {
                let loss = "so compiles, archives and links go by dates and are not cached; ThinLTO's modules still are";
                self.tell_once(running, Some(format!("{reason}, {loss}")));
                return Ok(Err(Some(reason)));
            }
            (Assessment::MayBePure(purity), None) => purity,
        };
        let (action, mut seen) = (self.graph.action(id), HashSet::default());
        let mut spell = |files: &[FileId]| {
            let spelled = files.iter().map(|&file| purity.spell(self.graph.path(file)));
            spelled.filter(|name| seen.insert(name.clone())).collect::<Vec<_>>()
        };
        let (outputs, inputs) = (spell(action.outputs()), spell(&self.keyed_inputs(id)));
        let depfile = purity.spell(action.recipe().depfile);
        let response_file = action.recipe().response_file.to_vec();
        Ok(Ok(Arc::new(Subject { purity, inputs, outputs, depfile, response_file })))
    }

    /// The job for a stage's shell line, if its action is traced.
    pub(super) fn traced_stage(
        &self,
        running: &Running,
        parent: ActionId,
        line: &[u8],
    ) -> Option<TracedJob> {
        let attempt = running.attempts.get(&parent)?;
        Some(TracedJob {
            subject: attempt.subject.clone().ok()?,
            line: line.to_vec(),
            streams: Streams::Captured,
            is_stage: true,
            starts_afresh: false,
            check: self.settings.check.then(Vec::new),
            travel: Travel { own_directory: attempt.stage_directory.clone(), ..Travel::default() },
            staged_since: None,
            consulted: Vec::new(),
        })
    }

    pub(super) fn travel(
        &mut self,
        running: &Running,
        id: ActionId,
        attempt: &Attempt,
        subject: &Subject,
    ) -> Travel {
        let (terms, output) = (subject.purity.terms(), self.graph.action(id).outputs()[0]);
        let policy = running.tools.cluster.as_ref().map(|cluster| cluster.remote.policy());
        let is_compile = attempt.kind == Kind::COMPILE;
        let is_link = matches!(attempt.kind, Kind::LINK | Kind::LTO_LINK | Kind::ARCHIVE);
        // A compile's headers are found from its sources, and those that it declares may be thousands.
        let needs_inputs = terms.refers_to_inputs || (policy.is_some() && !is_compile);
        let inputs = needs_inputs.then(|| self.inputs_behind_aliases(id)).into_iter().flatten();
        Travel {
            inputs: inputs.map(|file| subject.purity.spell(self.graph.path(file))).collect(),
            may_execute: policy.is_some_and(|policy| policy.runs_links || !is_link)
                && !terms.refers_to_inputs
                && !self.graph.action(id).is(Flags::LOCAL_ONLY),
            is_compile,
            // What has been here stays here, since a thin archive may refer to it.
            may_stay: policy.is_some()
                && terms.is_intermediate
                && (self.files.found(output) == Found::Missing || attempt.had_stayed)
                && !self.is_wanted(output),
            own_directory: attempt.stage_directory.clone(),
        }
    }

    pub(super) fn traced_command(
        &mut self,
        id: ActionId,
        attempt: &Attempt,
        subject: Arc<Subject>,
        (line, streams): (Vec<u8>, Streams),
        travel: Travel,
    ) -> TracedJob {
        let made = self.pure_trace(id).map(|trace| trace.made);
        // An archiver adds to what it finds, and would keep the member of a source that has gone.
        let starts_afresh = subject.purity.terms().updates_outputs
            && !self.graph.action(id).is(Flags::RESTAT)
            && made.is_some_and(|made| self.run_holds(made));
        let check = self.settings.check.then(|| {
            let facts = self.journal.facts();
            let files =
                made.filter(|_| attempt.is_checked).into_iter().flat_map(|made| facts.run(made));
            files
                .map(|&id| facts.fact(id))
                .filter_map(|it| Some((it.name.to_vec(), it.seen.file_digest()?)))
                .collect()
        });
        let (staged_since, consulted) = (attempt.has_stages.then_some(attempt.started), Vec::new());
        let is_stage = false;
        TracedJob {
            subject,
            line,
            streams,
            is_stage,
            starts_afresh,
            check,
            travel,
            staged_since,
            consulted,
        }
    }

    /// Gives what a stage read and made to its action.
    pub(super) fn absorb_stage(running: &mut Running, parent: ActionId, done: &mut Done) {
        if let Some(attempt) = running.attempts.get_mut(&parent) {
            attempt.of_stages.extend(done.traced.take().map(|traced| *traced));
        }
    }

    pub(super) fn merge_stages(attempt: &mut Attempt, traced: &mut Traced) {
        let (Ok(subject), true) = (&attempt.subject, attempt.has_stages) else { return };
        for stage in attempt.of_stages.drain(..) {
            traced.read.extend(stage.read);
            traced.made.extend(stage.made);
            traced.results.extend(stage.results);
            traced.differing.extend(stage.differing);
            traced.objection = traced.objection.take().or(stage.objection);
        }
        let scratch = &subject.purity.terms().scratch;
        let is_kept = |fact: &Observed| path::within(&fact.probe.name, scratch).is_none();
        traced.made.retain(is_kept);
        let made: HashSet<_> = traced.made.iter().map(|fact| &fact.probe.name).collect();
        let mut seen = HashSet::default();
        traced.read.retain(|fact| {
            is_kept(fact)
                && !made.contains(&fact.probe.name)
                && seen.insert((fact.probe.clone(), fact.seen))
        });
    }

    pub(super) fn record_trace(
        &mut self,
        running: &mut Running,
        id: ActionId,
        settings: Vec<&str>,
        traced: Option<&mut Traced>,
    ) -> Result<(), BuildError> {
        let output = self.graph.action(id).outputs()[0];
        let is_pure = traced.as_ref().is_some_and(|traced| traced.objection.is_none());
        if is_pure {
            running.made_purely.push(id);
        } else if self.journal.facts().fact_count() > 0 {
            running.ran_opaque = true;
            running.made_purely.extend(
                self.graph.action(id).inputs().iter().filter_map(|&it| self.graph.producer(it)),
            );
        }
        if traced.is_none() && settings.is_empty() {
            return self.journal.forget_trace(self.graph, output).map_err(BuildError::journal);
        }
        let only_searches = traced.as_ref().is_some_and(|traced| traced.only_searches);
        let (mut read, made, results) = traced
            .map(|it| (take(&mut it.read), take(&mut it.made), take(&mut it.results)))
            .unwrap_or_default();
        read.retain(|fact| {
            !matches!(fact.probe.aspect, Aspect::Ambient | Aspect::Vacancy | Aspect::Origin)
        });
        read.splice(
            ..0,
            settings.into_iter().map(|name| {
                let seen = self.observer.observe(Aspect::Setting, name.as_bytes()).seen;
                Observed { probe: Probe::new(Aspect::Setting, name), seen, witness: 0 }
            }),
        );
        let trace = Trace {
            command_hash: self.graph.action(id).command_hash(),
            declared: self.declared_checksum(id),
            is_pure,
            only_searches,
            read: self.journal.facts_mut().intern_runs(&read),
            made: self.journal.facts_mut().intern_run(if is_pure { &made } else { &[] }),
            results,
        };
        self.journal.record_trace(self.graph, output, trace).map_err(BuildError::journal)
    }

    /// Dates the outputs as a run would have, which is what opaque actions and Ninja go by.
    pub(super) fn redate(&mut self, id: ActionId) -> Result<(), BuildError> {
        let (Some(made), Some(&run)) = (
            self.pure_trace(id).map(|it| it.made),
            self.journal.run(self.graph.action(id).outputs()[0]),
        ) else {
            return Ok(());
        };
        let (action, started, mut output_time) = (self.graph.action(id), self.disk.now(), 0);
        for &output in action.outputs() {
            let file = self.graph.path(output);
            self.disk
                .touch(file)
                .map_err(|error| format!("cannot date {}: {error}", file.as_bstr()))?;
            output_time = output_time.max(self.files.stat_again(self.graph, output)?.modified());
        }
        for id in self.journal.facts().run(made).to_vec() {
            let fact = self.journal.facts().fact(id);
            if let (Some(digest), Ok(metadata)) =
                (fact.seen.file_digest(), path::from_bytes(fact.name).metadata())
            {
                let witness = self.observer.vouch(&metadata, digest).witness();
                self.journal.facts_mut().set_witness(id, witness);
            }
        }
        if self.journal.facts().has_dates {
            self.checks.forget();
        }
        let run = Run {
            started,
            time: started,
            discovered: run.discovered.map(|_| Discovered { output_time }),
            ..run
        };
        let discovered = self.journal.discovered(action.outputs()[0]).to_vec();
        self.journal
            .record_run(self.graph, action.outputs(), run, &discovered)
            .map_err(BuildError::journal)?;
        self.sink.hear(&Event::Redated { action, run: &run, discovered: &discovered });
        Ok(())
    }

    /// An opaque action may change a pure one's output in place, to strip or sign it. That is no
    /// damage to mend, but the action must then make it afresh whenever the other is to run.
    pub(super) fn allow_for_edits(&mut self, running: &Running) -> Result<(), BuildError> {
        for &id in running.made_purely.iter().filter(|_| running.ran_opaque) {
            if let Some(trace) = self.pure_trace(id).cloned()
                && !self.run_holds(trace.made)
            {
                let trace = Trace {
                    is_pure: false,
                    made: self.journal.facts_mut().intern_run(&[]),
                    ..trace
                };
                let output = self.graph.action(id).outputs()[0];
                self.journal
                    .record_trace(self.graph, output, trace)
                    .map_err(BuildError::journal)?;
            }
        }
        Ok(())
    }

    pub(super) fn respell_all(&self, texts: &mut [String]) {
        for text in texts {
            if let Some(respelled) = self.front_end.respell(text.as_bytes()) {
                *text = respelled.to_str_lossy().into_owned();
            }
        }
    }

    /// The inputs whose content is in the action's key, and among its facts whether it reads them or not.
    fn keyed_inputs(&self, id: ActionId) -> Vec<FileId> {
        let action = self.graph.action(id);
        let is_set = |file: FileId| {
            self.graph.producer(file).is_some_and(|it| is_alias(self.graph.action(it)))
        };
        match action.is(Flags::DECLARED) {
            true if action.is(Flags::NAMES_INPUTS) => Vec::new(),
            // Many actions may share a large set, and each pays only for what it is traced to read of it.
            true => action.read_inputs().iter().copied().filter(|&file| !is_set(file)).collect(),
            false => self.inputs_behind_aliases(id),
        }
    }

    fn inputs_behind_aliases(&self, id: ActionId) -> Vec<FileId> {
        let mut pending: Vec<_> =
            self.graph.action(id).read_inputs().iter().rev().copied().collect();
        let (mut files, mut seen) = (Vec::new(), HashSet::default());
        while let Some(file) = pending.pop() {
            match self
                .graph
                .producer(file)
                .map(|it| self.graph.action(it))
                .filter(|&it| is_alias(it))
            {
                _ if !seen.insert(file) => {}
                Some(alias) => {
                    // A file of the alias's name counts as well, if there is one.
                    files.extend((self.files.found(file) != Found::Missing).then_some(file));
                    pending.extend(alias.read_inputs().iter().rev());
                }
                None => files.push(file),
            }
        }
        files
    }
}
