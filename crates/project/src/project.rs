//! A source directory, its generator, and the build directory of one configuration.

mod targets;

use crate::cmake::CMake;
use crate::compilers::Compilers;
use crate::cross::with_target_file;
use crate::described::{Described, Request};
use crate::generator::{Generator, Place, Setup, count_thin_compiles};
use crate::meson::Meson;
use crate::record::Record;
use crate::{Configuration, Lto};
use anyhow::{Context, Result, bail, ensure};
use hone_graph::{create_state_directory, path};
use hone_ninja::{Manifest, STATE_DIRECTORY};
use hone_rules::BUILD_FILE;
use std::path::{Path, PathBuf};

/// Holds the build directories that hone names itself, inside the source directory.
pub(crate) const BUILD_DIRECTORIES: &str = "hone-out";
const GENERATORS: [&dyn Generator; 2] = [&CMake, &Meson];

pub struct Project {
    source: PathBuf,
    build: PathBuf,
    /// `None` for a directory that has a `BUILD.hone`, or only a `build.ninja`.
    generator: Option<&'static dyn Generator>,
    has_build_file: bool,
    request: Configuration,
    ninja: PathBuf,
}

impl Project {
    /// Changes nothing on disk. `ninja` is the program that generators are to run as Ninja.
    pub fn locate(
        source: Option<&Path>,
        build: Option<&Path>,
        request: Configuration,
        ninja: &Path,
    ) -> Result<Self> {
        let remembered = build.and_then(|build| {
            let recorded = Record::load(build)
                .map(|record| record.source_for(build))
                .filter(|source| source.is_dir());
            recorded.or_else(|| GENERATORS.iter().find_map(|generator| generator.source_of(build)))
        });
        let only_manifest =
            build.filter(|build| source.is_none() && build.join("build.ninja").exists());
        let given = source.or(remembered.as_deref()).or(only_manifest).unwrap_or(Path::new("."));
        let source = given
            .canonicalize()
            .with_context(|| format!("cannot open the source directory {}", given.display()))?;

        // A project with both keeps the generator that its build directory has.
        let suitable = || {
            GENERATORS
                .into_iter()
                .filter(|generator| source.join(generator.source_file()).is_file())
        };
        let is_meant = |generator: &&dyn Generator| match build {
            _ if let Some(named) = &request.generator => generator.program() == named,
            Some(build) if generator.source_of(build).is_some() => true,
            _ if generator.program() == "cmake" => {
                request.toolchain_file.is_some() || request.cache_file.is_some()
            }
            _ => !(request.cross_files.is_empty() && request.native_files.is_empty()),
        };
        let meant = suitable().find(is_meant);
        if let Some(named) = request.generator.as_ref().filter(|_| meant.is_none()) {
            let file =
                GENERATORS.iter().find(|it| it.program() == named).map(|it| it.source_file());
            bail!("{} has no {}", source.display(), file.unwrap_or(named));
        }
        let has_build_file = meant.is_none() && source.join(BUILD_FILE).exists();
        let generator = meant.or_else(|| suitable().next().filter(|_| !has_build_file));
        let build = match (generator.is_some() || has_build_file, build) {
            (true, Some(build)) => real_path(build)?,
            (true, None) => {
                real_path(&source.join(BUILD_DIRECTORIES).join(request.directory_name()))?
            }
            (false, _) if !source.join("build.ninja").exists() => {
                let hint = match source.ancestors().skip(1).filter(|it| is_project(it)).last() {
                    Some(outer) => {
                        format!("it is inside the project {}; name that with -C", outer.display())
                    }
                    None => {
                        "name the source directory with -C, or start a project with `hone init`"
                            .into()
                    }
                };
                bail!(
                    "{} has no BUILD.hone, CMakeLists.txt, meson.build or build.ninja\nhint: {hint}",
                    source.display()
                )
            }
            (false, Some(build)) if real_path(build)? != source => {
                bail!("a build.ninja fixes where its outputs go, so -B cannot move them")
            }
            (false, _) => source.clone(),
        };
        ensure!(
            !(has_build_file && source.starts_with(&build)),
            "the build directory {} has the sources in it\nhint: choose another with -B, or leave -B out",
            build.display()
        );
        Ok(Self { source, build, generator, has_build_file, request, ninja: ninja.to_owned() })
    }

