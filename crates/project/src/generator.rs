//! What hone needs of a program that writes Ninja manifests.

use crate::Configuration;
use crate::compilers::Compilers;
use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use hone_cc::find_program;
use hone_graph::did_you_mean;
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

pub trait Generator {
    /// Its program, which is also the name of its package.
    fn program(&self) -> &'static str;

    /// The file that marks one of its source directories.
    fn source_file(&self) -> &'static str;

    /// The source directory of a build directory that it has configured.
    fn source_of(&self, build: &Path) -> Option<PathBuf>;

    /// Whether it can go from one configuration to the other without starting afresh.
    fn can_update(&self, from: &Configuration, to: &Configuration) -> bool;

    fn configure(&self, setup: &Setup<'_>) -> Result<()>;

    /// Sets options in a directory that somebody else configured, and changes nothing more.
    fn set_options(&self, place: &Place<'_>, configuration: &Configuration) -> Result<()>;

    /// The project's own targets.
    fn targets(&self, build: &Path) -> Result<Vec<Target>>;

    /// Those of these Ninja targets that exist are built before tests run.
    fn test_prerequisites(&self, build: &Path, names: &[String]) -> Result<Vec<PathBuf>>;

    fn test(&self, place: &Place<'_>, names: &[String], jobs: usize) -> Result<Command>;

    fn install(&self, place: &Place<'_>, prefix: &Path) -> Result<Command>;
}

pub struct Place<'a> {
    pub source: &'a Path,
    pub build: &'a Path,
    /// `hone-ninja`.
    pub ninja: &'a Path,
}

pub struct Setup<'a> {
    pub place: Place<'a>,
    pub configuration: &'a Configuration,
    pub compilers: &'a Compilers<'a>,
    /// Forget all that an earlier run found out or was told.
    pub fresh: bool,
}

pub struct Target {
    pub name: String,
    /// Relative to the build directory.
    pub files: Vec<PathBuf>,
    pub is_program: bool,
}

impl Place<'_> {
    /// `program` from the package `package`, set to use hone as its Ninja.
    pub fn command(&self, program: &str, package: &str) -> Result<Command> {
        let Some(path) = find_program(program) else {
            bail!(
                "{program} is not on PATH\nhint: on Debian or Ubuntu, `apt-get install {package}`; or `pip install {package}`"
            );
        };
        let mut command = Command::new(path);
        command.env("NINJA", self.ninja);
        if std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty()) {
            // Meson does not know that variable, nor does CMake before 4.1.
            command.env("CLICOLOR", "0").envs((program == "meson").then_some(("TERM", "dumb")));
        }
        Ok(command)
    }
}

/// What the generator prints is progress, and its trial builds are no events of ours.
pub fn run(command: &mut Command) -> Result<()> {
    let name =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let status = command
        .env_remove("HONE_EVENTS")
        .stdout(std::io::stderr())
        .status()
        .with_context(|| format!("cannot run {name}"))?;
    if !status.success() {
        bail!("{name} could not configure the project ({status})");
    }
    Ok(())
}

/// The indexes of the tests, each a name and a command, that have one of `names` or run the
/// target of that name.
pub fn choose_tests(
    tests: &[(&str, &[PathBuf])],
    names: &[String],
    build: &Path,
    targets: &[Target],
) -> Result<BTreeSet<usize>> {
    let mut chosen = BTreeSet::new();
    for name in names {
        let programs: Vec<_> = targets
            .iter()
            .filter(|target| target.name == *name)
            .flat_map(|target| &target.files)
            .map(|file| build.join(file))
            .collect();
        let is_named = tests.iter().any(|(test, _)| test == name);
        let matches = |(test, command): (&str, &[PathBuf])| {
            if is_named { test == name } else { command.iter().any(|word| programs.contains(word)) }
        };
        let indexes: Vec<_> = (0..tests.len()).filter(|&index| matches(tests[index])).collect();
        if indexes.is_empty() {
            bail!(
                "there is no test '{name}'{}",
                did_you_mean(name.as_bytes(), tests.iter().map(|(test, _)| test.as_bytes()))
            );
        }
        chosen.extend(indexes);
    }
    Ok(chosen)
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

/// How many of the manifest's C and C++ compiles have `-flto=thin`, and how many have not.
pub fn count_thin_compiles(build: &Path) -> (usize, usize) {
    let manifest = std::fs::read(build.join("build.ninja")).unwrap_or_default();
    let rules = [": C_COMPILER__", ": CXX_COMPILER__", ": c_COMPILER ", ": cpp_COMPILER "];
    let compiles = manifest
        .split_str("\nbuild ")
        .filter(|statement| rules.iter().any(|rule| statement.contains_str(rule)));
    let (with, without): (Vec<_>, Vec<_>) =
        compiles.partition(|statement| statement.contains_str("-flto=thin"));
    (with.len(), without.len())
}
