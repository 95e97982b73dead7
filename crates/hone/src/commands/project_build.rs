//! What `build`, `run`, `test` and `install` share: configuring a project and building in it.

mod make;

use super::clean;
use super::directories::{locate, locate_for, within};
use super::goal::become_command;
use super::native_options::NativeOptions;
use super::profile_use::{self, ProfileUse};
use crate::arguments::BuildOptions;
use crate::services;
use crate::testing::Recorder;
use anyhow::{Context, Result, ensure};
use hone_base::{Environment, OrCannot};
use hone_engine::{BuildError, EngineOptions};
use hone_graph::FileId;
use hone_ninja::{Manifest, Options};
use hone_optimize::{Census, Layout, Profile, Tuning};
use hone_os::machine;
use hone_pkg_install::Provider;
use hone_project::{PresetKind, Project, variables};
use hone_report::Verbosity;
use hone_rules::build_graph::{BuildFileGraph, HostServices, Request};
use hone_session::{
    GraphLoader, Observer, Parallelism, Prober, Reporter, Session, SessionError, Settings, Standby,
    Voice, Wiring, unlimited_if_zero,
};
use std::cell::RefCell;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::time::Instant;

const MAX_TESTS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    Build,
    /// The caller is going to mark the build directory with this tuning.
    Tune(&'a Tuning),
    ListOptions,
}

pub struct ProjectBuild {
    pub project: Project,
    /// Present if the project has a `BUILD.hone`.
    pub build_files: Option<Rc<BuildFileGraph>>,
    profile: Option<Rc<Profile>>,
    settings: Rc<Settings>,
    services: HostServices,
    pub reporter: Reporter,
    parallelism: Parallelism,
    /// What `-j` says, if it is given.
    asked_jobs: Option<usize>,
    is_verbose: bool,
    manifest: Vec<u8>,
    engine_options: EngineOptions,
    /// The paths in the graph of what was last asked for.
    targets: Vec<Vec<u8>>,
    /// Whether the last build had anything to do.
    pub has_built: bool,
    /// A save is to end the tests, so they run in a process of their own.
    pub is_watched: bool,
}

impl ProjectBuild {
    pub fn configure(
        options: &BuildOptions,
        kind: PresetKind,
        prefix: Option<&Path>,
        environment: &Environment,
    ) -> Result<Self> {
        Self::open(
            locate_for(&options.project, kind, prefix, environment)?,
            options,
            Purpose::Build,
        )
    }

    /// Goes as far as it can, whatever values the options have.
    pub fn list_options(options: &BuildOptions, environment: &Environment) -> Result<Self> {
        Self::open(locate(&options.project, None, environment)?, options, Purpose::ListOptions)
    }

    pub fn open(
        mut project: Project,
        options: &BuildOptions,
        purpose: Purpose<'_>,
    ) -> Result<Self> {
        let lists_options = purpose == Purpose::ListOptions;
        ensure!(
            project.has_build_file() || !lists_options,
            "{} has no BUILD.hone\nhint: `cmake -LH` and `meson configure` list the options of their projects",
            project.source_directory().display()
        );
        let preset = project.build_preset();
        let mut own =
            Command::new(std::env::current_exe().context("cannot find hone's own program")?);
        own.args(std::env::args_os().skip(1));
        if let Some(mut again) = variables::restart(own, &preset.variables, project.environment()) {
            become_command(&mut again)?;
        }
        let profile = profile_use::profile_of(&project)?.map(Rc::new);
        if profile.as_ref().is_some_and(|it| it.is_portable()) {
            project.make_portable();
        }
        let mut settings = Settings::read(project.source_directory(), project.environment())?;
        Rc::make_mut(&mut settings).precompiles |= options.precompile;
        let native = NativeOptions::of(&preset);
        let jobs = options.jobs.or(native.jobs).map(unlimited_if_zero);
        let parallelism = Parallelism { jobs, load: native.load };
        let is_verbose = options.verbose || native.is_verbose;
        let verbosity = if is_verbose { Verbosity::Verbose } else { Verbosity::Normal };
        let format = Settings::status_format(project.environment()).map_err(anyhow::Error::msg)?;
        let mut reporter = Reporter::new(
            Voice::Hone,
            verbosity,
            format,
            settings.jobs(parallelism),
            project.environment(),
        );
        reporter.log_events(&settings)?;
        for option in &native.unknown {
            let text = format!("the build preset's option {option} for Ninja is ignored");
            reporter.progress.print_diagnostic("warning", &text);
        }

        let tuning = match (purpose, &profile) {
            (Purpose::Tune(tuning), _) => Some(tuning.clone()),
            (_, profile) => profile.as_ref().map(|it| it.tuning_of_compiles()).transpose()?,
        };
        let (directory, services) = (
            &project.build_directory().to_owned(),
            services::for_build_files(project.environment()),
        );
        let mut console = Reporter::plain(project.environment());
        let source = project.source_directory();
        let mut packages = Provider {
            settings: &services::package_settings(&settings)?
                .developing(&options.develop.checkouts),
            is_locked: options.locked,
            engine: services::package_engine(&settings, source, parallelism, options.verbose)?,
            runner: &Wiring::new(&settings, parallelism),
            facts: &*services.facts,
            source: source.to_owned(),
            build: directory.clone(),
            tuning: tuning.as_ref().map(for_packages).unwrap_or_default(),
            console: &mut console,
        };
        let lock = project.prepare()?.then(|| reporter.lock(directory));
        let lock = lock.transpose().or_cannot("lock", directory)?;
        let (mut build_files, mut warning) = (None, None);
        if project.has_build_file() {
            let reporter = RefCell::new(&mut reporter);
            let request = Request {
                lists_options,
                builder: &mut Prober::new(&settings, parallelism, &reporter),
                packages: &mut packages,
                announce: &mut || announce(directory, &mut reporter.borrow_mut()),
                services: services.clone(),
            };
            build_files =
                Some(Rc::new(within(directory, || BuildFileGraph::of(&project, request))??));
        } else {
            if project.can_be_configured() {
                project.use_packages(packages.prefixes(&project.configuration_of_packages())?);
            }
            warning = configure(&project, &settings, &mut reporter)?;
        }
        if purpose == Purpose::Build {
            project.link_database();
        }
        drop(lock);
        warning.iter().for_each(|warning| reporter.progress.print_diagnostic("warning", warning));

        let failures_allowed =
            if options.keep_going { usize::MAX } else { native.failures_allowed };
        let engine_options =
            EngineOptions { failures_allowed, check: options.check, ..EngineOptions::default() };
        let targets = Vec::new();
        Ok(Self {
            manifest: project.manifest()?.into(),
            asked_jobs: options.jobs.map(unlimited_if_zero),
            is_verbose,
            project,
            build_files,
            profile,
            settings,
            services,
            reporter,
            parallelism,
            engine_options,
            targets,
            has_built: false,
            is_watched: false,
        })
    }

