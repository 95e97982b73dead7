//! A build of the graph of the current directory: lock, regenerate, build, tidy up.

mod standby;

pub use standby::Standby;

use crate::environment::{Environment, Parallelism, ninja_program};
use crate::ninja_logs::{self, Mirror};
use crate::probing::SURROUNDINGS;
use crate::reporter::{Reporter, Voice};
use bstr::ByteSlice;
use hone_engine::{Build, BuildError, Event, Journal, Limits, Lookahead, Settings, Sink};
use hone_exec::{DirectoryLock, LocalDisk, Observer};
use hone_graph::{Digest, FileId, path};
use hone_ninja::logs::{self, LogWriter};
use hone_ninja::{Manifest, ManifestError, Options, state_file, strerror};
use hone_optimize::{Tuning, bolt};
use hone_project::checkout::{self, Linked};
use hone_project::described::Described;
use hone_project::{CommandFrontEnd, CommandSettings, nested};
use hone_report::{History, Recorder};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The state file that `hone report` reads.
pub const RECORD: &str = "last_build";
/// Ninja's limit on regenerations, and ours for those that leave the manifest as it was.
const MOST_REGENERATIONS: usize = 100;
const MOST_IDLE_REGENERATIONS: usize = 5;

pub enum SessionError {
    Manifest(ManifestError),
    /// Nothing was run.
    Planning(String),
    Regenerating(BuildError),
    Building(BuildError),
}

impl From<String> for SessionError {
    fn from(message: String) -> Self {
        Self::Planning(message)
    }
}

/// Chooses what to build, once the manifest is up to date.
pub type Targets<'a> = &'a mut dyn FnMut(&mut Manifest) -> Result<Vec<FileId>, String>;

pub struct Session<'a> {
    pub environment: &'a Environment,
    pub reporter: &'a mut Reporter,
    pub manifest: &'a [u8],
    /// Takes the place of the manifest, in a project with a `BUILD.hone`.
    pub described: Option<&'a Described>,
    pub options: Options,
    pub settings: Settings,
    pub parallelism: Parallelism,
    pub keep_depfiles: bool,
    /// The source directory, if there is one, as commands spell it.
    pub source: Option<PathBuf>,
    /// Commands are to be independent of where that is.
    pub is_portable: bool,
    /// The time that each phase took.
    pub phases: Vec<(&'static str, Duration)>,
}

/// A manifest, and all that is remembered beside it.
struct Opened {
    manifest: Manifest,
    journal: Journal,
    logs: LogWriter,
    front_end: CommandFrontEnd,
    disk: LocalDisk,
    observer: Arc<Observer>,
    lookahead: Option<Lookahead>,
    _linked: Option<Linked>,
}

struct Ran {
    /// Why the first target was out of date, if it was and then did change.
    cause: Option<String>,
}

