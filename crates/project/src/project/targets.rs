//! The targets, tests and installer of a project that has a manifest.

use super::Project;
use crate::cmake;
use crate::cmake::presets::{PresetKind, strings};
use crate::generator::{Target, Test, TestResult, TestRun, default_variant};
use crate::record::Record;
use crate::selection::{Nameable, Selection};
use crate::variables::{self, Variables};
use anyhow::{Context, Result, bail, ensure};
use hone_base::{did_you_mean, path};
use hone_graph::FileId;
use hone_ninja::{Manifest, targets};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What CMake's build preset and its variables ask of a build.
#[derive(Default)]
pub struct BuildPreset {
    pub variables: Variables,
    pub targets: Vec<String>,
    pub jobs: Option<usize>,
    pub is_verbose: bool,
    pub cleans_first: bool,
    /// Ninja's arguments.
    pub native_options: Vec<String>,
}

impl Project {
    pub fn build_preset(&self) -> BuildPreset {
        let is_cmake = self.generator.is_some_and(|it| it.is_cmake());
        let preset = self.presets.as_ref().map_or(&serde_json::Value::Null, |it| &it.build);
        let variables =
            self.presets.as_ref().map(|it| it.variables(PresetKind::Build)).unwrap_or_default();
        let level = "CMAKE_BUILD_PARALLEL_LEVEL";
        let level = variables
            .get(level)
            .cloned()
            .or_else(|| variables::outer(level, &self.environment)?.into_string().ok());
        let level = level.filter(|_| is_cmake).and_then(|it| it.parse().ok());
        BuildPreset {
            variables,
            targets: strings(&preset["targets"]).map(Into::into).collect(),
            jobs: preset["jobs"].as_u64().map(|it| it as usize).or(level).filter(|&it| it > 0),
            is_verbose: preset["verbose"] == true,
            cleans_first: preset["cleanFirst"] == true,
            native_options: strings(&preset["nativeToolOptions"]).map(Into::into).collect(),
        }
    }

    /// The name of the manifest to build. Call it once the directory is configured.
    pub fn manifest(&self) -> Result<String> {
        match self.variant().filter(|_| cmake::is_multi_config(&self.build)) {
            Some(variant) if !self.build.join(format!("build-{variant}.ninja")).exists() => {
                bail!("the project's CMAKE_CONFIGURATION_TYPES has no {variant}")
            }
            Some(variant) => Ok(format!("build-{variant}.ninja")),
            None => Ok("build.ninja".into()),
        }
    }

    /// CMake's name for the configuration to build and test, where one has to be given.
    pub(super) fn variant(&self) -> Option<String> {
        let named = self.presets.as_ref().and_then(|it| it.configuration(self.preset_kind));
        if !cmake::is_multi_config(&self.build) {
            return named.map(Into::into);
        }
        let (asked, mode) = (self.request.mode, self.configuration().mode);
        let variant =
            asked.map(hone_cc::Mode::cmake_name).or(named).or(mode.map(hone_cc::Mode::cmake_name));
        variant.map(Into::into).or_else(|| default_variant(&self.build))
    }

    /// The files of the graph for targets named as the generator or as Ninja names them.
    pub fn resolve(&self, manifest: &mut Manifest, names: &[String]) -> Result<Vec<FileId>> {
        if names.is_empty() {
            return targets::resolve(manifest, &[]).map_err(anyhow::Error::msg);
        }
        let mut files = Vec::new();
        for name in names {
            match targets::resolve_one(manifest, name.as_bytes()) {
                // In Meson's manifest, a target's name can be that of a source directory.
                Ok(file) if manifest.graph.producer(file).is_some() => files.push(file),
                outcome => {
                    let known = self.targets()?;
                    let named = known.iter().filter(|target| target.name == *name);
                    let own = named.flat_map(|target| &target.files);
                    let own = own.filter_map(|file| manifest.graph.find(path::to_bytes(file)));
                    match (own.collect::<Vec<_>>(), outcome) {
                        (own, Err(message)) if own.is_empty() => {
                            match suggestion(name, known.iter()) {
                                near if near.is_empty() => bail!(message),
                                near => bail!("unknown target '{name}'{near}"),
                            }
                        }
                        (own, outcome) => files.extend(own.into_iter().chain(outcome)),
                    }
                }
            }
        }
        Ok(files)
    }