    /// Returns the exit status. `is_the_goal` if nothing follows the build.
    pub fn run(
        &mut self,
        is_the_goal: bool,
        mut targets: impl FnMut(&Project, &mut Manifest) -> Result<Vec<FileId>>,
    ) -> Result<i32> {
        let (profile, build_files, mut used) =
            (self.profile.clone(), self.build_files.clone(), None);
        let built = self.run_as_marked(|project, manifest| {
            let files = targets(project, manifest)?;
            let begin =
                |it| ProfileUse::begin(it, project, build_files.as_deref(), manifest, &files);
            used = profile.as_deref().map(begin).transpose()?;
            Ok(files)
        })?;
        let (reporter, engine_options) = (&mut self.reporter, self.engine_options);
        let directory = self.project.build_directory();
        for warning in used.iter().flat_map(|it| &it.warnings) {
            reporter.progress.print_diagnostic("warning", warning);
        }
        match built {
            Err(status) => return Ok(status),
            Ok(_) if engine_options.check => {
                for text in &reporter.cache.differing {
                    reporter.progress.print_diagnostic("error", text);
                }
                reporter.progress.inform(&reporter.cache.check_line());
                return Ok(i32::from(!reporter.cache.differing.is_empty()));
            }
            Ok(false) if is_the_goal => reporter.progress.inform("no work to do."),
            Ok(ran) => {
                for line in [reporter.cache.line(), reporter.lto.line()].iter().flatten() {
                    reporter.progress.inform(line);
                }
                if ran && is_the_goal {
                    reporter.progress.inform(&format!("built in {}", directory.display()));
                }
            }
        }
        let layout = used.and_then(|it| it.layout);
        profile.zip(layout).map_or(Ok(0), |(profile, it)| self.report_staleness(&profile, &it))
    }

    /// Says how much of the profile no longer fits the program. Returns the exit status.
    fn report_staleness(&mut self, profile: &Profile, layout: &Layout) -> Result<i32> {
        let directory = self.project.build_directory().to_owned();
        let census = Census::new(profile, &directory, layout)
            .context("cannot compare the program with its profile")?;
        let status = match census.needs_build() {
            true => {
                let settings = self.settings.clone();
                self.run_as_marked(|_, manifest| {
                    census.add_actions(&mut manifest.graph, &settings.environment)
                })?
                .err()
            }
            false => None,
        };
        let progress = &mut self.reporter.progress;
        match (status, census.conclude(&self.settings.environment)) {
            (Some(hone_os::Exit::INTERRUPTED), _) => return Ok(hone_os::Exit::INTERRUPTED),
            (Some(_), _) => progress.print_diagnostic(
                "warning",
                "the program is built, but hone cannot tell how much of its profile is stale",
            ),
            (None, (text, true)) => progress.print_diagnostic("warning", &text),
            (None, (text, false)) => progress.inform(&text),
        }
        Ok(0)
    }

