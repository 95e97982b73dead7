//! Puts an engine and an executor together. Every build of either program is made here.

use crate::settings::{Parallelism, Settings, ninja_program};
use hone_base::{Digest, Environment, Error, MessageSink, path};
use hone_engine::{Build, BuildError, EngineOptions, Event, EventSink, Journal, Limits, Workspace};
use hone_executor::{Executor, FactReader};
use hone_graph::{
    ActionId, ActionList, ActionText, Capabilities, FactSource, FileCache, FileId, Flags, FrontEnd,
    Graph, ListRunner, NewAction, Preparation, Prepared,
};
use hone_os::{DirectoryLock, Disk, JobSlots, LocalDisk, LocalRunner, Runner};
use hone_project::{CommandFrontEnd, CommandSettings, Expander, nested};
use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// For builds in the directory that the process was in when this was made.
#[derive(Clone)]
pub struct Wiring {
    pub(crate) settings: Rc<Settings>,
    pub(crate) environment: Arc<Environment>,
    commands: CommandSettings,
    pub(crate) facts: Arc<FactReader>,
    parallelism: Parallelism,
    max_jobs: usize,
    serves_job_slots: bool,
    pub options: EngineOptions,
    /// Commands on the console leave hone's standard output alone.
    pub spares_stdout: bool,
    pub uses_remote: bool,
    /// hone stands in for one command, whose streams, variables and job slots are the caller's.
    pub(crate) is_launcher: bool,
}

impl Wiring {
    pub fn new(settings: &Rc<Settings>, parallelism: Parallelism) -> Self {
        let commands = settings.commands.clone();
        Self::with_commands(
            settings,
            parallelism,
            hone_os::machine::in_current_directory(&settings.environment),
            commands,
        )
    }

    pub(crate) fn with_commands(
        settings: &Rc<Settings>,
        parallelism: Parallelism,
        environment: Environment,
        commands: CommandSettings,
    ) -> Self {
        let environment = Arc::new(environment);
        let checkout = commands.checkout.as_ref().map(|it| it.root.clone());
        let facts =
            FactReader::new(environment.clone(), settings.store(), checkout, commands.values());
        let (options, serves_job_slots) = (EngineOptions::default(), settings.serves_job_slots);
        Self {
            settings: settings.clone(),
            environment,
            commands,
            facts: Arc::new(facts),
            parallelism,
            max_jobs: usize::MAX,
            serves_job_slots,
            options,
            spares_stdout: false,
            uses_remote: true,
            is_launcher: false,
        }
    }

    /// The error says why commands cannot be traced.
    pub fn can_trace(&self) -> Result<(), String> {
        LocalRunner::new(&self.environment, Vec::new(), false, self.settings.traces).can_trace()
    }

    pub(crate) fn front_end(
        &self,
        stage_directory: &Path,
        expander: Option<Expander>,
    ) -> CommandFrontEnd {
        let (environment, commands) = (self.environment.clone(), self.commands.clone());
        CommandFrontEnd::new(environment, commands, stage_directory, expander)
    }

