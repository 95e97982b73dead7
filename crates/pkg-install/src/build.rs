//! Building, testing and installing a package's sources, by the steps of its plan.

mod engine;
mod make;
mod options;
mod tasks;
mod variables;
mod wrappers;

use crate::configuration::PackageConfiguration;
use crate::install_tree::{InstallTree, Work};
use crate::installed::Installed;
use crate::log::Log;
use crate::sources;
use anyhow::Result;
use hone_base::{MessageSink, shell};
use hone_pkg::{Change, Phase, Plan, Step, Task};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use variables::Variables;

/// Names the file that lists a package's dependencies, for the `hone` that builds it.
pub const DEPENDENCIES_FILE: &str = "HONE_PKG_GIVEN";

/// How to have the engine build.
#[derive(Clone)]
pub struct Engine {
    /// `hone` itself. Each build is a process of its own, for the sake of its variables and its log.
    pub program: PathBuf,
    pub jobs: usize,
    /// The variables that pass this process's settings on to the child.
    pub variables: Vec<(OsString, OsString)>,
    /// The output of builds is shown, and not only logged.
    pub is_verbose: bool,
}

pub struct Build<'a> {
    pub install_tree: &'a InstallTree,
    pub engine: &'a Engine,
    pub configuration: &'a PackageConfiguration,
    pub plan: &'a Plan,
    /// The flags that specs give the package, by their kind.
    pub flags: &'a BTreeMap<String, String>,
    pub work: &'a Work,
    pub prefix: &'a Path,
    /// The packages to link with, each after its dependents.
    pub libraries: &'a [&'a Installed],
    /// The packages whose programs the build may run.
    pub tools: &'a [&'a Installed],
    pub runs_tests: bool,
    /// False when an installed package is rebuilt only to run its tests.
    pub installs: bool,
    /// `MAKEFLAGS` for the jobserver that all packages share, if there is one.
    pub makeflags: Option<&'a OsStr>,
}

