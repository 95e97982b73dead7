//! A source directory, its generator, and the build directory of one configuration.

mod configure;
mod configure_make;
mod locate;
mod settings;
mod targets;

pub use locate::Search;
pub use settings::{Preset, ProjectSettings};
pub use targets::BuildPreset;

use crate::checkout::BUILD_DIRECTORIES;
use crate::cmake::CMake;
use crate::cmake::presets::{ChosenPresets, PresetKind, Presets};
use crate::generator::{Generator, Place};
use crate::make::{self, MakePlan};
use crate::meson::Meson;
use crate::record::Record;
use crate::{Configuration, editor};
use anyhow::{Context, Result, bail, ensure};
use hone_base::layout::{self, STATE_DIRECTORY, check_vacant, create_state_directory};
use hone_base::{Environment, OrCannot, path};
use hone_cc::Mode;
use std::path::{Path, PathBuf};

const GENERATORS: [&dyn Generator; 2] = [&CMake, &Meson];

pub struct Project {
    source: PathBuf,
    /// The source directory, with any symbolic links through which the user has reached it.
    spelled_source: PathBuf,
    build: PathBuf,
    /// The user has named the build directory, so it keeps its options.
    remembers: bool,
    /// `None` for a directory that has a `BUILD.hone`, a Makefile, or only a `build.ninja`.
    generator: Option<&'static dyn Generator>,
    make: Option<make::System>,
    has_build_file: bool,
    request: Configuration,
    /// From `hone.toml`.
    defaults: Configuration,
    presets: Option<ChosenPresets>,
    preset_kind: PresetKind,
    is_portable: bool,
    ninja: PathBuf,
    environment: Environment,
}

/// What a project's build files are to be evaluated for.
pub struct Evaluating<'a> {
    pub project: &'a Project,
    pub asked: &'a Configuration,
    pub defaults: &'a Configuration,
    /// The options that only the build directory has asked for.
    pub remembered: Vec<String>,
}

impl Project {
    pub fn source_directory(&self) -> &Path {
        &self.source
    }

