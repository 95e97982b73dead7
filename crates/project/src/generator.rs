//! What hone needs of a program that writes Ninja manifests.

use crate::cmake::presets::ChosenPresets;
use crate::compilers::Compilers;
use crate::{Configuration, variables};
use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use hone_base::Environment;
use hone_cc::find_program;
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub trait Generator {
    /// Its program, which is also the name of its package.
    fn program(&self) -> &'static str;

    fn is_cmake(&self) -> bool {
        self.program() == "cmake"
    }

    /// The file that marks one of its source directories.
    fn source_file(&self) -> &'static str;

    /// The variables that choose tools, flags or a build type, and that it reads only at its first run.
    fn variables(&self) -> &'static [&'static str];

    /// The source directory of a build directory that it has configured.
    fn source_of(&self, build: &Path) -> Option<PathBuf>;

    /// Whether it can go from one configuration to the other without starting afresh.
    fn can_update(&self, from: &Configuration, to: &Configuration) -> bool;

    fn configure(&self, setup: &Setup<'_>) -> Result<()>;

    /// Sets options in a directory that somebody else configured, and changes nothing more.
    fn set_options(&self, place: &Place<'_>, configuration: &Configuration) -> Result<()>;

    /// The project's own targets.
    fn targets(&self, place: &Place<'_>) -> Result<Vec<Target>>;

    /// The Ninja targets to build before tests run. One that does not exist is skipped.
    fn test_prerequisites(&self, place: &Place<'_>, names: &[String]) -> Result<Vec<PathBuf>>;

    /// Whether some tests are known only once their programs are built.
    fn discovers_tests(&self, _build: &Path) -> bool {
        false
    }

    /// `arguments` are for the test runner.
    fn tests(&self, place: &Place<'_>, arguments: &[OsString]) -> Result<Vec<Test>>;

    /// Whether a [`TestRun::wrapper`] would change nothing that these arguments and tests ask for.
    fn can_wrap_tests(&self, _place: &Place<'_>, _tests: &[Test], _arguments: &[OsString]) -> bool {
        false
    }

    /// The variables that the runner adds for each test, if it may be given only some of the tests.
    fn variables_of_tests(
        &self,
        _place: &Place<'_>,
        _arguments: &[OsString],
    ) -> Option<Vec<(String, String)>> {
        None
    }

    fn test(&self, place: &Place<'_>, run: &TestRun<'_>) -> Result<Command>;

    fn test_results(&self, place: &Place<'_>, run: &TestRun<'_>) -> Result<Vec<TestResult>>;

    fn install(&self, place: &Place<'_>, prefix: &Path) -> Result<Command>;
}

pub struct Place<'a> {
    pub source: &'a Path,
    pub build: &'a Path,
    /// `hone-ninja`.
    pub ninja: &'a Path,
    pub presets: Option<&'a ChosenPresets>,
    /// CMake's name for the configuration to build and test, where one has to be given.
    pub variant: Option<String>,
    pub environment: &'a Environment,
}

pub struct Setup<'a> {
    pub place: Place<'a>,
    pub configuration: &'a Configuration,
    pub compilers: &'a Compilers<'a>,
    /// Forget all that an earlier run found out or was told.
    pub fresh: bool,
    pub is_portable: bool,
    pub runner: ConfigureRunner<'a>,
}

/// How the program has a configure step run and cached.
pub type ConfigureRunner<'a> = &'a dyn Fn(ConfigureStep<'_>) -> Result<Configured>;

pub struct ConfigureStep<'a> {
    /// What `hone why` and events call it.
    pub name: &'static str,
    pub command: &'a mut Command,
    /// Where it may leave files. It has no link in it.
    pub directory: &'a Path,
    /// The directory that keeps the history for `hone why`.
    pub history: &'a Path,
    /// Its checks are cached if they call a compiler by one of these names, which lead to hone meanwhile.
    pub compilers: &'a [String],
}

pub enum Configured {
    /// With this status.
    Ended(i32),
    /// Its files have the path of hone's link to a compiler, which is not the project's own build.
    NamesLinks,
}

pub struct Target {
    pub name: String,
    /// The generator's word for it, such as `static library`.
    pub kind: String,
    /// Relative to the build directory.
    pub files: Vec<PathBuf>,
    pub is_program: bool,
}

pub struct Test {
    pub name: String,
    /// Its labels or suites, and the targets that it runs.
    pub groups: Vec<String>,
    pub command: Vec<PathBuf>,
    pub has_own_timeout: bool,
    pub limit: Option<Duration>,
    pub directory: Option<PathBuf>,
    /// What its definition sets.
    pub variables: Vec<(String, String)>,
    /// All that the runner knows of it, besides its command.
    pub definition: String,
    /// The runner may run it for another test's sake.
    pub is_fixture: bool,
    /// The runner does nothing for it but run and judge it, so it can be left out if its pass is reused.
    pub stands_alone: bool,
    /// A preset or an argument of the runner leaves it out.
    pub is_filtered_out: bool,
}

impl Test {
    /// Such variables would act on a wrapper too.
    pub fn changes_loader(&self) -> bool {
        ["LD_PRELOAD", "LD_AUDIT", "LD_DEBUG"].iter().any(|it| self.definition.contains(it))
    }
}

/// What is `None` is left to the runner.
#[derive(Clone, Copy)]
pub struct TestRun<'a> {
    pub tests: &'a [Test],
    /// Indexes of `tests`.
    pub chosen: Option<&'a [usize]>,
    pub jobs: Option<usize>,
    /// In seconds, in place of each test's own. Zero for no limit.
    pub timeout: Option<u64>,
    pub wants_results: bool,
    /// The results are to have all that each test printed.
    pub wants_output: bool,
    /// Goes before each test's command, followed by the test's index, or by `find` if that is not known.
    pub wrapper: Option<&'a [OsString]>,
    pub arguments: &'a [OsString],
}

pub struct TestResult {
    pub name: String,
    pub verdict: TestVerdict,
    pub seconds: f64,
    pub output: String,
    pub log: PathBuf,
}

pub enum TestVerdict {
    Passed,
    Skipped,
    Failed(String),
    TimedOut,
}

impl Place<'_> {
    /// `program` from the package `package`, set to use hone as its Ninja.
    pub fn command(&self, program: &str, package: &str) -> Result<Command> {
        let Some(path) = find_program(program, self.environment) else {
            bail!(
                "{program} is not on PATH\nhint: on Debian or Ubuntu, `apt-get install {package}`; or `pip install {package}`"
            );
        };
        let mut command = Command::new(path);
        variables::restore(&mut command, self.environment).env("NINJA", self.ninja);
        if self.environment.non_empty("NO_COLOR").is_some() {
            // Meson does not know that variable, nor does CMake before 4.1.
            command.env("CLICOLOR", "0").envs((program == "meson").then_some(("TERM", "dumb")));
        }
        Ok(command)
    }
}

impl Setup<'_> {
    /// Runs a configure step as an action. `compilers` are the names by which its checks call compilers.
    /// Returns false if it has to be run afresh with none of them.
    pub fn run(
        &self,
        command: &mut Command,
        directory: &Path,
        compilers: &[String],
    ) -> Result<bool> {
        self.run_as("configure", command, directory, compilers)
    }

    /// As [`Self::run`], for a step with another name.
    pub fn run_as(
        &self,
        step: &'static str,
        command: &mut Command,
        directory: &Path,
        compilers: &[String],
    ) -> Result<bool> {
        let name = name_of(command);
        let step =
            ConfigureStep { name: step, command, directory, history: self.place.build, compilers };
        match (self.runner)(step)? {
            Configured::Ended(0) => Ok(true),
            Configured::NamesLinks => Ok(false),
            Configured::Ended(status) => {
                bail!("{name} could not configure the project (exit status: {status})")
            }
        }
    }

    /// The names that a generator may look for on `PATH`, if it calls compilers itself.
    pub fn compiler_names(&self) -> Vec<String> {
        let given =
            self.configuration.compilers().into_iter().flatten().flat_map(str::split_whitespace);
        let given = given
            .filter(|it| !it.starts_with('-') && !hone_cc::LAUNCHERS.contains(it))
            .filter(|it| !["env", "hone", "compile"].contains(it));
        ["cc", "c++", "gcc", "g++", "clang", "clang++"]
            .into_iter()
            .chain(given)
            .map(Into::into)
            .collect()
    }
}

