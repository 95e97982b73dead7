//! Building, testing and installing a package's sources, by the steps of its plan.

mod engine;
mod make;
mod options;
mod tasks;
mod variables;
mod wrappers;

use crate::installed::Installed;
use crate::log::Log;
use crate::site::Work;
use crate::{Console, Flavor, Site, sources};
use anyhow::Result;
use hone_cc::shell;
use hone_pkg::{Phase, Plan, Task};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Names the file that lists a package's dependencies, for the `hone` that builds it.
pub const GIVEN: &str = "HONE_PKG_GIVEN";

/// How to have the engine build.
#[derive(Clone)]
pub struct Engine {
    /// `hone` itself. Each build is a process of its own, for the sake of its variables and its log.
    pub program: PathBuf,
    pub jobs: usize,
    /// Those that give it the settings of this one.
    pub variables: Vec<(OsString, OsString)>,
}

pub struct Build<'a> {
    pub site: &'a Site,
    pub engine: &'a Engine,
    pub flavor: &'a Flavor,
    pub plan: &'a Plan,
    pub work: &'a Work,
    pub prefix: &'a Path,
    /// All that it links with, each after its users.
    pub libraries: &'a [&'a Installed],
    /// Those whose programs it may run.
    pub tools: &'a [&'a Installed],
    pub runs_tests: bool,
    /// Not if it is built again only for its tests.
    pub installs: bool,
}

impl Build<'_> {
    pub fn run(&self, log: &mut Log, console: &mut dyn Console) -> Result<()> {
        let (system, mut steps) = (&*self.plan.system, &self.plan.steps[..]);
        if system == "bundle" {
            return Ok(());
        }
        let test = steps.iter().rposition(|it| it.task == Task::Phase(Phase::Test));
        if self.runs_tests && test.is_none() {
            console.warn("its recipe has no phase for tests");
        }
        if !self.installs {
            steps = &steps[..test.map_or(0, |it| it + 1)];
        }
        let variables =
            &if is_by_make(system) { make::variables(self) } else { engine::variables(self) }?;
        for (index, step) in steps.iter().enumerate() {
            // Steps of the recipe's own know only the prefix itself.
            let staging =
                (index + 1 == steps.len() && !self.prefix.exists()).then(|| self.work.staging());
            match step.task {
                Task::Phase(Phase::Test) if !self.runs_tests => {}
                Task::Phase(_) if system == "generic" => {}
                Task::Phase(phase) if is_by_make(system) => {
                    make::run(self, phase, staging, variables, log, console)?
                }
                Task::Phase(phase) => engine::run(self, phase, staging, variables, log, console)?,
                _ => tasks::run(self, step, variables, log, console)?,
            }
        }
        Ok(())
    }

    /// That of the build files.
    fn source(&self) -> Result<PathBuf> {
        sources::directory_in(&self.work.source(), &self.plan.subdirectory)
    }

    fn include_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.libraries.iter().flat_map(|it| it.folders(&["include"]))
    }

    fn include_flags(&self) -> impl Iterator<Item = String> {
        self.include_folders().map(|it| format!("-isystem{}", it.display()))
    }

    fn library_flags(&self) -> impl Iterator<Item = String> {
        let folders = self.libraries.iter().flat_map(|it| it.library_folders());
        folders.map(|it| format!("-L{}", it.display()))
    }

    fn jobs(&self) -> usize {
        if self.plan.parallel { self.engine.jobs } else { 1 }
    }

    /// So that its programs and libraries find each other, and those that they need, with no variable.
    fn run_path_flags(&self) -> Vec<String> {
        let shared = self
            .libraries
            .iter()
            .flat_map(|it| it.library_folders())
            .filter(|it| hone_cc::has_shared_libraries(it));
        let folders = [self.prefix.join("lib")].into_iter().chain(shared);
        let has_run_paths = self.flavor.tools.platform.os != hone_cc::Os::Windows;
        folders.filter(|_| has_run_paths).map(|it| format!("-Wl,-rpath,{}", it.display())).collect()
    }
}

/// Whether its commands find the compilers on `PATH`, and are not run by the engine.
pub fn is_by_make(system: &str) -> bool {
    matches!(system, "autotools" | "makefile" | "generic")
}

/// As a line for the shell. Some builds split their flags at spaces, so accents get no quotes.
fn spell<W: AsRef<OsStr>>(words: impl IntoIterator<Item = W>) -> String {
    let spelt = |word: W| match word.as_ref().to_str().filter(|it| is_plain(it)) {
        Some(plain) => plain.to_owned(),
        None => String::from_utf8_lossy(&shell::quote(word)).into_owned(),
    };
    Vec::from_iter(words.into_iter().map(spelt)).join(" ")
}

fn is_plain(word: &str) -> bool {
    let ascii = word.replace(|c: char| !c.is_ascii(), "a");
    shell::quote(&ascii) == ascii.as_bytes()
}
