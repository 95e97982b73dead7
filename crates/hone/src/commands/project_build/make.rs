//! Building in a directory that Make schedules.

use super::ProjectBuild;
use crate::commands::directories::within;
use crate::testing::Recorder;
use anyhow::Result;
use hone_base::OrCannot;
use hone_optimize::{Layout, Tuning};
use hone_project::make::CommandLog;
use hone_session::{Make, Observer, Reporter, Wiring};
use std::path::{Path, PathBuf};

impl ProjectBuild {
    /// Returns the exit status. `is_the_goal` if nothing follows the build.
    pub fn run_make(&mut self, targets: &[String], is_the_goal: bool) -> Result<i32> {
        let Some(profile) = self.profile.clone() else {
            return self.run_make_as_marked(targets, is_the_goal);
        };
        let directory = self.project.build_directory().to_owned();
        // What BOLT is to rewrite is known only once Make has linked the program.
        if self.layout_of(profile.target()).is_err() {
            profile.tuning_of_compiles()?.mark(&directory, profile.program())?;
            let status = self.run_make_as_marked(targets, false)?;
            if status != 0 || self.layout_of(profile.target()).is_err() {
                return Ok(status);
            }
        }
        let (layout, mut warnings) = (self.layout_of(profile.target())?.0, Vec::new());
        let configuration = self.project.configuration();
        let tuning =
            profile.tuning(&layout, &configuration, &mut warnings, self.project.environment())?;
        tuning.mark(&directory, &layout.program)?;
        warnings.iter().for_each(|it| self.reporter.progress.print_diagnostic("warning", it));
        self.run_make_as_marked(targets, is_the_goal)
    }

    /// Builds a variant of `target` for `hone optimize`: the default target, and then `others`. Returns the exit status.
    pub fn run_make_tuned(
        &mut self,
        target: &str,
        others: &[String],
        tuning: &Tuning,
    ) -> Result<i32> {
        tuning.mark(self.project.build_directory(), Path::new(target))?;
        let status = self.run_make_as_marked(&[], false)?;
        let missing = self.layout_of(target).is_err().then(|| target.to_owned());
        match Vec::from_iter(missing.into_iter().chain(others.iter().cloned())) {
            more if status == 0 && !more.is_empty() => self.run_make_as_marked(&more, false),
            _ => Ok(status),
        }
    }

    /// What a program that Make has linked is made of, and the outputs of the links that it needs.
    pub fn layout_of(&self, target: &str) -> Result<(Layout, Vec<PathBuf>)> {
        let plan = self.project.make_plan()?;
        let log = CommandLog::load(&plan);
        let (program, graph) = (log.program(target)?, log.graph());
        let file = graph.find(hone_base::path::to_bytes(&program));
        Ok((Layout::of(&graph, &program), Layout::links(&graph, file.as_slice())))
    }

    fn run_make_as_marked(&mut self, targets: &[String], is_the_goal: bool) -> Result<i32> {
        let directory = self.project.build_directory().to_owned();
        let _lock = self.reporter.lock(&directory).or_cannot("lock", &directory)?;
        if self.with_locked_make(|make, reporter| make.clean_if_stale(reporter))? {
            super::configure(&self.project, &self.settings, &mut self.reporter)?;
        }
        let (keeps_going, is_verbose) = (self.engine_options.failures_allowed > 1, self.is_verbose);
        self.with_locked_make(|make, reporter| {
            let mut command = make.command()?;
            // In other Makefiles, `V` may be a version.
            command.args((is_verbose && make.plan.is_automake()).then_some("V=1"));
            command.args(keeps_going.then_some("-k")).arg("--").args(targets);
            let (status, counts) = make.run(&mut command, false, reporter)?;
            if status == 0 && is_the_goal && counts.all > 0 {
                reporter.progress.inform(&format!("built in {}", make.plan.work.display()));
            }
            Ok(status)
        })
    }

    pub fn with_make<T>(
        &mut self,
        work: impl FnOnce(&Make<'_>, &mut Reporter) -> Result<T>,
    ) -> Result<T> {
        let directory = self.project.build_directory();
        let _lock = self.reporter.lock(directory).or_cannot("lock", directory)?;
        self.with_locked_make(work)
    }

    fn with_locked_make<T>(
        &mut self,
        work: impl FnOnce(&Make<'_>, &mut Reporter) -> Result<T>,
    ) -> Result<T> {
        let (plan, settings) = (&self.project.make_plan()?, &*self.settings);
        let make = Make {
            plan,
            settings,
            parallelism: self.parallelism,
            checks: self.engine_options.check,
        };
        work(&make, &mut self.reporter)
    }

    /// As [`Self::observing`].
    pub fn testing_with_make<T>(
        &mut self,
        work: impl FnOnce(&Make<'_>, &mut Recorder<'_>) -> Result<T>,
    ) -> Result<T> {
        let settings = self.settings.clone();
        self.with_make(|make, reporter| {
            within(&make.plan.build, || {
                let observer = Observer { wiring: Wiring::new(&settings, make.parallelism) };
                work(make, &mut Recorder::new(observer, &settings, reporter))
            })?
        })
    }
}