    pub fn source_directory(&self) -> &Path {
        &self.source
    }

    pub fn build_directory(&self) -> &Path {
        &self.build
    }

    /// What was asked for, with all that the build directory remembers.
    pub fn configuration(&self) -> Configuration {
        self.request.over(&Record::load(&self.build).unwrap_or_default().configuration)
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

    /// Evaluates the build files, unless their last description still holds. Call it in the build directory.
    pub fn describe(&self, request: Request<'_>) -> Result<Described> {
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
        let earlier = record.clone().unwrap_or_default().configuration;
        let configuration = Configuration { prefix: None, ..self.request.over(&earlier) };
        let mut setup = request.setup(&self.source, &self.build, &configuration)?;
        setup.remembered = configuration.defines.keys().cloned().collect();
        setup.remembered.retain(|name| !self.request.defines.contains_key(name));
        let new = Record::new(&self.source, &self.build, configuration, Vec::new(), true);
        let is_worth_saving = !setup.lists_options && record.as_ref() != Some(&new);
        let described = Described::refresh(setup, request)?;
        is_worth_saving.then(|| new.save()).transpose()?;
        Ok(described)
    }

    /// The build directories that hone has named for this source directory.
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
        directories.sort();
        directories
    }

    /// Creates the build directory, and returns whether hone configures it.
    pub fn prepare(&self) -> Result<bool> {
        if self.is_bare_manifest() {
            return Ok(false);
        }
        let (own, state) = (self.source.join(BUILD_DIRECTORIES), self.build.join(STATE_DIRECTORY));
        for directory in self.build.starts_with(&own).then_some(&own).into_iter().chain([&state]) {
            create_state_directory(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
        }
        Ok(true)
    }

    /// Runs the generator unless the build directory is as asked for. Returns any warning.
    pub fn configure(&self, announce: &mut dyn FnMut()) -> Result<Option<String>> {
        let request = &self.request;
        let flags =
            Configuration { variables: Default::default(), prefix: None, ..request.clone() };
        let Some(generator) = self.generator else {
            ensure!(
                flags == Configuration::default(),
                "{} has only a build.ninja, which cannot be configured",
                self.source.display()
            );
            return Ok(None);
        };
        let (for_cmake, for_meson) = (
            request.preset.is_some()
                || request.toolchain_file.is_some()
                || request.cache_file.is_some(),
            request.cross_files.len() + request.native_files.len() > 0,
        );
        ensure!(
            !for_cmake || generator.program() == "cmake",
            "--preset, --toolchain and --cache-file are for CMake projects"
        );
        ensure!(
            !for_meson || generator.program() == "meson",
            "--cross-file and --native-file are for Meson projects"
        );
        let record = Record::load(&self.build);
        let owner = record
            .as_ref()
            .map(|record| record.source_for(&self.build))
            .or_else(|| generator.source_of(&self.build));
        if let Some(other) = owner
            .and_then(|owner| owner.canonicalize().ok())
            .filter(|owner| *owner != self.source && generator.source_of(&self.build).is_some())
        {
            bail!(self.taken_by(&other));
        }

        let earlier = match record {
            None if generator.source_of(&self.build).is_some() => {
                return self.adjust_foreign(generator, &flags).map(|()| None);
            }
            earlier => earlier.unwrap_or_default(),
        };
        let configuration = request.over(&earlier.configuration).normalized();
        let is_intact = earlier.complete
            && (&earlier.source, &earlier.build) == (&self.source, &self.build)
            && earlier.programs.first() == Some(&self.ninja)
            && earlier.programs.iter().all(|program| program.exists())
            && generator.source_of(&self.build).is_some()
            && self.build.join("build.ninja").exists();
        if is_intact && configuration == earlier.configuration {
            return Ok(None);
        }

        let given = with_target_file(&configuration, &self.build, generator.program() == "cmake")?;
        let compilers = Compilers::choose(&given)?;
        let fresh = !is_intact || !generator.can_update(&earlier.configuration, &configuration);
        announce();
        crate::checkout::unmark(&self.build);
        Record::new(&self.source, &self.build, earlier.configuration, Vec::new(), false).save()?;
        generator.configure(&Setup {
            place: self.place(),
            configuration: &given,
            compilers: &compilers,
            fresh,
        })?;
        let warning = match (configuration.lto, count_thin_compiles(&self.build)) {
            (Some(Lto::Thin), (with, without)) if with < without => Some(format!(
                "the project's own settings leave {without} of its {} compiles without -flto=thin",
                with + without
            )),
            (Some(Lto::Off), (with @ 1.., _)) => Some(format!(
                "the project's own settings give -flto=thin to {with} of its compiles"
            )),
            _ => None,
        };
        let programs = [vec![self.ninja.clone()], compilers.programs()].concat();
        Record::new(&self.source, &self.build, configuration, programs, true).save()?;
        Ok(warning)
    }

    /// A directory that the user configured is built as it is: starting afresh would lose their settings.
    fn adjust_foreign(&self, generator: &dyn Generator, flags: &Configuration) -> Result<()> {
        let only_defines =
            *flags == Configuration { defines: flags.defines.clone(), ..Configuration::default() };
        ensure!(
            only_defines && self.build.join("build.ninja").exists(),
            "{} was not configured by hone, so hone can only build it with Ninja's manifest and set -D options in it\n\
             hint: choose another build directory with -B, or leave -B out",
            self.build.display()
        );
        if flags.defines.is_empty() { Ok(()) } else { generator.set_options(&self.place(), flags) }
    }

    fn is_bare_manifest(&self) -> bool {
        self.generator.is_none() && !self.has_build_file
    }

    fn taken_by(&self, other: &Path) -> String {
        let (build, other) = (self.build.display(), other.display());
        format!("{build} is the build directory of {other}\nhint: choose another with -B")
    }

    fn place(&self) -> Place<'_> {
        Place { source: &self.source, build: &self.build, ninja: &self.ninja }
    }
}

