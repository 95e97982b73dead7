//! From a request to a source directory, its generator, its presets and a build directory.

use super::{GENERATORS, Project, ProjectSettings, real_path};
use crate::checkout::BUILD_DIRECTORIES;
use crate::cmake::presets::{ChosenPresets, PresetKind};
use crate::generator::Generator;
use crate::make::{self, MakePlan, System};
use crate::record::Record;
use crate::top::{find_top, is_project};
use crate::{BUILD_FILE, Configuration};
use anyhow::{Context, Result, bail, ensure};
use hone_base::Environment;
use hone_cc::Mode;
use std::path::{Path, PathBuf};

pub struct Search<'a> {
    pub source: Option<&'a Path>,
    pub build: Option<&'a Path>,
    pub request: Configuration,
    pub preset_kind: PresetKind,
    /// The program that generators are to run as Ninja.
    pub ninja: PathBuf,
    /// Reads the settings that count for a source directory.
    pub settings: &'a dyn Fn(&Path) -> Result<ProjectSettings>,
    pub environment: &'a Environment,
}

impl Search<'_> {
    /// Changes nothing on disk.
    pub fn locate(self) -> Result<Project> {
        let Search { build, mut request, preset_kind, ninja, .. } = self;
        let (source, spelled_source) = find_source(self.source, build, self.environment)?;
        let mut settings = (self.settings)(&source)?;
        let is_for_make = |name: &&str| System::NAMES.contains(name);
        let has_make = make::is_project(&source)
            && (!source.join("build.ninja").exists()
                || request.generator.as_deref().filter(is_for_make).is_some());
        let is_described = is_project(&source) || has_make;
        if !is_described {
            settings = ProjectSettings { is_portable: settings.is_portable, ..Default::default() };
        }
        let remembered = build.and_then(Record::load).and_then(|it| it.configuration.preset);
        let asked_preset = request.preset.clone().or(remembered);
        let preset_name = asked_preset.clone().or(settings.defaults.configuration.preset.clone());
        let mut defaults = settings.defaults_with(preset_name.as_deref());

        let wanted = request.over_defaults(&defaults.configuration);
        let kept = build.filter(|it| MakePlan::exists(it)).and_then(Record::load);
        let kept = kept.map(|it| it.effective().generator.unwrap_or("make".into()));
        let chosen =
            request.generator.as_deref().or(kept.as_deref()).or(wanted.generator.as_deref());
        let make = match chosen.filter(is_for_make) {
            None if is_project(&source) || !has_make || chosen.is_some() => None,
            named => System::of(&source, named)?,
        };
        let generator = match make {
            Some(_) => None,
            None => find_generator(&source, build, &wanted, request.generator.is_some())?,
        };
        let has_build_file =
            generator.is_none() && make.is_none() && source.join(BUILD_FILE).exists();
        let is_cmake = generator.is_some_and(|it| it.is_cmake());
        let cmake_source = is_cmake.then_some(&*source);
        let presets = match &preset_name {
            Some(name) if is_described => {
                settings.find_preset(name, preset_kind, cmake_source, self.environment)?
            }
            _ => None,
        };
        // A CMake preset is a complete configuration by itself.
        if presets.is_some() {
            defaults =
                if asked_preset.is_some() { Default::default() } else { settings.defaults.clone() };
        }
        if let Some(presets) = &presets {
            let name = if asked_preset.is_some() {
                &mut request.preset
            } else {
                &mut defaults.configuration.preset
            };
            *name = Some(presets.name().into());
        }
        let defaults = if is_cmake { defaults.for_cmake() } else { defaults.configuration };
        let of_build_file = if has_build_file { &["CPPFLAGS"][..] } else { &[] };
        let heeded =
            generator.map_or(make.map_or(of_build_file, |_| &make::VARIABLES), |it| it.variables());
        request.variables.retain(|name, value| {
            let is_idle = name == "CMAKE_GENERATOR" && !value.contains("Multi-Config");
            (Configuration::VARIABLES.contains(&&**name) || heeded.contains(&&**name)) && !is_idle
        });

        let named = build
            .map(Path::to_owned)
            .or_else(|| preset_directory(&source, presets.as_ref()?, &request));
        let is_in_place = |system| match &named {
            Some(build) => real_path(build).is_ok_and(|it| it == source),
            // A profile fits the build of `hone optimize`, which has a directory of its own.
            None if request.has_profile() => false,
            None => system != System::Autoconf || source.join("config.status").exists(),
        };
        let build = match (is_described, &named) {
            _ if make.is_some_and(is_in_place) => {
                source.join(BUILD_DIRECTORIES).join(make::IN_PLACE)
            }
            (true, Some(build)) => real_path(build)?,
            (true, None) => {
                let name = directory_name(&request, &defaults, has_build_file);
                real_path(&source.join(BUILD_DIRECTORIES).join(name))?
            }
            (false, _) if !source.join("build.ninja").exists() => bail!(no_project(&source)),
            (false, Some(build)) if real_path(build)? != source => {
                bail!("a build.ninja fixes where its outputs go, so -B cannot move them")
            }
            (false, _) => source.clone(),
        };
        ensure!(
            !((has_build_file || make.is_some()) && source.starts_with(&build)),
            "the build directory {} has the sources in it\nhint: choose another with -B, or leave -B out",
            build.display()
        );
        Ok(Project {
            spelled_source: if settings.is_portable { source.clone() } else { spelled_source },
            source,
            build,
            remembers: self.build.is_some(),
            generator,
            make,
            has_build_file,
            request,
            defaults,
            presets,
            preset_kind,
            is_portable: settings.is_portable,
            ninja,
            environment: self.environment.clone(),
        })
    }
}

