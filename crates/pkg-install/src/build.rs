//! Building, testing and installing a package's sources under `DESTDIR`.

mod make;
mod options;
mod variables;
mod wrappers;

use crate::installed::Installed;
use crate::log::Log;
use crate::{Console, Flavor, Site};
use anyhow::{Context, Result};
use hone_cc::shell;
use hone_pkg::{Change, Plan};
use options::Flags;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use variables::Variables;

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
    /// Holds the sources, and whatever else the build needs.
    pub work: &'a Path,
    /// That of the build files.
    pub source: &'a Path,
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
    /// What has gone to `DESTDIR`.
    pub fn staging(&self) -> PathBuf {
        self.work.join("staging")
    }

    pub fn run(&self, log: &mut Log, console: &mut dyn Console) -> Result<()> {
        match &*self.plan.system {
            "autotools" | "makefile" => make::run(self, log, console),
            "bundle" => Ok(()),
            _ => self.with_engine(log, console),
        }
    }

    fn with_engine(&self, log: &mut Log, console: &mut dyn Console) -> Result<()> {
        let (configuration, mut variables) =
            (&self.flavor.configuration, Variables::for_build(self)?);
        let (given, directory) = (self.work.join("dependencies.json"), self.work.join("build"));
        std::fs::write(&given, serde_json::to_vec_pretty(&(self.libraries, self.tools))?)
            .with_context(|| format!("cannot write {}", given.display()))?;
        variables.set(GIVEN, given);
        for name in ["CC", "CXX"] {
            configuration.variable(name).iter().for_each(|it| variables.set(name, it));
        }
        variables.apply(&self.plan.environment);
        let flags = self.flags()?;
        variables.apply(&flags.clone().map(|(name, value)| Change::Prepend {
            name: name.into(),
            value,
            separator: " ".into(),
        }));

        let hone = |name: &str| {
            let mut command = variables.command(&self.engine.program, self.source);
            command.arg(name).arg("-B").arg(&directory).arg(format!("-j{}", self.jobs()));
            command
        };
        let mut configure = hone("configure");
        configure
            .arg("-C")
            .arg(self.source)
            .arg("--prefix")
            .arg(self.prefix)
            .args(["--mode", self.flavor.mode().name()]);
        configure.args(["--lto", if configuration.is_thin() { "thin" } else { "off" }]);
        configure.args(configuration.sanitizers().iter().map(|it| format!("--sanitize={it}")));
        configure.args(configuration.target.iter().map(|it| format!("--target={it}")));
        configure.args(options::of(self.plan, &flags, self.runs_tests));
        log.run("configuring", &configure, console)?;
        log.run_alone("the build", hone("build").args(&self.plan.build_targets), console)?;
        if self.runs_tests {
            let lenient =
                if self.plan.system == "cmake" { &["--", "--no-tests=ignore"][..] } else { &[] };
            log.run_alone("testing", hone("test").args(lenient), console)?;
        }
        if !self.installs {
            return Ok(());
        }
        let (mut whole, mut parts) = (hone("install"), hone("build"));
        let install = match &self.plan.install_targets[..] {
            [] => return Ok(()),
            [only] if only == "install" => whole.arg("--prefix").arg(self.prefix),
            targets => parts.args(targets),
        };
        log.run("installing", install.env("DESTDIR", self.staging()), console)
    }

    /// What every compile and link needs, with the user's own flags last.
    fn flags(&self) -> Result<Flags> {
        let (mut compile, backend) = self.flavor.tuning_flags(self.site)?;
        let mut link = [compile.clone(), backend, self.run_path_flags()].concat();
        // A bare `#include <zlib.h>` or `-lz` would otherwise find the system's.
        if self.plan.system != "hone" {
            compile.extend(self.include_flags());
            link.extend(self.library_flags());
        }
        Ok([("CFLAGS", &compile), ("CXXFLAGS", &compile), ("LDFLAGS", &link)].map(|(name, own)| {
            let users = self.flavor.configuration.variable(name).unwrap_or_default();
            (name, format!("{} {users}", spell(own)).trim().to_owned())
        }))
    }

    fn include_flags(&self) -> impl Iterator<Item = String> {
        let folders = self.libraries.iter().flat_map(|it| it.folders(&["include"]));
        folders.map(|it| format!("-isystem{}", it.display()))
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

/// As a line for the shell.
fn spell<W: AsRef<OsStr>>(words: impl IntoIterator<Item = W>) -> String {
    let quoted: Vec<_> = words.into_iter().map(shell::quote).collect();
    String::from_utf8_lossy(&quoted.join(&b' ')).into_owned()
}