    pub(crate) fn engine<'b>(
        &'b self,
        (graph, journal): (&'b mut Graph, &'b mut Journal),
        front_end: &'b mut dyn FrontEnd,
        disk: &'b dyn Disk,
        sink: &'b mut dyn EventSink,
    ) -> Build<'b> {
        let (facts, options) = (&self.facts, self.options);
        Build::new(Workspace { graph, journal, front_end, disk, facts, sink, options })
    }

    /// Runs a build that has been planned. Only now are job slots and a server needed.
    pub(crate) fn run(&self, build: &mut Build<'_>) -> Result<(), BuildError> {
        let (settings, EngineOptions { dry_run, check, .. }) = (&self.settings, self.options);
        let (jobs, slots) = match settings.inherited_job_slots(self.parallelism) {
            Some(Ok(slots)) => (settings.jobs.unwrap_or(usize::MAX), Some(slots)),
            _ => {
                let jobs = settings.jobs(self.parallelism);
                // Children do without slots if none can be served.
                let serves = self.serves_job_slots && !self.is_launcher;
                (jobs, serves.then(|| JobSlots::serve(jobs).ok()).flatten())
            }
        };
        let makeflags = slots.as_ref().map(|it| {
            it.makeflags(&settings.makeflags).unwrap_or(settings.makeflags.clone().into())
        });
        let mut variables = settings.for_children();
        variables.push(DirectoryLock::variable_for_children(&self.environment));
        variables.extend(makeflags.clone().map(|flags| ("MAKEFLAGS".into(), flags)));
        if !dry_run && let Some(search_path) = self.search_path(build.graph()) {
            variables.push(("PATH".into(), search_path));
        }
        if self.is_launcher {
            // The process's own `PATH` may lead back to hone.
            variables.extend(self.environment.os_str("PATH").map(|it| ("PATH".into(), it.into())));
        }
        let runner =
            LocalRunner::new(&self.environment, variables, self.spares_stdout, settings.traces)
                .for_launcher(self.is_launcher);
        let remote = settings.remote.clone().filter(|_| self.uses_remote && !dry_run && !check);
        let (facts, remote) = (self.facts.clone(), remote.map(|it| it as _));
        let executor = Executor::new(Arc::new(runner), facts, settings.store(), remote, makeflags);
        let (load, memory_kb) =
            (self.parallelism.load, (jobs > 1).then(|| settings.memory_kb()).flatten());
        let limits = Limits { jobs: jobs.min(self.max_jobs), load, memory_kb, slots };
        build.run(executor, if dry_run { Limits::jobs(usize::MAX) } else { limits })
    }

    /// For its caches alone.
    fn idle_executor(&self) -> Executor {
        let (runner, remote) =
            (Arc::new(LocalRunner::default()), self.settings.remote.clone().map(|it| it as _));
        Executor::new(runner, self.facts.clone(), self.settings.store(), remote, None)
    }

    /// Settles the results that are held under these tickets, by whether each test has passed.
    /// Returns a warning if they could not be shared.
    pub fn give_verdicts(
        &self,
        verdicts: impl IntoIterator<Item = (Digest, bool)>,
    ) -> Option<String> {
        let executor = self.idle_executor();
        verdicts
            .into_iter()
            .for_each(|(ticket, has_passed)| executor.give_verdict(ticket, has_passed));
        while executor.remote().is_some_and(|it| !it.settle(Duration::from_secs(1))) {}
        executor.remote()?.take_warning()
    }

    /// Brings `targets` up to date, in a graph that no manifest describes.
    pub(crate) fn build(
        &self,
        state: (&mut Graph, &mut Journal),
        front_end: &mut dyn FrontEnd,
        sink: &mut dyn EventSink,
        targets: &[FileId],
    ) -> Result<(), BuildError> {
        let disk = LocalDisk::new(None);
        let mut build = self.engine(state, front_end, &disk, sink);
        if build.plan(targets, None)? { self.run(&mut build) } else { Ok(()) }
    }

    /// The id of each action in the events is its index in the list.
    pub fn run_list(
        &self,
        list: ActionList<'_>,
        sink: &mut dyn EventSink,
    ) -> Result<(), BuildError> {
        let mut graph = Graph::default();
        let names: Vec<_> = (0..list.needs.len())
            .map(|it| graph.file(format!(".hone-action-{it}").as_bytes()))
            .collect();
        for (name, needs) in names.iter().zip(&list.needs) {
            let inputs = &needs.iter().map(|&it| names[it]).collect::<Vec<_>>();
            let added =
                graph.add_action(&NewAction { outputs: &[*name], inputs, ..NewAction::default() });
            let id = added.map_err(|_| Error::bug("two actions of a list have one name"))?;
            graph.set_text(id, &ActionText::default(), 0, Flags::VOLATILE | Flags::MAKES_NO_FILES);
        }
        let failures_allowed = if list.keeps_going { usize::MAX } else { 1 };
        let wiring = Self {
            options: EngineOptions { failures_allowed, ..self.options },
            max_jobs: list.max_jobs,
            serves_job_slots: self.serves_job_slots && list.shares_job_slots,
            ..self.clone()
        };
        let front_end = &mut ListFrontEnd(list.prepare);
        wiring.build((&mut graph, &mut Journal::default()), front_end, sink, &names)
    }

    /// The `PATH` for opaque commands, if the graph starts builds of its own.
    fn search_path(&self, graph: &Graph) -> Option<OsString> {
        let ninja =
            nested::has_external_projects(graph).then(|| ninja_program(&self.environment))?.ok()?;
        nested::search_path_with(&self.environment, &ninja).ok()
    }
}

impl ListRunner for Wiring {
    fn has_job_slots(&self) -> bool {
        self.serves_job_slots
    }

    fn file_cache(&self) -> Arc<dyn FileCache> {
        Arc::new(self.idle_executor())
    }

    fn run_all(&self, list: ActionList<'_>, messages: &mut dyn MessageSink) -> Result<bool, Error> {
        match self.run_list(list, &mut OnlyMessages(messages)) {
            Ok(()) | Err(BuildError::Failed { .. }) => Ok(true),
            Err(BuildError::Interrupted) => Ok(false),
            Err(error) => Err(Error::machine(error)),
        }
    }
}

struct ListFrontEnd<'a>(&'a mut dyn FnMut(usize) -> Prepared);

impl FrontEnd for ListFrontEnd<'_> {
    fn prepare(
        &mut self,
        _: &mut Graph,
        id: ActionId,
        _: &dyn Fn() -> Capabilities,
    ) -> Result<Preparation, Error> {
        Ok(Preparation::Ready((self.0)(id.index())))
    }
}

struct OnlyMessages<'a>(&'a mut dyn MessageSink);

impl EventSink for OnlyMessages<'_> {
    fn on_event(&mut self, event: &Event<'_>) {
        if let Event::Message(message) = *event {
            self.0.on_message(message.clone());
        }
    }
}

/// For work outside a build, in the directory that the process is in.
pub fn fact_source(environment: &Environment) -> Arc<dyn FactSource> {
    Arc::new(FactReader::new(
        Arc::new(hone_os::machine::in_current_directory(environment)),
        None,
        None,
        Vec::new(),
    ))
}

/// Compacts a journal of files that no manifest declares. One that is left long is only slower to read.
pub(crate) fn compact(journal: Journal, graph: &Graph) {
    if journal.is_worth_compacting() {
        let _ = journal.compact(graph, |file| path::from_bytes(graph.path(file)).exists());
    }
}