    /// Builds with any tuning that the directory has been marked with, also by `targets`.
    /// Returns whether there was anything to do, or else the exit status.
    pub fn run_as_marked(
        &mut self,
        mut targets: impl FnMut(&Project, &mut Manifest) -> Result<Vec<FileId>>,
    ) -> Result<Result<bool, i32>> {
        let mut names = Vec::new();
        let built = self.in_session(|project, session| {
            session.build(&mut |manifest| {
                let files = targets(project, manifest).map_err(|error| format!("{error:#}"))?;
                names = files.iter().map(|&file| manifest.graph.path(file).to_vec()).collect();
                Ok(files)
            })
        })?;
        (self.targets, self.has_built) = (names, matches!(built, Ok(true)));
        Ok(built.map_err(|error| error.report(&mut self.reporter, &self.manifest)))
    }

    /// After a build. If its graph cannot be loaded, that build has said why.
    pub fn stand_by(&mut self) -> Option<Standby> {
        let targets = self.targets.clone();
        self.in_session(|_, session| session.stand_by(&targets)).ok()?.ok()
    }

    /// Gives a head start to what reads `saved`. Returns the exit status if that has failed, and
    /// a whole build would only fail in the same way.
    pub fn start_on(&mut self, standby: Standby, saved: &[FileId]) -> Option<i32> {
        if self.engine_options.check || self.engine_options.failures_allowed > 1 {
            return None;
        }
        self.reporter.progress.start_again();
        self.engine_options.epoch = Instant::now();
        let (build_files, facts) = (self.build_files.clone(), self.services.facts.clone());
        let started = self.in_session(|_, session| match session.start_on(standby, saved) {
            Err(error @ SessionError::Building(BuildError::Interrupted)) => Some(error),
            Err(error @ SessionError::Building(BuildError::Failed { .. })) => {
                build_files.is_none_or(|it| it.facts_hold(&*facts)).then_some(error)
            }
            _ => None,
        });
        Some(started.ok()??.report(&mut self.reporter, &self.manifest))
    }

    /// Continues the record of any head start that `earlier` made, so that both count as one build.
    pub fn follow(&mut self, mut earlier: Self) {
        if let Some(record) = earlier.reporter.begun.take() {
            (self.reporter.begun, self.engine_options.epoch) =
                (Some(record), earlier.engine_options.epoch);
        }
    }

    /// Does `work` in the build directory.
    fn in_session<T>(&mut self, work: impl FnOnce(&Project, &mut Session<'_>) -> T) -> Result<T> {
        let Self { project, build_files, settings, manifest, reporter, .. } = self;
        let (parallelism, engine_options) = (self.parallelism, self.engine_options);
        let (options, services) = (Options::default(), &self.services);
        let load =
            build_files.as_ref().map(|it| || Ok((it.manifest()?, it.expander(services.clone()))));
        let mut session = Session {
            settings,
            reporter,
            manifest,
            load_graph: load.as_ref().map(|it| it as GraphLoader<'_>),
            options,
            engine_options,
            parallelism,
            keep_depfiles: false,
            source: Some(project.source_as_commands_spell_it()),
            is_portable: project.is_portable(),
            phases: Vec::new(),
        };
        within(project.build_directory(), || work(project, &mut session))
    }

    /// Does work that follows the build, such as tests, in the build directory.
    pub fn observing<T>(
        &mut self,
        work: impl FnOnce(&Project, &mut Recorder<'_>) -> T,
    ) -> Result<T> {
        let Self { project, settings, reporter, parallelism, .. } = self;
        within(project.build_directory(), || {
            let observer = Observer { wiring: Wiring::new(settings, *parallelism) };
            work(project, &mut Recorder::new(observer, settings, reporter))
        })
    }

    pub fn is_checking(&self) -> bool {
        self.engine_options.check
    }

    /// Removes what the manifest makes. Returns the exit status.
    pub fn clean(&mut self) -> Result<i32> {
        let _lock = self.reporter.lock(self.project.build_directory()).ok();
        clean::clean_manifest(
            self.project.build_directory(),
            &self.manifest,
            self.project.environment(),
        )
    }

    /// Without `-j`, CTest and Meson run as many tests at once as they would by themselves.
    pub fn asked_test_jobs(&self) -> Option<usize> {
        self.asked_jobs.map(|it| it.min(MAX_TESTS))
    }

    /// Tests often have time limits, so by default they get no more jobs than there are cores.
    pub fn test_jobs(&self) -> usize {
        let by_default = || self.settings.jobs(self.parallelism).min(machine::cores());
        self.parallelism.jobs.unwrap_or_else(by_default).min(MAX_TESTS)
    }
}

/// Returns any warning.
fn configure(
    project: &Project,
    settings: &Rc<Settings>,
    reporter: &mut Reporter,
) -> Result<Option<String>> {
    let reporter = RefCell::new(reporter);
    project.configure(
        &|| announce(project.build_directory(), &mut reporter.borrow_mut()),
        &|step| {
            within(step.directory, || {
                hone_session::configure(step, settings, &mut reporter.borrow_mut())
            })?
        },
    )
}

fn announce(directory: &Path, reporter: &mut Reporter) {
    reporter.progress.inform(&format!("configuring {}", directory.display()));
}

fn for_packages(tuning: &Tuning) -> hone_pkg_install::Tuning {
    let (compile_flags, backend_flags) = tuning.flags_for_packages();
    hone_pkg_install::Tuning { compile_flags, backend_flags, profiles: tuning.profiles().clone() }
}
