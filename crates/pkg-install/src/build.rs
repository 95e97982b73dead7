//! Building, testing and installing a package's sources under `DESTDIR`.

mod make;
mod variables;
mod wrappers;

use crate::installed::Installed;
use crate::log::Log;
use crate::{Console, Flavor, Site};
use anyhow::{Context, Result};
use hone_cc::shell;
use hone_pkg::Plan;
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
        let (tuned, tuned_link) = self.flavor.tuning_flags(self.site)?;
        let link = [tuned.clone(), tuned_link, self.run_path_flags()].concat();
        for (name, flags) in [("CFLAGS", &tuned), ("CXXFLAGS", &tuned), ("LDFLAGS", &link)] {
            variables.set(
                name,
                [spell(flags), configuration.variable(name).unwrap_or_default().into()]
                    .join(" ")
                    .trim(),
            );
        }
        variables.apply(&self.plan.environment);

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
        log.run("configuring", configure.args(self.options()), console)?;
        log.run("the build", hone("build").args(&self.plan.build_targets), console)?;
        if self.runs_tests {
            let lenient =
                if self.plan.system == "cmake" { &["--", "--no-tests=ignore"][..] } else { &[] };
            log.run("testing", hone("test").args(lenient), console)?;
        }
        if !self.installs {
            return Ok(());
        }
        log.run(
            "installing",
            hone("install").arg("--prefix").arg(self.prefix).env("DESTDIR", self.staging()),
            console,
        )
    }

    /// hone's own, and then the recipe's, which override them.
    fn options(&self) -> Vec<String> {
        let testing = format!("-DBUILD_TESTING={}", if self.runs_tests { "ON" } else { "OFF" });
        let own: &[&str] = match &*self.plan.system {
            "cmake" => &[
                "--generator=cmake",
                "--generator-argument=--no-warn-unused-cli",
                "-DCMAKE_INSTALL_LIBDIR=lib",
                "-DCMAKE_POSITION_INDEPENDENT_CODE=ON",
                // A build must not depend on what else this user has built, or fetch what nobody has verified.
                "-DCMAKE_FIND_USE_PACKAGE_REGISTRY=OFF",
                "-DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON",
                "-DFETCHCONTENT_FULLY_DISCONNECTED=ON",
                &testing,
            ],
            "meson" => &["--generator=meson", "-Dlibdir=lib", "-Dwrap_mode=nodownload"],
            _ => &[],
        };
        let mut options: Vec<_> = own.iter().map(|&it| it.to_owned()).collect();
        let mut arguments = self.plan.arguments.iter();
        while let Some(argument) = arguments.next() {
            let long = argument.strip_prefix("--").and_then(|it| it.split_once('='));
            let option = match (&*self.plan.system, long) {
                _ if argument == "-D" => {
                    format!("-D{}", arguments.next().map_or("", String::as_str))
                }
                _ if argument.starts_with("-D") => argument.clone(),
                ("hone", _) => argument.clone(),
                // Meson refuses an option that is given in both of its forms.
                ("meson", Some((name @ ("libdir" | "wrap-mode" | "buildtype"), value))) => {
                    format!("-D{}={value}", name.replace('-', "_"))
                }
                _ => format!("--generator-argument={argument}"),
            };
            // To CMake, a name is the same with and without a type.
            let name = |it: &str| {
                it.strip_prefix("-D").and_then(|it| it.split([':', '=']).next()).map(str::to_owned)
            };
            options.retain(|it| {
                self.plan.system != "cmake" || name(it).is_none() || name(it) != name(&option)
            });
            options.push(option);
        }
        options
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
