//! A build of the graph of the current directory: lock, regenerate, build, tidy up.

mod standby;

pub use standby::Standby;

use crate::Wiring;
use crate::ninja_logs::{self, Mirror};
use crate::reporter::{Reporter, Voice};
use crate::settings::{Parallelism, Settings};
use bstr::ByteSlice;
use hone_base::layout::{self, state_file};
use hone_base::{Digest, Error, Message, path, strerror};
use hone_engine::{BuildError, EngineOptions, Event, EventSink, Journal, Lookahead};
use hone_graph::FileId;
use hone_ninja::logs::{self, LogWriter};
use hone_ninja::{Manifest, ManifestError, Options};
use hone_optimize::{Tuning, bolt};
use hone_os::{DirectoryLock, LocalDisk};
use hone_project::checkout::{self, Linked};
use hone_project::{CommandFrontEnd, CommandSettings, Expander};
use hone_report::{History, Recorder};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// The state file that `hone report` reads.
pub const RECORD: &str = "last_build";
/// Ninja's limit on regenerations, and ours for those that leave the manifest as it was.
const MAX_REGENERATIONS: usize = 100;
const MAX_IDLE_REGENERATIONS: usize = 5;

pub enum SessionError {
    Manifest(ManifestError),
    /// Nothing was run.
    Planning(Error),
    Regenerating(BuildError),
    Building(BuildError),
}

impl From<Error> for SessionError {
    fn from(error: Error) -> Self {
        Self::Planning(error)
    }
}

impl From<String> for SessionError {
    fn from(message: String) -> Self {
        Self::Planning(Error::input(message))
    }
}

/// Chooses what to build, once the manifest is up to date.
pub type Targets<'a> = &'a mut dyn FnMut(&mut Manifest) -> Result<Vec<FileId>, String>;

/// Gives the graph that build files describe, and what runs its expansions.
pub type GraphLoader<'a> = &'a dyn Fn() -> Result<(Manifest, Expander), String>;