    pub fn source_as_commands_spell_it(&self) -> PathBuf {
        self.generator
            .and_then(|it| it.source_of(&self.build))
            .unwrap_or_else(|| self.source.clone())
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn build_directory(&self) -> &Path {
        &self.build
    }

    /// What was asked for, with all that the build directory remembers, and the project's defaults.
    pub fn configuration(&self) -> Configuration {
        self.asked(&Record::load(&self.build).unwrap_or_default()).over_defaults(&self.defaults)
    }

    /// What `hone.toml` says, with its preset.
    pub fn defaults(&self) -> &Configuration {
        &self.defaults
    }

    /// The configuration of its packages. What a generator is left to choose is not known until it has run, and it
    /// needs the packages first. So they are optimised, and built by the compiler that it looks for first.
    pub fn configuration_of_packages(&self) -> Configuration {
        let mut configuration = self.configuration();
        if self.generator.is_some() || self.make.is_some() {
            let is_open =
                configuration.compilers() == [None, None] && configuration.target.is_none();
            if is_open
                && !configuration.needs_llvm()
                && hone_cc::find_program("cc", &self.environment).is_some()
            {
                configuration.variables.insert("CC".into(), "cc".into());
            }
            let named = configuration.variable("CMAKE_BUILD_TYPE");
            let named = Mode::ALL.into_iter().find(|&it| named == Some(it.cmake_name()));
            configuration.mode = configuration.mode.or(named).or(Some(Mode::Release));
        }
        configuration
    }

    /// The name that hone would give a directory for the request, in another mode.
    pub fn directory_name_for(&self, mode: Option<Mode>) -> String {
        Configuration { mode, ..self.request.clone() }.directory_name()
    }

    /// Has the commands be independent of where the checkout is, whatever the settings say.
    pub fn make_portable(&mut self) {
        (self.is_portable, self.spelled_source) = (true, self.source.clone());
    }

    pub fn is_portable(&self) -> bool {
        self.is_portable
    }

    /// Lets editors find the compilation database of this build directory.
    pub fn link_database(&self) {
        let Record { root, places_database, .. } = Record::load(&self.build).unwrap_or_default();
        let root = root.filter(|it| self.source.starts_with(it));
        if self.can_be_configured() && self.make.is_none() {
            let root = root.as_ref().unwrap_or(&self.source);
            editor::link_database(root, &self.build, !places_database);
        }
        if self.has_build_file {
            editor::link_database_beside(&self.build);
        }
    }

    /// Has CMake or Meson find the packages under these prefixes.
    pub fn use_packages(&mut self, prefixes: Vec<PathBuf>) {
        self.request.packages = prefixes;
    }

    pub fn can_be_configured(&self) -> bool {
        !self.is_bare_manifest()
    }

    /// Whether it has a `BUILD.hone`. Then [`Self::describe`] takes the place of [`Self::configure`].
    pub fn has_build_file(&self) -> bool {
        self.has_build_file
    }

    /// Has `evaluate` run the build files, and then has the build directory remember the request if that `is_kept`.
    pub fn describe<T>(
        &self,
        is_kept: bool,
        evaluate: impl FnOnce(Evaluating<'_>) -> Result<T>,
    ) -> Result<T> {
        let Configuration { toolchain_file, cache_file, cross_files, native_files, .. } =
            &self.request;
        ensure!(
            toolchain_file.is_none()
                && cache_file.is_none()
                && cross_files.is_empty()
                && native_files.is_empty()
                && self.request.generator_arguments.is_empty(),
            "--toolchain, --cache-file, --cross-file, --native-file and --generator-argument are for CMake and Meson\nhint: use --target, or name a compiler in CC"
        );
        let record = Record::load(&self.build);
        let owner = record.as_ref().map(|record| record.source_for(&self.build));
        let foreign = GENERATORS.iter().find_map(|generator| generator.source_of(&self.build));
        if let Some(other) = owner.filter(|it| *it != self.source && it.is_dir()).or(foreign) {
            bail!(self.taken_by(&other));
        }
        let asked = self.asked(&record.clone().unwrap_or_default());
        let mut remembered: Vec<_> = asked.defines.keys().cloned().collect();
        remembered.retain(|name| !self.request.defines.contains_key(name));
        let defaults = &self.defaults;
        let described =
            evaluate(Evaluating { project: self, asked: &asked, defaults, remembered })?;
        let mut new = Record::new(&self.source, &self.build, asked);
        (new.defaults, new.complete) = (self.defaults.clone(), true);
        let is_worth_saving = is_kept && record.as_ref() != Some(&new);
        is_worth_saving.then(|| new.save()).transpose()?;
        Ok(described)
    }

    /// A project inside this one, which takes nothing from settings or from earlier runs.
    pub(crate) fn for_vendored(
        &self,
        source: PathBuf,
        build: PathBuf,
        is_cmake: bool,
        request: Configuration,
    ) -> Self {
        Self {
            spelled_source: source.clone(),
            source,
            build,
            remembers: false,
            generator: GENERATORS.into_iter().find(|it| it.is_cmake() == is_cmake),
            make: None,
            has_build_file: false,
            request,
            defaults: Configuration::default(),
            presets: None,
            preset_kind: PresetKind::Configure,
            is_portable: self.is_portable,
            ninja: self.ninja.clone(),
            environment: self.environment.clone(),
        }
    }

    /// The build directories that hone has named for this source directory, or configured for its presets.
    pub fn default_build_directories(&self) -> Vec<PathBuf> {
        if self.is_bare_manifest() {
            return vec![self.build.clone()];
        }
        let inside = |directory: &Path| {
            let entries = directory.read_dir().into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect::<Vec<_>>()
        };
        // `hone optimize` keeps its variants a level further down.
        let own = |it: PathBuf| if is_configured(&it) { vec![it] } else { inside(&it) };
        let mut directories: Vec<_> =
            inside(&self.source.join(BUILD_DIRECTORIES)).into_iter().flat_map(own).collect();
        let cmake = self.generator.filter(|it| it.is_cmake());
        let presets = cmake.and_then(|_| Presets::load(&self.source, &self.environment).ok());
        let of_presets =
            presets.iter().flat_map(Presets::directories).filter_map(|it| it.canonicalize().ok());
        directories.extend(of_presets.filter(|it| Record::load(it).is_some()));
        directories.sort();
        directories.dedup();
        directories
    }

    /// Creates the build directory, and returns whether hone configures it.
    pub fn prepare(&self) -> Result<bool> {
        if self.is_bare_manifest() {
            return Ok(false);
        }
        let (own, state) = (self.source.join(BUILD_DIRECTORIES), self.build.join(STATE_DIRECTORY));
        let is_known = self.build.starts_with(&own)
            || self.build.join(layout::PROBES).exists()
            || GENERATORS.iter().any(|generator| generator.source_of(&self.build).is_some());
        if self.has_build_file && !is_known {
            check_vacant(&self.build, &[editor::DATABASE, "bin", "lib", "gen", "obj"])?;
        }
        if self.make.is_some() {
            self.check_directory_for_make()?;
        }
        for directory in self.build.starts_with(&own).then_some(&own).into_iter().chain([&state]) {
            create_state_directory(directory).or_cannot("create", directory)?;
        }
        Ok(true)
    }

    /// The request, with what the build directory remembers.
    fn asked(&self, record: &Record) -> Configuration {
        let Configuration { prefix, mut directories, .. } = record.configuration.clone();
        // The directories go with the prefix.
        let is_other =
            self.request.prefix.as_ref().zip(prefix.as_ref()).is_some_and(|it| it.0 != it.1);
        directories.retain(|_, _| !is_other);
        match self.remembers {
            true => self.request.over(&record.configuration),
            false => {
                self.request.over(&Configuration { prefix, directories, ..Default::default() })
            }
        }
    }

    fn is_bare_manifest(&self) -> bool {
        self.generator.is_none() && self.make.is_none() && !self.has_build_file
    }

    fn taken_by(&self, other: &Path) -> String {
        let (build, other) = (self.build.display(), other.display());
        format!("{build} is the build directory of {other}\nhint: choose another with -B")
    }

    fn place(&self) -> Place<'_> {
        let (presets, variant) = (self.presets.as_ref(), self.variant());
        let source = &self.spelled_source;
        Place {
            source,
            build: &self.build,
            ninja: &self.ninja,
            presets,
            variant,
            environment: &self.environment,
        }
    }
}

/// The source directory of a build directory. A manifest with no generator is its own source.
pub fn source_of(build: &Path) -> PathBuf {
    let source = GENERATORS.iter().find_map(|generator| generator.source_of(build));
    source.unwrap_or_else(|| build.to_owned())
}

/// The top of the sources that a build directory is made from.
pub fn checkout_of(build: &Path) -> PathBuf {
    let record = Record::load(build).filter(|it| it.complete);
    let Some(record) = record else { return source_of(build) };
    record.root.clone().unwrap_or_else(|| record.source_for(build))
}

/// The variables that choose a configuration, with any generator.
pub fn heeded_variables() -> impl Iterator<Item = &'static str> {
    let generators = GENERATORS.into_iter().flat_map(|it| it.variables().iter().copied());
    Configuration::VARIABLES.into_iter().chain(generators).chain(make::VARIABLES)
}

/// The manifests of a build directory. A multi-config generator writes one for each configuration.
pub fn manifests_in(build: &Path) -> Vec<String> {
    let entries = build.read_dir().into_iter().flatten().flatten();
    let names = entries.filter_map(|it| it.file_name().into_string().ok());
    let others = names.filter(|it| it.starts_with("build-") && it.ends_with(".ninja"));
    let others = others.filter(|_| crate::cmake::is_multi_config(build));
    ["build.ninja".to_owned()].into_iter().chain(others).collect()
}

/// Whether a directory has a graph to build.
pub fn is_configured(build: &Path) -> bool {
    ["build.ninja", layout::BUILD_FILE_GRAPH].iter().any(|file| build.join(file).is_file())
        || MakePlan::exists(build)
}

/// Without links, as generators spell it, even if it does not exist yet.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path)
        .with_context(|| format!("cannot use the directory {}", path.display()))?;
    let resolved = absolute.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.join(absolute.strip_prefix(ancestor).ok()?))
    });
    Ok(tidy_path(&resolved.unwrap_or(absolute)))
}

fn tidy_path(path: &Path) -> PathBuf {
    path::from_bytes(&path::canonical(path::to_bytes(path))).to_owned()
}