/// The source directory without links, and as the user's shell spells it.
fn find_source(
    given: Option<&Path>,
    build: Option<&Path>,
    environment: &Environment,
) -> Result<(PathBuf, PathBuf)> {
    let remembered = build.and_then(|build| {
        let recorded =
            Record::load(build).map(|record| record.source_for(build)).filter(|it| it.is_dir());
        recorded.or_else(|| GENERATORS.iter().find_map(|generator| generator.source_of(build)))
    });
    let only_manifest = build.filter(|build| build.join("build.ninja").exists());
    let named = given.or(remembered.as_deref()).or(only_manifest);
    let start = named.unwrap_or(Path::new("."));
    let real = start
        .canonicalize()
        .with_context(|| format!("cannot open the source directory {}", start.display()))?;
    let source = if named.is_some() { &real } else { find_top(&real, environment) };
    // CMake keeps the links in this path, and so does `__FILE__`.
    let shells = environment.os_str("PWD").map(|it| super::tidy_path(&Path::new(&it).join(start)));
    let is_source = |it: &&Path| it.is_absolute() && it.canonicalize().is_ok_and(|it| it == source);
    let spelled = shells.as_deref().and_then(|it| it.ancestors().find(is_source));
    Ok((source.to_owned(), spelled.unwrap_or(source).to_owned()))
}

/// `None` for a `BUILD.hone` or a bare manifest. A project with several kinds of build file keeps
/// the generator that its build directory has, unless another `is_demanded`.
fn find_generator(
    source: &Path,
    build: Option<&Path>,
    request: &Configuration,
    is_demanded: bool,
) -> Result<Option<&'static dyn Generator>> {
    let suitable = || GENERATORS.into_iter().filter(|it| source.join(it.source_file()).is_file());
    let present =
        suitable().find(|it| !is_demanded && build.and_then(|build| it.source_of(build)).is_some());
    if let Some(named) = request.generator.as_ref().filter(|_| present.is_none()) {
        let generator = GENERATORS.into_iter().find(|it| it.program() == named);
        let file = generator.map_or(&named[..], |it| it.source_file());
        ensure!(source.join(file).is_file(), "{} has no {file}", source.display());
        return Ok(generator);
    }
    let has_own_files = |generator: &&dyn Generator| match generator.program() {
        "cmake" => request.toolchain_file.is_some() || request.cache_file.is_some(),
        _ => !(request.cross_files.is_empty() && request.native_files.is_empty()),
    };
    let first = || suitable().next().filter(|_| !source.join(BUILD_FILE).exists());
    Ok(present.or_else(|| suitable().find(has_own_files)).or_else(first))
}

/// A preset's own directory is for the preset's own build, and not for one that an option has changed.
fn preset_directory(
    source: &Path,
    presets: &ChosenPresets,
    request: &Configuration,
) -> Option<PathBuf> {
    let Configuration { mode, lto, target, profile, .. } = request;
    let is_plain = mode.is_none()
        && lto.is_none()
        && target.is_none()
        && profile.is_none()
        && request.sanitizers().is_empty();
    let directory = source.join(presets.configure["binaryDir"].as_str().filter(|_| is_plain)?);
    // The user has configured it for another tool than Ninja.
    let is_taken = directory.join("Makefile").exists() && !directory.join("build.ninja").exists();
    (!is_taken).then_some(directory)
}

/// Of the defaults, only the mode and the preset are in the name: the rest is the same for all.
fn directory_name(
    request: &Configuration,
    defaults: &Configuration,
    has_build_file: bool,
) -> String {
    let merged = request.over_defaults(defaults);
    let usual = merged.mode.or(has_build_file.then_some(Mode::default()));
    let mode = request.mode.or(usual.filter(|_| merged.preset.is_none()));
    Configuration { mode, preset: merged.preset, ..request.clone() }.directory_name()
}

fn no_project(source: &Path) -> String {
    let hint = match source.ancestors().skip(1).filter(|it| is_project(it)).last() {
        Some(outer) => format!("it is inside the project {}; name that with -C", outer.display()),
        None => "name the source directory with -C, or start a project with `hone init`".into(),
    };
    let source = source.display();
    format!(
        "{source} has no BUILD.hone, CMakeLists.txt, meson.build, build.ninja, configure or Makefile\nhint: {hint}"
    )
}
