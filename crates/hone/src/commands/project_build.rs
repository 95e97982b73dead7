//! What `build`, `run`, `test` and `install` share: configuring a project and building in it.

use super::{locate, within};
use crate::arguments::BuildOptions;
use crate::environment::{Environment, Parallelism, unlimited_if_zero};
use crate::probing::{Prober, SURROUNDINGS};
use crate::reporter::{Reporter, Voice};
use crate::session::Session;
use anyhow::{Context, Result, ensure};
use hone_engine::Settings;
use hone_exec::machine;
use hone_graph::FileId;
use hone_ninja::{Manifest, Options};
use hone_project::described::{Described, Request};
use hone_project::{Project, checkout};
use hone_report::Verbosity;
use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

pub const MANIFEST: &[u8] = b"build.ninja";

pub struct ProjectBuild {
    pub project: Project,
    /// Present if the project has a `BUILD.hone`.
    pub described: Option<Rc<Described>>,
    environment: Environment,
    pub reporter: Reporter,
    parallelism: Parallelism,
    settings: Settings,
}

impl ProjectBuild {
    pub fn configure(options: &BuildOptions, prefix: Option<&Path>) -> Result<Self> {
        Self::open(options, prefix, false)
    }

    /// Goes as far as it can, whatever values the options have.
    pub fn list_options(options: &BuildOptions) -> Result<Self> {
        Self::open(options, None, true)
    }

    fn open(options: &BuildOptions, prefix: Option<&Path>, lists_options: bool) -> Result<Self> {
        let project = locate(&options.project, prefix)?;
        ensure!(
            project.has_build_file() || !lists_options,
            "{} has no BUILD.hone\nhint: `cmake -LH` and `meson configure` list the options of their projects",
            project.source_directory().display()
        );
        let environment = Environment::read(project.source_directory())?;
        let parallelism = Parallelism { jobs: options.jobs.map(unlimited_if_zero), load: None };
        let verbosity = if options.verbose { Verbosity::Verbose } else { Verbosity::Normal };
        let format = Environment::status_format().map_err(anyhow::Error::msg)?;
        let mut reporter =
            Reporter::new(Voice::Hone, verbosity, format, environment.jobs(parallelism));
        reporter.log_events(&environment)?;

        let directory = project.build_directory();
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
                presets: &environment.presets,
                is_portable: environment.is_portable,
                lists_options,
                builder: &mut Prober::new(&environment, parallelism, &reporter),
                announce: &mut || reporter.borrow_mut().progress.inform(&announcement),
                surroundings: SURROUNDINGS,
            };
            described = Some(Rc::new(within(directory, || project.describe(request))??));
        } else {
            warning = project.configure(&mut || reporter.progress.inform(&announcement))?;
        }
        drop(lock);
        warning.iter().for_each(|warning| reporter.progress.complain("warning", warning));

        let failures_allowed = if options.keep_going { usize::MAX } else { 1 };
        let settings = Settings {
            failures_allowed,
            check: options.check,
            colour: reporter.coaxes_colour,
            ..Settings::default()
        };
        Ok(Self { project, described, environment, reporter, parallelism, settings })
    }

    /// Returns the exit status. `is_the_goal` if nothing follows the build.
    pub fn run(
        &mut self,
        is_the_goal: bool,
        mut targets: impl FnMut(&Project, &mut Manifest) -> Result<Vec<FileId>>,
    ) -> Result<i32> {
        let Self {
            ref project,
            ref described,
            ref environment,
            ref mut reporter,
            parallelism,
            settings,
        } = *self;
        let options = Options::default();
        let mut session = Session {
            environment,
            reporter,
            manifest: MANIFEST,
            described: described.as_deref(),
            options,
            settings,
            parallelism,
            keep_depfiles: false,
            portable_source: described.is_none().then(|| project.source_directory()),
            phases: Vec::new(),
        };
        let directory = project.build_directory();
        if !environment.is_portable {
            checkout::unmark(directory);
        }
        match within(directory, || {
            session.build(&mut |manifest| {
                targets(project, manifest).map_err(|error| format!("{error:#}"))
            })
        })? {
            Err(error) => return Ok(error.report(reporter, MANIFEST)),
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
        Ok(0)
    }

    /// Tests often have time limits, so by default they get no more jobs than there are cores.
    pub fn test_jobs(&self) -> usize {
        self.parallelism
            .jobs
            .unwrap_or_else(|| self.environment.jobs(self.parallelism).min(machine::cores()))
            .min(1024)
    }
}
