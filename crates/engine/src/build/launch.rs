//! Starting an action: its expansion into stages, the files that it needs, and its job.

use super::by_content::Verdict;
use super::schedule::{Attempt, Return, Running};
use super::{Build, State};
use crate::job::{Done, Tools};
use crate::reason::Reason;
use crate::remote::Task;
use crate::traced::{MOST_REASONS, TracedJob};
use crate::{BuildError, Event};
use bstr::ByteSlice;
use hone_exec::{Found, Streams};
use hone_graph::{ActionId, Command, Flags, Kind, PoolId, Staging, path};
use std::sync::Arc;

pub(super) type Job = Box<dyn FnOnce(&Tools) -> Done + Send>;

pub(super) enum Launch {
    Job(Job),
    /// A server could do it.
    Task(Arc<dyn Task>),
}

impl Build<'_> {
    /// Starts a job for an action that holds its place in its pool, or else stages it.
    pub(super) fn launch(
        &mut self,
        running: &mut Running,
        id: ActionId,
        peak_kb: u64,
    ) -> Result<(), BuildError> {
        if self.settings.dry_run {
            self.announce(running, id, Kind::COMMAND, 0);
            running.pretended.push_back(id);
            self.node(id).state = State::Running;
            running.admission.admit(id, peak_kb);
            return Ok(());
        }
        let launch = match self.graph.shared_stage(id) {
            Some(stage) => Some(self.stage_job(running, id, stage)?),
            None => self.command_job(running, id)?,
        };
        let Some(launch) = launch else { return Ok(()) };
        self.node(id).state = State::Running;
        match launch {
            _ if running.tools.cluster.is_some() => self.begin_errand(running, id, launch),
            Launch::Job(job) => self.start_job(running, id, job, peak_kb),
            Launch::Task(task) => {
                self.start_job(running, id, Box::new(move |it| task.run(it)), peak_kb)
            }
        }
    }

    pub(super) fn start_job(
        &self,
        running: &mut Running,
        id: ActionId,
        job: Job,
        peak_kb: u64,
    ) -> Result<(), BuildError> {
        running.start(id, move |tools| Return::Done(job(tools)))?;
        running.admission.admit(id, peak_kb);
        Ok(())
    }

    /// `None` if stages have to come first.
    fn command_job(
        &mut self,
        running: &mut Running,
        id: ActionId,
    ) -> Result<Option<Launch>, BuildError> {
        if self.node(id).state != State::Staged {
            self.begin(running, id)?;
        }
        let staging = self.front_end.stage(self.graph, id)?;
        self.grow();
        let (kind, command, note, consulted) = match staging {
            Staging::Run { kind, command, note, consulted } => (kind, command, note, consulted),
            Staging::Await(stages) => {
                let first =
                    stages.first().and_then(|&it| path::split(self.graph.action(it).name()).0);
                running.attempts.entry(id).and_modify(|attempt| {
                    attempt.has_stages = true;
                    attempt.stage_directory =
                        attempt.stage_directory.take().or(first.map(Vec::from));
                });
                self.await_stages(id, &stages);
                return Ok(None);
            }
        };
        self.tell_once(running, note);
        running.attempts.entry(id).and_modify(|attempt| attempt.kind = kind);
        let action = self.graph.action(id);
        let streams = match kind {
            _ if action.pool() == PoolId::CONSOLE || self.settings.shares_streams => {
                Streams::Console
            }
            Kind::COMPILE | Kind::LINK | Kind::LTO_LINK if self.settings.colour => {
                Streams::CapturedInColour
            }
            _ => Streams::Captured,
        };
        let line = command.unwrap_or_else(|| action.recipe().command.to_vec());
        if let Some(attempt @ Attempt { subject: Ok(subject), .. }) = running.attempts.get(&id) {
            let travel = self.travel(running, id, attempt, subject);
            let job = self.traced_command(id, attempt, subject.clone(), (line, streams), travel);
            return Ok(Some(Launch::Task(Arc::new(TracedJob { consulted, ..job }))));
        }
        let keeps_to_inputs =
            self.files.has_dangling_link() && self.front_end.keeps_to_inputs(self.graph, id);
        let job = Box::new(move |tools: &Tools| tools.run(&Command::Shell(line), streams));
        Ok(Some(Launch::Job(self.after_fetching(id, keeps_to_inputs, job))))
    }

    fn begin(&mut self, running: &mut Running, id: ActionId) -> Result<(), BuildError> {
        let output = self.graph.action(id).outputs()[0];
        let verdict = match self.files.found(output) {
            // Whatever else is the matter would only distract from this.
            Found::Missing => None,
            _ => Some(self.verdict(id, true)),
        };
        let (is_checked, mut reasons) = match verdict {
            None => (false, vec![Reason::OutputMissing(output).describe(self.graph)]),
            Some(Verdict::Stale(first)) => {
                (matches!(first, Reason::Checking), self.all_reasons(id, first))
            }
            Some(_) => (false, vec!["it was out of date when it was queued".into()]),
        };
        reasons.truncate(MOST_REASONS);
        let action = self.graph.action(id);
        self.files.remember_sources(self.graph, self.journal, action.read_inputs(), None);
        self.journal.record_start(self.graph, action.outputs()).map_err(BuildError::journal)?;
        // On a coarse clock, this tells the run from a change that came just before it.
        let started = self.disk.now().max(self.files.last_replacement + 1);
        self.announce(running, id, Kind::COMMAND, started);
        let had_stayed = self.is_placeholder(output);

        let action = self.graph.action(id);
        if action.is(Flags::DECLARED) {
            self.remove_outputs(id);
        } else if had_stayed {
            self.disk.remove(action.name());
        }
        let recipe = action.recipe();
        self.create_parents(action.output_paths().chain([recipe.depfile, recipe.response_file]))?;
        if !recipe.response_file.is_empty() {
            let written = self.disk.write(recipe.response_file, recipe.response_content);
            written.map_err(|error| {
                format!("cannot write {}: {error}", recipe.response_file.as_bstr())
            })?;
        }
        let subject = self.assess(running, id)?;
        if let Some(attempt) = running.attempts.get_mut(&id) {
            (attempt.reasons, attempt.is_checked, attempt.subject) = (reasons, is_checked, subject);
            attempt.had_stayed = had_stayed;
        }
        Ok(())
    }

    pub(super) fn announce(
        &mut self,
        running: &mut Running,
        id: ActionId,
        kind: Kind,
        started: hone_graph::Time,
    ) {
        let started_ms = self.now_ms();
        running.attempts.insert(
            id,
            Attempt {
                kind,
                started,
                started_ms,
                output: Vec::new(),
                reasons: Vec::new(),
                is_checked: false,
                subject: Err(None),
                had_stayed: false,
                stage_directory: None,
                has_stages: false,
                of_stages: Vec::new(),
            },
        );
        self.sink.hear(&Event::Started { action: self.graph.action(id), at_ms: started_ms });
    }

    pub(super) fn create_parents<'b>(
        &self,
        files: impl Iterator<Item = &'b [u8]>,
    ) -> Result<(), BuildError> {
        let mut last = None;
        for directory in files.filter_map(|file| path::split(file).0) {
            if last.replace(directory) != Some(directory) {
                let created = self.disk.create_directories(directory);
                created.map_err(|error| format!("mkdir({}): {error}", directory.as_bstr()))?;
            }
        }
        Ok(())
    }

    pub(super) fn tell_once(&mut self, running: &mut Running, note: Option<String>) {
        if let Some(note) = note.filter(|note| !running.notes.contains(note)) {
            self.sink.hear(&Event::Note(&note));
            running.notes.insert(note);
        }
    }
}