pub struct Session<'a> {
    pub settings: &'a Rc<Settings>,
    pub reporter: &'a mut Reporter,
    pub manifest: &'a [u8],
    /// Takes the place of the manifest, in a project with a `BUILD.hone`.
    pub load_graph: Option<GraphLoader<'a>>,
    pub options: Options,
    pub engine_options: EngineOptions,
    pub parallelism: Parallelism,
    pub keep_depfiles: bool,
    /// The source directory, if there is one, as commands spell it.
    pub source: Option<PathBuf>,
    /// Commands are to be independent of where the source directory is.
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
    wiring: Wiring,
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
        self.engine_options.downloads_all |= self.settings.downloads_all;
        let began = self.engine_options.epoch.elapsed();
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
                    may_be_stale && self.load_graph.is_none() && !is_being_made(file)
                });
            let (regenerated, ran) = match self.run(&mut opened, itself.as_slice(), None) {
                Ok(None) => {
                    let files = targets(&mut opened.manifest)?;
                    Tuning::apply_marked(&mut opened.manifest.graph, &self.settings.environment)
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
                    self.reporter.on_event(&Event::Message(&Message::Note(note.into())));
                    self.reporter.progress.start_again();
                    (has_lost_outputs, self.engine_options.downloads_all) = (true, true);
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
                (true, Ok(_)) if self.engine_options.dry_run => return Ok(true),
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
        let mut expander = None;
        let (mut manifest, directory) = loop {
            let load =
                if trusts_snapshot { Manifest::load } else { Manifest::load_without_snapshot };
            let manifest = match self.load_graph {
                Some(load) => {
                    let (manifest, own) = load()?;
                    expander = Some(own);
                    manifest
                }
                None => load(self.manifest, self.options).map_err(SessionError::Manifest)?,
            };
            let directory = manifest.log_directory().to_owned();
            if self.engine_options.dry_run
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
        for warning in manifest.warnings().iter().filter(|_| warns) {
            self.reporter.progress.print_diagnostic("warning", warning);
        }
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
        self.engine_options.adopts_sources |= has_news && writable;
        self.phases.push(("read the journal", started.elapsed()));
        let disk = LocalDisk::new(lock.as_ref().and_then(|(_, lock)| lock.file().ok()));
        let portable =
            self.source.as_ref().filter(|_| self.is_portable || Tuning::is_marked_portable());
        let graph = self.load_graph.is_none().then_some(&manifest.graph);
        let linked = portable.and_then(|it| it.canonicalize().ok());
        let environment = hone_os::machine::in_current_directory(&self.settings.environment);
        let linked = linked
            .map(|source| Linked::for_source(&source, &environment.directory, graph))
            .transpose()?;
        if linked.is_none() && writable {
            checkout::unmark("".as_ref());
        }
        let mut commands = CommandSettings {
            checkout: linked.as_ref().map(|it| it.checkout.clone()),
            source: self.source.clone(),
            keeps_depfiles: self.keep_depfiles,
            precompiles: self.settings.precompiles,
            colour: self.reporter.coaxes_colour,
            ..self.settings.commands.clone()
        };
        commands.generators.extend(Tuning::is_marked("".as_ref()).then(bolt::generator));
        let mut wiring =
            Wiring::with_commands(self.settings, self.parallelism, environment, commands);
        (wiring.options, wiring.spares_stdout) =
            (self.engine_options, self.reporter.voice == Voice::Hone);
        let front_end = wiring.front_end(&layout::stage_directory(&directory), expander);
        self.reporter.history = writable.then(|| History::new(state_file(&directory, "history")));
        Ok(Opened { manifest, journal, logs, front_end, disk, wiring, lookahead, _linked: linked })
    }

    /// Begins the record, unless that has been done. `began` counts from the epoch of events.
    fn recorder(&mut self, directory: &Path, began: Duration) -> &mut Recorder {
        self.reporter.record.get_or_insert_with(|| {
            let (file, jobs) =
                (state_file(directory, RECORD), self.settings.jobs(self.parallelism));
            Recorder::new(file, self.manifest, jobs, began.as_millis() as u64)
        })
    }

    /// `None` in a directory that cannot be written, where there may yet be nothing to do.
    fn lock(&mut self, directory: &Path) -> Result<Option<DirectoryLock>, Error> {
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
        let Opened { manifest, journal, logs, front_end, disk, wiring, .. } = opened;
        let mut sink = Mirror { writer: logs, reporter: self.reporter, error: None };
        let mut build = wiring.engine((&mut manifest.graph, journal), front_end, disk, &mut sink);
        let started = Instant::now();
        let has_work = build.plan(targets, lookahead).map_err(|error| match error {
            BuildError::Other(error) => SessionError::Planning(error),
            error => SessionError::Building(error),
        })?;
        self.phases.push(("find what is out of date", started.elapsed()));
        if !has_work {
            return Ok(None);
        }
        let (started, cause) = (Instant::now(), build.first_cause(first));
        let result = wiring.run(&mut build);
        self.phases.push(("run", started.elapsed()));
        let ran = Ran { cause: cause.filter(|_| build.changes(first)) };
        let unlogged = sink.error.map(|error| {
            Error::machine(format!("cannot write Ninja's logs: {}", strerror(&error))).into()
        });
        self.reporter.settle(self.settings);
        result.and(unlogged.map_or(Ok(Some(ran)), Err)).map_err(SessionError::Building)
    }

    /// The next build is correct without any of this, so failures are ignored.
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
        if idle < MAX_IDLE_REGENERATIONS && versions.len() < MAX_REGENERATIONS {
            return Ok(());
        }
        let (manifest, tries) = (self.manifest.as_bstr(), versions.len());
        Err(format!("manifest '{manifest}' still dirty after {tries} tries, because {cause}"))
    }
}

impl SessionError {
    /// Says what went wrong as Ninja would, and returns the exit status.
    pub fn report(self, reporter: &mut Reporter, manifest: &[u8]) -> i32 {
        let progress = &mut reporter.progress;
        match &self {
            Self::Manifest(ManifestError::Fatal(message)) => {
                progress.print_diagnostic("fatal", message)
            }
            Self::Manifest(error) => progress.print_diagnostic("error", &error.to_string()),
            Self::Planning(error) | Self::Building(BuildError::Remote(error)) => {
                log::error!("{:?} is at fault: {error}", error.fault);
                progress.print_diagnostic("error", &error.to_string())
            }
            Self::Regenerating(error) => progress.print_diagnostic(
                "error",
                &format!("rebuilding '{}': {error}", manifest.as_bstr()),
            ),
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

fn failed(verb: &str, file: &Path, error: &io::Error) -> Error {
    Error::machine(format!("cannot {verb} {}: {}", file.display(), strerror(error)))
}