/// The source directory of a build directory. A manifest with no generator is its own source.
pub fn source_of(build: &Path) -> PathBuf {
    GENERATORS
        .iter()
        .find_map(|generator| generator.source_of(build))
        .unwrap_or_else(|| build.to_owned())
}

/// Whether a directory has a file from which a graph can be made.
pub(crate) fn is_project(source: &Path) -> bool {
    let files = GENERATORS.iter().map(|generator| generator.source_file());
    files.chain([BUILD_FILE]).any(|file| source.join(file).is_file())
}

/// Whether a directory has a graph to build.
pub fn is_configured(build: &Path) -> bool {
    ["build.ninja", Described::FILE].iter().any(|file| build.join(file).is_file())
}

/// The graph of the current directory, as it was last configured.
pub fn manifest_here() -> Result<Manifest> {
    match Described::open() {
        Some(described) => described.manifest().map_err(anyhow::Error::msg),
        None => Ok(Manifest::load(b"build.ninja", Default::default())?),
    }
}

/// Without links, as generators spell it, even if it does not exist yet.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path)
        .with_context(|| format!("cannot use the directory {}", path.display()))?;
    let resolved = absolute.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.join(absolute.strip_prefix(ancestor).ok()?))
    });
    Ok(path::from_bytes(&path::canonical(path::to_bytes(&resolved.unwrap_or(absolute)))).to_owned())
}
