//! What `build`, `run`, `test` and `install` share: configuring a project and building in it.

use super::native_options::NativeOptions;
use super::optimize::profiled::{self, Use};
use super::pkg::Terminal;
use super::{become_command, clean, locate, locate_for, within};
use crate::arguments::BuildOptions;
use crate::environment::{Environment, Parallelism, unlimited_if_zero};
use crate::probing::{Prober, SURROUNDINGS};
use crate::reporter::{Reporter, Voice};
use crate::session::{Session, SessionError, Standby};
use anyhow::{Context, Result, ensure};
use hone_engine::{BuildError, Settings};
use hone_exec::machine;
use hone_graph::FileId;
use hone_ninja::{Manifest, Options};
use hone_optimize::{Profile, Tuning};
use hone_pkg_install::Provider;
use hone_project::described::{Described, Request};
use hone_project::{PresetKind, Project, variables};
use hone_report::Verbosity;
use std::cell::RefCell;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::time::Instant;

const MOST_TESTS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    Build,
    /// The caller is going to mark the directory with this.
    Tune(&'a Tuning),
    ListOptions,
}

pub struct ProjectBuild {
    pub project: Project,
    /// Present if the project has a `BUILD.hone`.
    pub described: Option<Rc<Described>>,
    profile: Option<Rc<Profile>>,
    environment: Environment,
    pub reporter: Reporter,
    parallelism: Parallelism,
    /// What `-j` says, if it is given.
    asked_jobs: Option<usize>,
    manifest: Vec<u8>,
    settings: Settings,
    /// The paths in the graph of what was last asked for.
    targets: Vec<Vec<u8>>,
}

impl ProjectBuild {
    pub fn configure(
        options: &BuildOptions,
        kind: PresetKind,
        prefix: Option<&Path>,
    ) -> Result<Self> {
        Self::open(locate_for(&options.project, kind, prefix)?, options, Purpose::Build)
    }

    /// Goes as far as it can, whatever values the options have.
    pub fn list_options(options: &BuildOptions) -> Result<Self> {
        Self::open(locate(&options.project, None)?, options, Purpose::ListOptions)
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
        if let Some(mut again) = variables::restart(own, &preset.variables) {
            become_command(&mut again)?;
        }
        let profile = profiled::profile_of(&project)?.map(Rc::new);
        if profile.as_ref().is_some_and(|it| it.is_portable()) {
            project.make_portable();
        }
        let environment = Environment::read(project.source_directory())?;
        let native = NativeOptions::of(&preset);
        let jobs = options.jobs.or(native.jobs).map(unlimited_if_zero);
        let parallelism = Parallelism { jobs, load: native.load };
        let is_verbose = options.verbose || native.is_verbose;
        let verbosity = if is_verbose { Verbosity::Verbose } else { Verbosity::Normal };
        let format = Environment::status_format().map_err(anyhow::Error::msg)?;
        let mut reporter =
            Reporter::new(Voice::Hone, verbosity, format, environment.jobs(parallelism));
        reporter.log_events(&environment)?;
        for option in &native.unknown {
            let text = format!("the build preset's option {option} for Ninja is ignored");
            reporter.progress.complain("warning", &text);
        }

        let tuning = match (purpose, &profile) {
            (Purpose::Tune(tuning), _) => Some(tuning.clone()),
            (_, profile) => profile.as_ref().map(|it| it.tuning_of_compiles()).transpose()?,
        };
        let (directory, mut terminal) =
            (&project.build_directory().to_owned(), Terminal::new(options.verbose));
        let mut packages = Provider {
            settings: &environment.package_settings()?,
            engine: environment.package_engine(project.source_directory(), parallelism)?,
            source: project.source_directory().to_owned(),
            build: directory.clone(),
            tuning: tuning.as_ref().map(for_packages).unwrap_or_default(),
            console: &mut terminal,
        };
        let lock = project
            .prepare()?
            .then(|| reporter.lock(directory))
            .transpose()
            .with_context(|| format!("cannot lock {}", directory.display()))?;
        let announcement = format!("configuring {}", directory.display());
        let (mut described, mut warning) = (None, None);
        if project.has_build_file() {
            let reporter = RefCell::new(&mut reporter);
            let request = Request {
                lists_options,
                builder: &mut Prober::new(&environment, parallelism, &reporter),
                packages: &mut packages,
                announce: &mut || reporter.borrow_mut().progress.inform(&announcement),
                surroundings: SURROUNDINGS,
            };
            described = Some(Rc::new(within(directory, || project.describe(request))??));
        } else {
            if project.can_be_configured() {
                project.use_packages(packages.prefixes(&project.configuration_of_packages())?);
            }
            warning = project.configure(&mut || reporter.progress.inform(&announcement))?;
        }
        if purpose == Purpose::Build {
            project.link_database();
        }
        drop(lock);
        warning.iter().for_each(|warning| reporter.progress.complain("warning", warning));

        let failures_allowed =
            if options.keep_going { usize::MAX } else { native.failures_allowed };
        let settings = Settings {
            failures_allowed,
            check: options.check,
            colour: reporter.coaxes_colour,
            ..Settings::default()
        };
        let targets = Vec::new();
        Ok(Self {
            manifest: project.manifest()?.into(),
            asked_jobs: options.jobs.map(unlimited_if_zero),
            project,
            described,
            profile,
            environment,
            reporter,
            parallelism,
            settings,
            targets,
        })
    }