impl Session<'_> {
    /// Returns whether there was anything to do.
    pub fn build(&mut self, targets: Targets<'_>) -> Result<bool, SessionError> {
        let (mut lock, mut versions) = (None, Vec::new());
        let (mut may_be_stale, mut trusts_snapshot, mut has_lost_outputs) = (true, true, false);
        self.settings.downloads_all |= self.environment.downloads_all;
        let began = self.settings.epoch.elapsed();
        self.reporter.record = self.reporter.begun.take();
        loop {
            let mut opened = self.open(&mut lock, trusts_snapshot, may_be_stale)?;
            let is_nested = lock.as_ref().is_some_and(|(_, lock)| lock.is_nested());
            if let Some((directory, _)) = lock.as_ref().filter(|_| !is_nested) {
                self.recorder(directory, began).is_regenerating = true;
            }
            // A build that the generator itself starts must not start the generator.
            let is_being_made =
                |file| is_nested && opened.journal.run(file).is_some_and(|run| run.unfinished);
            let itself =
                opened.manifest.graph.find(&path::canonical(self.manifest)).filter(|&file| {
                    may_be_stale && self.described.is_none() && !is_being_made(file)
                });
            let (regenerated, ran) = match self.run(&mut opened, itself.as_slice(), None) {
                Ok(None) => {
                    let files = targets(&mut opened.manifest)?;
                    Tuning::apply_marked(&mut opened.manifest.graph)
                        .map_err(|error| format!("{error:#}"))?;
                    let lookahead = opened.lookahead.take();
                    self.reporter.record.iter_mut().for_each(|it| it.is_regenerating = false);
                    (false, self.run(&mut opened, &files, lookahead))
                }
                ran => (true, ran),
            };
            versions.extend(regenerated.then(|| opened.manifest.source_digests()));
            self.close(opened, lock.as_ref().map(|(_, lock)| lock));
            match (regenerated, ran) {
                (_, Err(SessionError::Building(BuildError::DamagedSnapshot)))
                    if trusts_snapshot =>
                {
                    trusts_snapshot = false
                }
                (_, Err(SessionError::Building(BuildError::LostOutputs))) if !has_lost_outputs => {
                    let note = "some objects had stayed on the remote server, and cannot be fetched; they are made again";
                    self.reporter.hear(&Event::Note(note));
                    self.reporter.progress.start_again();
                    (has_lost_outputs, self.settings.downloads_all) = (true, true);
                }
                (false, ran) => return ran.map(|ran| ran.is_some()),
                (true, Err(SessionError::Building(error))) => {
                    return Err(SessionError::Regenerating(error));
                }
                (true, Err(SessionError::Planning(message))) => {
                    return Err(SessionError::Regenerating(message.into()));
                }
                (true, Err(error)) => return Err(error),
                // What a dry run would go on to do depends on a manifest that it has not made.
                (true, Ok(_)) if self.settings.dry_run => return Ok(true),
                (true, Ok(Some(Ran { cause: Some(cause) }))) => {
                    self.check_for_loop(&versions, &cause)?
                }
                // The graph is loaded again all the same, since running has changed it.
                (true, Ok(_)) => may_be_stale = false,
            }
        }
    }

    fn open(
        &mut self,
        lock: &mut Option<(PathBuf, DirectoryLock)>,
        trusts_snapshot: bool,
        warns: bool,
    ) -> Result<Opened, SessionError> {
        let started = Instant::now();
        let (mut manifest, directory) = loop {
            let load =
                if trusts_snapshot { Manifest::load } else { Manifest::load_without_snapshot };
            let manifest = match self.described {
                Some(described) => described.manifest()?,
                None => load(self.manifest, self.options).map_err(SessionError::Manifest)?,
            };
            let directory = manifest.log_directory().to_owned();
            if self.settings.dry_run
                || lock.as_ref().is_some_and(|(locked, _)| *locked == directory)
            {
                break (manifest, directory);
            }
            *lock = self.lock(&directory)?.map(|lock| (directory.clone(), lock));
            // Whoever held the lock may have regenerated the manifest.
            if lock.is_none() || manifest.is_current() {
                break (manifest, directory);
            }
        };
        manifest
            .warnings()
            .iter()
            .filter(|_| warns)
            .for_each(|warning| self.reporter.progress.complain("warning", warning));
        let writable = lock.is_some();
        if writable {
            manifest.save_snapshot();
        }
        self.phases.push(("load the manifest", started.elapsed()));

        let started = Instant::now();
        let lookahead = Lookahead::start(&manifest.graph, || manifest.map_again());
        let file = state_file(&directory, "journal");
        let mut journal = Journal::open(&file, &mut manifest.graph, writable)
            .map_err(|error| failed("read", &file, &error))?;
        let (logs, has_news) =
            ninja_logs::catch_up(&directory, &mut manifest.graph, &mut journal, writable)
                .map_err(|error| failed("take over", &directory.join(".ninja_log"), &error))?;
        self.settings.adopts_sources |= has_news && writable;
        self.phases.push(("read the journal", started.elapsed()));
        let disk = LocalDisk::new(lock.as_ref().and_then(|(_, lock)| lock.file().ok()));
        let portable =
            self.source.as_ref().filter(|_| self.is_portable || Tuning::is_marked_portable());
        let graph = self.described.is_none().then_some(&manifest.graph);
        let linked = portable.and_then(|it| it.canonicalize().ok());
        let linked = linked.map(|source| Linked::for_source(&source, graph)).transpose()?;
        if linked.is_none() && writable {
            checkout::unmark("".as_ref());
        }
        let mut commands = CommandSettings {
            checkout: linked.as_ref().map(|it| it.checkout.clone()),
            source: self.source.clone(),
            ..self.environment.commands.clone()
        };
        commands.generators.extend(Tuning::is_marked("".as_ref()).then(bolt::generator));
        let observer = self.environment.observer(&commands);
        let front_end = CommandFrontEnd::for_manifest(&directory, self.keep_depfiles, commands)
            .with(self.described.map(|described| described.expansions(SURROUNDINGS)));
        self.reporter.history = writable.then(|| History::new(state_file(&directory, "history")));
        Ok(Opened {
            manifest,
            journal,
            logs,
            front_end,
            disk,
            observer,
            lookahead,
            _linked: linked,
        })
    }

    /// Begins the record, unless that has been done. `began` counts from the epoch of events.
    fn recorder(&mut self, directory: &Path, began: Duration) -> &mut Recorder {
        self.reporter.record.get_or_insert_with(|| {
            let (file, jobs) =
                (state_file(directory, RECORD), self.environment.jobs(self.parallelism));
            Recorder::new(file, self.manifest, jobs, began.as_millis() as u64)
        })
    }

    /// `None` in a directory that cannot be written, where there may yet be nothing to do.
    fn lock(&mut self, directory: &Path) -> Result<Option<DirectoryLock>, String> {
        match std::fs::create_dir_all(directory).and_then(|()| self.reporter.lock(directory)) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
                ) =>
            {
                Ok(None)
            }
            locked => locked
                .map(Some)
                .map_err(|error| failed("lock", &Path::new(".").join(directory), &error)),
        }
    }

    /// `None` if there was nothing to do.
    fn run(
        &mut self,
        opened: &mut Opened,
        targets: &[FileId],
        lookahead: Option<Lookahead>,
    ) -> Result<Option<Ran>, SessionError> {
        let Some(&first) = targets.first() else { return Ok(None) };
        let Opened { manifest, journal, logs, front_end, disk, observer, .. } = opened;
        let spares_stdout = self.reporter.voice == Voice::Hone;
        let mut sink = Mirror { writer: logs, reporter: self.reporter, error: None };
        let mut build = Build::new(
            &mut manifest.graph,
            journal,
            front_end,
            disk,
            observer.clone(),
            &mut sink,
            self.settings,
        );
        let started = Instant::now();
        let has_work = build.plan(targets, lookahead).map_err(|error| match error {
            BuildError::Other(message) => SessionError::Planning(message),
            error => SessionError::Building(error),
        })?;
        self.phases.push(("find what is out of date", started.elapsed()));
        if !has_work {
            return Ok(None);
        }
        let (started, cause) = (Instant::now(), build.first_cause(first));
        let has_inner_builds =
            !self.settings.dry_run && nested::has_external_projects(build.graph());
        let ninja = has_inner_builds.then(ninja_program).and_then(Result::ok);
        let search_path = ninja.and_then(|it| nested::search_path_with(&it).ok());
        let mut resources =
            self.environment.resources_with(self.parallelism, spares_stdout, search_path);
        if self.settings.dry_run {
            resources.limits = Limits::jobs(usize::MAX);
        }
        let result = build.run(resources);
        self.phases.push(("run", started.elapsed()));
        let ran = Ran { cause: cause.filter(|_| build.changes(first)) };
        let unlogged = sink.error.map(|error| {
            BuildError::Other(format!("cannot write Ninja's logs: {}", strerror(&error)))
        });
        self.reporter.settle(self.environment);
        result.and(unlogged.map_or(Ok(Some(ran)), Err)).map_err(SessionError::Building)
    }

    /// Nothing here is needed for the next build to be right, so failures are let pass.
    fn close(&mut self, opened: Opened, lock: Option<&DirectoryLock>) {
        let Opened { manifest, mut journal, mut logs, .. } = opened;
        let (graph, directory) = (&manifest.graph, manifest.log_directory());
        let compacts = lock.is_some_and(|lock| !lock.is_nested()) && journal.is_worth_compacting();
        if compacts
            && logs.state().is_some()
            && logs.state() == LogWriter::new(directory).state()
            && logs::recompact(directory, graph).is_ok()
        {
            logs = LogWriter::new(directory);
        }
        let _ = ninja_logs::note_state(&logs, graph, &mut journal);
        if compacts {
            let is_declared =
                |name: &str| graph.find(name.as_bytes()).is_some_and(|it| graph.is_declared(it));
            let _ = History::compact(&state_file(directory, "history"), is_declared);
            let _ = journal.compact(graph, |file| {
                graph.is_declared(file) || path::from_bytes(graph.path(file)).exists()
            });
        }
    }

    fn check_for_loop(&self, versions: &[Vec<Option<Digest>>], cause: &str) -> Result<(), String> {
        let idle =
            versions.iter().rev().take_while(|version| Some(*version) == versions.last()).count();
        if idle < MOST_IDLE_REGENERATIONS && versions.len() < MOST_REGENERATIONS {
            return Ok(());
        }
        Err(format!(
            "manifest '{}' still dirty after {} tries, because {cause}",
            self.manifest.as_bstr(),
            versions.len()
        ))
    }
}

impl SessionError {
    /// Says what went wrong as Ninja would, and returns the exit status.
    pub fn report(self, reporter: &mut Reporter, manifest: &[u8]) -> i32 {
        let progress = &mut reporter.progress;
        match &self {
            Self::Manifest(ManifestError::Fatal(message)) => progress.complain("fatal", message),
            Self::Manifest(error) => progress.complain("error", &error.to_string()),
            Self::Planning(message) | Self::Building(BuildError::Remote(message)) => {
                progress.complain("error", message)
            }
            Self::Regenerating(error) => {
                progress.complain("error", &format!("rebuilding '{}': {error}", manifest.as_bstr()))
            }
            Self::Building(error) => progress.inform(&format!("build stopped: {error}.")),
        }
        match self {
            Self::Building(error) | Self::Regenerating(error @ BuildError::Interrupted) => {
                error.exit_code()
            }
            _ => 1,
        }
    }
}

fn failed(verb: &str, file: &Path, error: &io::Error) -> String {
    format!("cannot {verb} {}: {}", file.display(), strerror(error))
}