/// Runs a generator in a directory that is not hone's. What it prints is progress.
pub fn run(command: &mut Command) -> Result<()> {
    let name = name_of(command);
    command.env_remove("HONE_EVENTS").stdout(std::io::stderr());
    let status = command.status().with_context(|| format!("cannot run {name}"))?;
    if !status.success() {
        bail!("{name} could not configure the project ({status})");
    }
    Ok(())
}

fn name_of(command: &Command) -> String {
    Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string()
}

pub fn defines(configuration: &Configuration) -> impl Iterator<Item = String> {
    configuration.defines.iter().map(|(name, value)| format!("-D{name}={value}"))
}

pub fn joined(option: &str, path: &Path) -> OsString {
    [option.into(), path.as_os_str().to_owned()].into_iter().collect()
}

pub fn read_json<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(file)?)?);
    read().with_context(|| format!("cannot read {}", file.display()))
}

/// Gives an object native code beside its bitcode.
pub const FAT_OBJECTS: &str = "-ffat-lto-objects";

/// Whether a Fortran compiler links something. It cannot read the bitcode of C objects.
pub fn links_with_fortran(build: &Path) -> bool {
    let manifest = statements(build);
    let kinds = ["EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY"];
    let mut rules =
        kinds.iter().map(|it| format!(": Fortran_{it}_LINKER")).chain([": fortran_LINKER".into()]);
    rules.any(|rule| manifest.contains_str(rule))
}

/// The configuration that `build.ninja` of a multi-config generator builds.
pub fn default_variant(build: &Path) -> Option<String> {
    build.join("CMakeFiles/common.ninja").exists().then_some(())?;
    let manifest = std::fs::read_to_string(build.join("build.ninja")).ok()?;
    let included = manifest.lines().find_map(|it| it.strip_prefix("include CMakeFiles/impl-"))?;
    included.strip_suffix(".ninja").map(Into::into)
}

/// The text that has the build statements of the default configuration.
pub fn statements(build: &Path) -> Vec<u8> {
    let default = default_variant(build).map(|it| format!("CMakeFiles/impl-{it}.ninja"));
    std::fs::read(build.join(default.as_deref().unwrap_or("build.ninja"))).unwrap_or_default()
}

/// How many of the manifest's C and C++ compiles have `-flto=thin`, and how many have not.
pub fn count_thin_compiles(build: &Path) -> (usize, usize) {
    let manifest = statements(build);
    let rules = [": C_COMPILER__", ": CXX_COMPILER__", ": c_COMPILER ", ": cpp_COMPILER "];
    let compiles = manifest
        .split_str("\nbuild ")
        .filter(|statement| rules.iter().any(|rule| statement.contains_str(rule)));
    let (with, without): (Vec<_>, Vec<_>) =
        compiles.partition(|statement| statement.contains_str("-flto=thin"));
    (with.len(), without.len())
}