impl Build<'_> {
    /// `plan_with` gives the plan again, and longer, for the answers to what its steps have asked.
    pub fn run(
        &self,
        plan_with: &dyn Fn(&[serde_json::Value]) -> Result<Plan>,
        log: &mut Log,
        console: &mut dyn MessageSink,
    ) -> Result<()> {
        let system = &*self.plan.system;
        if system == "bundle" {
            return Ok(());
        }
        self.plan.warnings.iter().for_each(|it| console.warn(it));
        let has_tests = |steps: &[Step]| steps.iter().any(|it| it.task == Task::Phase(Phase::Test));
        let (mut plan, mut answers, mut index) = (self.plan.clone(), Vec::new(), 0);
        let mut variables = Build { plan: &plan, ..*self }.variables()?;
        while let Some(step) = plan.steps.get(index).cloned() {
            let has_tested = has_tests(&plan.steps[..index]) || !plan.is_unfinished();
            if !self.installs && has_tested && !has_tests(&plan.steps[index..]) {
                break;
            }
            // Only the last step may use `DESTDIR`, since a recipe's own steps expect the real prefix.
            let staging = (index + 1 == plan.steps.len() && !self.prefix.exists())
                .then(|| self.work.staging());
            match step.task {
                Task::Phase(Phase::Test) if !self.runs_tests => {}
                Task::Phase(_) if system == "generic" => {}
                Task::Phase(phase) if uses_make(system) => {
                    make::run(self, phase, staging, &variables, log, console)?
                }
                Task::Phase(phase) => engine::run(self, phase, staging, &variables, log, console)?,
                Task::Change(change) => {
                    log.note(&change.to_string());
                    plan.environment.push(change);
                    variables = Build { plan: &plan, ..*self }.variables()?;
                }
                _ => {
                    if let Some(answer) = tasks::run(self, &step, &variables, log, console)? {
                        // The next step now has the place of the question.
                        answers.push(answer);
                        plan.steps = plan_with(&answers)?.steps;
                        continue;
                    }
                }
            }
            index += 1;
        }
        if self.runs_tests && !has_tests(&plan.steps) {
            console.warn("its recipe has no phase for tests");
        }
        Ok(())
    }

    fn variables(&self) -> Result<Variables> {
        let mut variables = if uses_make(&self.plan.system) {
            make::variables(self)
        } else {
            engine::variables(self)
        }?;
        for (name, value) in
            self.flags.get("fflags").into_iter().flat_map(|it| [("FFLAGS", it), ("FCFLAGS", it)])
        {
            variables.apply(&[Change::Append {
                name: name.into(),
                value: value.clone(),
                separator: " ".into(),
            }]);
        }
        Ok(variables)
    }

    /// The source directory that has the package's build files.
    fn source(&self) -> Result<PathBuf> {
        sources::directory_in(&self.work.source(), &self.plan.subdirectory)
    }

    /// What the configuration and then the specs say for `CFLAGS`, `CXXFLAGS` or `LDFLAGS`.
    fn users_flags(&self, variable: &str) -> String {
        let kinds = match variable {
            "CFLAGS" => ["cppflags", "cflags"],
            "CXXFLAGS" => ["cppflags", "cxxflags"],
            _ => ["ldflags", "ldlibs"],
        };
        let own = kinds.into_iter().filter_map(|it| self.flags.get(it)).map(String::as_str);
        Vec::from_iter(self.configuration.settings.variable(variable).into_iter().chain(own))
            .join(" ")
    }

    fn include_directories(&self) -> impl Iterator<Item = PathBuf> {
        self.libraries.iter().flat_map(|it| it.directories(&["include"]))
    }

    fn include_flags(&self) -> impl Iterator<Item = String> {
        self.include_directories().map(|it| format!("-isystem{}", it.display()))
    }

    fn library_directories(&self) -> impl Iterator<Item = PathBuf> {
        self.libraries.iter().flat_map(|it| it.library_directories())
    }

    fn library_flags(&self) -> impl Iterator<Item = String> {
        self.library_directories().map(|it| format!("-L{}", it.display()))
    }

    fn jobs(&self) -> usize {
        if self.plan.parallel { self.engine.jobs } else { 1 }
    }

    /// Lets Make or hone run as many jobs as the package can take.
    fn in_parallel<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        match self.makeflags.filter(|_| self.plan.parallel) {
            Some(flags) => {
                // The caller's other options and variables are not in the package's hash.
                command.env("MAKEFLAGS", hone_os::JobSlots::options_in(&flags.to_string_lossy()))
            }
            None => command.arg(format!("-j{}", self.jobs())),
        }
    }

    /// Lets the installed programs find their shared libraries without `LD_LIBRARY_PATH`.
    fn run_path_flags(&self) -> Vec<String> {
        let shared = self.library_directories().filter(|it| hone_cc::has_shared_libraries(it));
        let directories = [self.prefix.join("lib")].into_iter().chain(shared);
        let has_run_paths = self.configuration.tools.platform.os != hone_cc::Os::Windows;
        directories
            .filter(|_| has_run_paths)
            .map(|it| format!("-Wl,-rpath,{}", it.display()))
            .collect()
    }
}

/// Whether the build finds its compilers on `PATH`, and so does not run in hone's engine.
pub fn uses_make(system: &str) -> bool {
    matches!(system, "autotools" | "makefile" | "generic")
}

/// Joins words for the shell. Some builds split flags at spaces, so non-ASCII text is not quoted.
fn spell<W: AsRef<OsStr>>(words: impl IntoIterator<Item = W>) -> String {
    let spelt = |word: W| match word.as_ref().to_str().filter(|it| is_plain(it)) {
        Some(plain) => plain.to_owned(),
        None => shell::quote_text(word),
    };
    Vec::from_iter(words.into_iter().map(spelt)).join(" ")
}

fn is_plain(word: &str) -> bool {
    let ascii = word.replace(|c: char| !c.is_ascii(), "a");
    shell::quote(&ascii) == ascii.as_bytes()
}