    /// The file of the program with this name or path, relative to the build directory.
    pub fn program(&self, manifest: &Manifest, name: &str) -> Result<PathBuf> {
        let known = self.targets()?;
        let is_it = |target: &&Target| {
            target.name == name || target.files.iter().any(|file| file == Path::new(name))
        };
        let programs = known.iter().filter(is_it).filter(|target| target.is_program);
        let mut files: Vec<_> = programs.filter_map(|target| target.files.first()).collect();
        if files.is_empty() {
            // A library often has the target's name that its program has as a file's.
            let all = known.iter().filter(|it| it.is_program).filter_map(|it| it.files.first());
            files.extend(all.filter(|file| file.file_name().is_some_and(|it| it == name)));
        }
        let file = manifest.graph.find(&path::canonical(name.as_bytes()));
        let is_made = file.is_some_and(|file| manifest.graph.producer(file).is_some());
        match files[..] {
            [only] => Ok(only.clone()),
            [] if known.iter().any(|target| is_it(&target)) => {
                bail!("the target '{name}' is not a program")
            }
            [] if is_made => Ok(name.into()),
            [] => bail!(
                "there is no program '{name}'{}",
                suggestion(name, known.iter().filter(|target| target.is_program))
            ),
            _ => bail!("several programs are called '{name}'; name one by its path: {files:?}"),
        }
    }

    /// What to build before the tests run. Without a generator, the manifest's `test` runs them.
    pub fn test_prerequisites(
        &self,
        manifest: &mut Manifest,
        names: &[String],
    ) -> Result<Vec<FileId>> {
        match self.generator {
            None if names.is_empty() => self.resolve(manifest, &["test".to_owned()]),
            None => self.resolve(manifest, names),
            Some(generator) => {
                let files = generator.test_prerequisites(&self.place(), names)?;
                let paths = files.iter().map(path::to_bytes);
                Ok(paths.filter_map(|file| manifest.graph.find(file)).collect())
            }
        }
    }

    /// Whether CTest or Meson runs its tests.
    pub fn has_test_runner(&self) -> bool {
        self.generator.is_some()
    }

    /// Whether some tests are known only once their programs are built.
    pub fn discovers_tests(&self) -> bool {
        self.generator.is_some_and(|it| it.discovers_tests(&self.build))
    }

    /// All tests, and the indexes of those that `selection` and the runner's `arguments` choose.
    pub fn tests(
        &self,
        selection: Selection<'_>,
        arguments: &[OsString],
    ) -> Result<(Vec<Test>, Vec<usize>)> {
        let Some(generator) = self.generator else { return Ok(Default::default()) };
        let mut tests = generator.tests(&self.place(), arguments)?;
        let real = |file: &PathBuf| self.build.join(file).canonicalize().ok();
        let targets = if selection.is_empty() { Vec::new() } else { self.targets()? };
        let files = targets.iter().flat_map(|target| {
            target.files.iter().filter_map(|it| Some((real(it)?, &target.name)))
        });
        let makers: foldhash::HashMap<_, _> = files.collect();
        for test in tests.iter_mut().filter(|_| !makers.is_empty()) {
            let run = test.command.iter().filter_map(|it| makers.get(&real(it)?));
            test.groups.extend(run.map(|&it| it.clone()));
        }
        let nameable = tests.iter().map(|it| Nameable {
            name: &it.name,
            groups: &it.groups,
            is_default: true,
        });
        let mut chosen = selection.choose(&nameable.collect::<Vec<_>>())?;
        chosen.retain(|&it| !tests[it].is_filtered_out);
        ensure!(
            !chosen.is_empty() || tests.is_empty(),
            "no test is left after the filters of the preset, the setup or the arguments after `--`"
        );
        Ok((tests, chosen))
    }

    /// Whether the runner can be given a [`TestRun::wrapper`].
    pub fn can_wrap_tests(&self, tests: &[Test], arguments: &[OsString]) -> bool {
        self.generator.is_some_and(|it| it.can_wrap_tests(&self.place(), tests, arguments))
    }

    /// The variables that the runner adds for each test, if it may be given only some of the tests.
    pub fn variables_of_tests(&self, arguments: &[OsString]) -> Option<Vec<(String, String)>> {
        self.generator?.variables_of_tests(&self.place(), arguments)
    }

    pub fn test_command(&self, run: &TestRun<'_>) -> Result<Command> {
        self.generator.context("a build.ninja has no test runner")?.test(&self.place(), run)
    }

    /// After a command that [`TestRun::wants_results`].
    pub fn test_results(&self, run: &TestRun<'_>) -> Result<Vec<TestResult>> {
        self.generator.map_or(Ok(Vec::new()), |it| it.test_results(&self.place(), run))
    }

    pub fn install_command(&self, prefix: &Path) -> Result<Command> {
        let generator =
            self.generator.context("a build.ninja does not say how to install under a prefix")?;
        ensure!(
            Record::load(&self.build).is_some() || generator.is_cmake(),
            "{} was not configured by hone, which cannot change its prefix\nhint: use `meson install`, or another -B",
            self.build.display()
        );
        generator.install(&self.place(), prefix)
    }

    /// The targets that its generator lists.
    pub fn targets(&self) -> Result<Vec<Target>> {
        self.generator.map_or(Ok(Vec::new()), |generator| generator.targets(&self.place()))
    }
}

fn suggestion<'a>(name: &str, targets: impl Iterator<Item = &'a Target>) -> String {
    did_you_mean(name.as_bytes(), targets.map(|target| target.name.as_bytes()))
}