    /// Returns the exit status. `is_the_goal` if nothing follows the build.
    pub fn run(
        &mut self,
        is_the_goal: bool,
        mut targets: impl FnMut(&Project, &mut Manifest) -> Result<Vec<FileId>>,
    ) -> Result<i32> {
        let (profile, described, mut used) = (self.profile.clone(), self.described.clone(), None);
        let built = self.run_as_marked(|project, manifest| {
            let files = targets(project, manifest)?;
            let begin = |it| Use::begin(it, project, described.as_deref(), manifest, &files);
            used = profile.as_deref().map(begin).transpose()?;
            Ok(files)
        })?;
        let (reporter, settings) = (&mut self.reporter, self.settings);
        let directory = self.project.build_directory();
        for warning in used.iter().flat_map(|it| &it.warnings) {
            reporter.progress.complain("warning", warning);
        }
        match built {
            Err(status) => return Ok(status),
            Ok(_) if settings.check => {
                for file in &reporter.cache.differing {
                    reporter
                        .progress
                        .complain("error", &format!("{file} differs from its earlier result"));
                }
                reporter.progress.inform(&reporter.cache.check_line());
                return Ok(i32::from(!reporter.cache.differing.is_empty()));
            }
            Ok(false) if is_the_goal => reporter.progress.inform("no work to do."),
            Ok(ran) => {
                [reporter.cache.line(), reporter.lto.line()]
                    .iter()
                    .flatten()
                    .for_each(|line| reporter.progress.inform(line));
                if ran && is_the_goal {
                    reporter.progress.inform(&format!("built in {}", directory.display()));
                }
            }
        }
        profile.zip(used).map_or(Ok(0), |(profile, used)| used.report(&profile, self))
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
        self.targets = names;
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
        if self.settings.check || self.settings.failures_allowed > 1 {
            return None;
        }
        self.reporter.progress.start_again();
        self.settings.epoch = Instant::now();
        let described = self.described.clone();
        let started = self.in_session(|_, session| match session.start_on(standby, saved) {
            Err(error @ SessionError::Building(BuildError::Interrupted)) => Some(error),
            Err(error @ SessionError::Building(BuildError::Failed { .. })) => {
                described.is_none_or(|it| it.observations_hold()).then_some(error)
            }
            _ => None,
        });
        Some(started.ok()??.report(&mut self.reporter, &self.manifest))
    }

    /// Makes one record of this build and of any head start that `earlier` has given it.
    pub fn follow(&mut self, mut earlier: Self) {
        if let Some(record) = earlier.reporter.begun.take() {
            (self.reporter.begun, self.settings.epoch) = (Some(record), earlier.settings.epoch);
        }
    }

    /// Does `work` in the build directory.
    fn in_session<T>(&mut self, work: impl FnOnce(&Project, &mut Session<'_>) -> T) -> Result<T> {
        let Self {
            ref project,
            ref described,
            ref environment,
            ref manifest,
            ref mut reporter,
            parallelism,
            settings,
            ..
        } = *self;
        let options = Options::default();
        let mut session = Session {
            environment,
            reporter,
            manifest,
            described: described.as_deref(),
            options,
            settings,
            parallelism,
            keep_depfiles: false,
            source: Some(project.source_as_commands_spell_it()),
            is_portable: project.is_portable(),
            phases: Vec::new(),
        };
        within(project.build_directory(), || work(project, &mut session))
    }

    /// Removes what the manifest makes. Returns the exit status.
    pub fn clean(&mut self) -> Result<i32> {
        let _lock = self.reporter.lock(self.project.build_directory()).ok();
        clean::clean_manifest(self.project.build_directory(), &self.manifest)
    }

    /// Without `-j`, CTest and Meson run as many tests at once as they would by themselves.
    pub fn asked_test_jobs(&self) -> Option<usize> {
        self.asked_jobs.map(|it| it.min(MOST_TESTS))
    }

    /// Tests often have time limits, so by default they get no more jobs than there are cores.
    pub fn test_jobs(&self) -> usize {
        self.parallelism
            .jobs
            .unwrap_or_else(|| self.environment.jobs(self.parallelism).min(machine::cores()))
            .min(MOST_TESTS)
    }
}

fn for_packages(tuning: &Tuning) -> hone_pkg_install::Tuning {
    let (compile_flags, backend_flags) = tuning.flags_for_packages();
    hone_pkg_install::Tuning { compile_flags, backend_flags, profiles: tuning.profiles().clone() }
}
