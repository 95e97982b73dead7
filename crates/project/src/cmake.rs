//! Driving CMake and CTest.

mod ctest;
mod ctest_directory;
pub mod presets;
mod scripts;
pub mod syntax;

use crate::generator::{
    self, FAT_OBJECTS, Generator, Place, Setup, Target, Test, TestResult, TestRun,
    count_thin_compiles, defines, joined, links_with_fortran, read_json,
};
use crate::{Configuration, Lto};
use anyhow::{Result, ensure};
use hone_base::layout::STATE_DIRECTORY;
use hone_base::{KeyBuilder, publish, publish_if_changed};
use presets::ChosenPresets;
use serde::Deserialize;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const MULTI_CONFIG: &str = "Ninja Multi-Config";
const QUERY: &str = ".cmake/api/v1/query/client-hone/codemodel-v2";
const REPLIES: &str = ".cmake/api/v1/reply";

pub struct CMake;

impl Generator for CMake {
    fn program(&self) -> &'static str {
        "cmake"
    }

    fn source_file(&self) -> &'static str {
        "CMakeLists.txt"
    }

    fn variables(&self) -> &'static [&'static str] {
        &[
            "CMAKE_BUILD_TYPE",
            "CMAKE_CONFIGURATION_TYPES",
            "CMAKE_GENERATOR",
            "CMAKE_TOOLCHAIN_FILE",
            "CMAKE_C_COMPILER_LAUNCHER",
            "CMAKE_CXX_COMPILER_LAUNCHER",
            "CMAKE_C_LINKER_LAUNCHER",
            "CMAKE_CXX_LINKER_LAUNCHER",
            "ASM",
            "ASMFLAGS",
            "CUDACXX",
            "CUDAFLAGS",
            "FC",
            "FFLAGS",
        ]
    }

    fn source_of(&self, build: &Path) -> Option<PathBuf> {
        cached_value(build, "CMAKE_HOME_DIRECTORY")
    }

    /// CMake reads some of its own variables only once, and drops its cache for a new compiler.
    fn can_update(&self, from: &Configuration, to: &Configuration) -> bool {
        let is_fundamental = |name: &&String| name.starts_with("CMAKE_");
        to.has_same_tools_as(from)
            && to
                .defines
                .keys()
                .filter(is_fundamental)
                .all(|name| to.defines.get(name) == from.defines.get(name))
    }

    fn configure(&self, setup: &Setup<'_>) -> Result<()> {
        let build = setup.place.build;
        if setup.fresh {
            let _ = fs::remove_file(build.join("CMakeCache.txt"));
        }
        publish(&build.join(QUERY), b"")?;
        run_cmake(setup, &[])?;
        // A project can switch CMake's own support off, by a variable or by an old policy.
        // One that does so for a few targets has its reasons.
        let (with, without) = count_thin_compiles(build);
        let wanted = [("-flto=thin", with < without), (FAT_OBJECTS, links_with_fortran(build))];
        let added = wanted.iter().filter(|it| it.1 && setup.configuration.is_thin()).map(|it| it.0);
        match &added.collect::<Vec<_>>()[..] {
            [] => Ok(()),
            added => run_cmake(setup, added),
        }
    }

    fn set_options(&self, place: &Place<'_>, configuration: &Configuration) -> Result<()> {
        let applied = place.build.join(STATE_DIRECTORY).join("preset");
        let state = || place.presets.map(|it| preset_state(it, place.build));
        let due = place.presets.filter(|_| fs::read_to_string(&applied).ok() != state());
        if configuration.defines.is_empty() && due.is_none() {
            return Ok(());
        }
        let mut command = place.command("cmake", "cmake")?;
        // The directory keeps its generator, whatever the preset has.
        let kept = cached(place.build).into_iter().find(|it| it.0 == "CMAKE_GENERATOR");
        command
            .args(due.map(|it| format!("--preset={}", it.name())))
            .args(kept.map(|it| joined("-G", &it.1)));
        command.args(defines(configuration));
        generator::run(command.args([joined("-S", place.source), joined("-B", place.build)]))?;
        Ok(state().map_or(Ok(()), |it| publish(&applied, it.as_bytes()))?)
    }

    fn targets(&self, place: &Place<'_>) -> Result<Vec<Target>> {
        #[derive(Deserialize)]
        struct Model {
            configurations: Vec<Listing>,
        }
        #[derive(Deserialize)]
        struct Listing {
            name: String,
            targets: Vec<Reference>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reference {
            json_file: PathBuf,
        }
        #[derive(Deserialize)]
        struct Details {
            name: String,
            r#type: String,
            #[serde(default)]
            artifacts: Vec<Artifact>,
        }
        #[derive(Deserialize)]
        struct Artifact {
            path: PathBuf,
        }

        let replies = place.build.join(REPLIES);
        let files = fs::read_dir(&replies).into_iter().flatten().flatten();
        // CMake removes the replies of its earlier runs.
        let Some(model) = files
            .into_iter()
            .find(|entry| entry.file_name().as_encoded_bytes().starts_with(b"codemodel-v2-"))
        else {
            return Ok(Vec::new());
        };
        let model: Model = read_json(&model.path())?;
        let target = |reference: &Reference| {
            let Details { name, r#type, artifacts } =
                read_json(&replies.join(&reference.json_file))?;
            let files = artifacts.into_iter().map(|artifact| artifact.path).collect();
            let kind = r#type.to_lowercase().replace('_', " ");
            Ok(Target { name, kind, files, is_program: r#type == "EXECUTABLE" })
        };
        let named = model.configurations.iter().find(|it| Some(&it.name) == place.variant.as_ref());
        let chosen = named.or(model.configurations.first());
        chosen.iter().flat_map(|it| &it.targets).map(target).collect()
    }

    /// A test's program may be left out of `all`, and CTest does not name one that is yet to be built.
    fn test_prerequisites(&self, place: &Place<'_>, names: &[String]) -> Result<Vec<PathBuf>> {
        let mut tests = Vec::new();
        ctest::definitions(place.build, &mut tests);
        // A word that is in no definition may be a label or a pattern, and mean any test.
        let is_in =
            |test: &String, name: &String| test.starts_with("add_test(") && test.contains(name);
        let are_plain = names.iter().all(|name| {
            tests.iter().any(|test| is_in(test, name))
                && !tests.iter().any(|it| it.contains("LABELS") && it.contains(name))
        });
        tests.retain(|test| {
            test.starts_with("add_test(")
                && (!are_plain || names.is_empty() || names.iter().any(|name| is_in(test, name)))
        });
        let is_run = |file: &PathBuf| {
            let end = format!("{}\"", Path::new("/").join(file).display());
            tests.iter().any(|test| test.contains(&end))
        };
        let programs = self.targets(place)?.into_iter().filter(|target| target.is_program);
        let needed = programs
            .filter(|target| names.contains(&target.name) || target.files.iter().any(is_run));
        Ok(needed.flat_map(|target| target.files).chain(["all".into()]).collect())
    }

    fn discovers_tests(&self, build: &Path) -> bool {
        let mut lines = Vec::new();
        ctest::definitions(build, &mut lines);
        lines.iter().any(|it| it.starts_with("include("))
    }

    fn tests(&self, place: &Place<'_>, arguments: &[OsString]) -> Result<Vec<Test>> {
        ctest::list(place, arguments)
    }

    fn can_wrap_tests(&self, place: &Place<'_>, _: &[Test], arguments: &[OsString]) -> bool {
        let version = ["MAJOR", "MINOR"].map(|part| {
            let number = cached_value(place.build, &format!("CMAKE_CACHE_{part}_VERSION"));
            number.and_then(|it| it.to_str()?.parse().ok()).unwrap_or(0)
        });
        // Older releases do not say what became of each test.
        version >= [3, 21] && ctest::can_wrap(place, arguments)
    }

    fn variables_of_tests(
        &self,
        place: &Place<'_>,
        arguments: &[OsString],
    ) -> Option<Vec<(String, String)>> {
        ctest::variables_of_tests(place, arguments)
    }

    fn test(&self, place: &Place<'_>, run: &TestRun<'_>) -> Result<Command> {
        ctest::command(place, run)
    }

    fn test_results(&self, place: &Place<'_>, run: &TestRun<'_>) -> Result<Vec<TestResult>> {
        ctest::results(place, run)
    }

    fn install(&self, place: &Place<'_>, prefix: &Path) -> Result<Command> {
        let configured = cached_value(place.build, "CMAKE_INSTALL_PREFIX").unwrap_or_default();
        ensure!(
            configured == prefix || !installs_to_absolute(place.build, &configured),
            "{} was configured for the prefix {}, and the project would still install there\n\
             hint: choose another build directory with -B, or leave -B out",
            place.build.display(),
            configured.display()
        );
        let mut command = place.command("cmake", "cmake")?;
        // CMake would skip a file whose date is within a second of the installed one's.
        command.env("CMAKE_INSTALL_ALWAYS", "1");
        command.arg("--install").arg(place.build).arg("--prefix").arg(prefix);
        let variant = place.variant.as_ref().filter(|_| is_multi_config(place.build));
        command.args(variant.iter().flat_map(|it| ["--config", it]));
        Ok(command)
    }
}

/// Changes when the preset does, or when something else changes a variable that it sets, as another preset may.
pub fn preset_state(presets: &ChosenPresets, build: &Path) -> String {
    let own = cached(build)
        .into_iter()
        .filter(|it| !presets.configure["cacheVariables"][&it.0].is_null());
    let start = KeyBuilder::new("preset").with(presets.fingerprint());
    own.fold(start, |key, (name, value)| key.with(name).with(hone_base::path::to_bytes(&value)))
        .finish()
        .short()
}

pub fn is_multi_config(build: &Path) -> bool {
    generator::default_variant(build).is_some()
}

/// `for_clang` go to each of Clang's compiles and links.
fn run_cmake(setup: &Setup<'_>, for_clang: &[&str]) -> Result<()> {
    let Setup { place, configuration, compilers, .. } = setup;
    let mut flags: Vec<_> =
        configuration.sanitizers().iter().map(|name| format!("-fsanitize={name}")).collect();
    flags.extend(flags.first().map(|_| "-fno-omit-frame-pointer".to_owned()));
    let [cache, hook, rules] = ["cache.cmake", "project.cmake", "rules.cmake"]
        .map(|it| place.build.join(STATE_DIRECTORY).join(it));
    publish(&cache, scripts::initial_cache(setup, &rules).as_bytes())?;
    let hook_text = scripts::project_hook(setup, &flags, for_clang);
    // CMake regenerates whenever one of these is newer than the manifest.
    publish_if_changed(&hook, hook_text.as_bytes())?;
    publish_if_changed(&rules, scripts::OTHER_COMPILERS.as_bytes())?;

    let mut command = place.command("cmake", "cmake")?;
    if setup.is_portable {
        // CMake would spell the checkout through the links that this variable has.
        command.env_remove("PWD");
    }
    compilers.set_environment(&mut command, &flags);
    command.envs(scripts::clang_override(setup).map(|it| (scripts::CLANG_OVERRIDE, it)));
    command.args(derived_from_old_prefix(setup).iter().map(|name| format!("-U{name}")));
    command.args(place.presets.map(|it| format!("--preset={}", it.name())));
    let named = place.presets.and_then(|it| it.configure["generator"].as_str());
    let wants_multi = named.or(configuration.variable("CMAKE_GENERATOR")) == Some(MULTI_CONFIG);
    if !configuration.generator_arguments.iter().any(|it| it.starts_with("-G")) {
        command.args(["-G", if wants_multi { MULTI_CONFIG } else { "Ninja" }]);
    }
    let build = spelled_build(place);
    command.args([joined("-S", place.source), joined("-B", &build), joined("-C", &cache)]);
    command.arg(joined("-DCMAKE_MAKE_PROGRAM=", place.ninja));
    let mode = configuration.mode.filter(|_| !wants_multi);
    command.args(mode.map(|it| format!("-DCMAKE_BUILD_TYPE={}", it.cmake_name())));
    // A preset would win over the initial cache.
    if let Some(lto) = configuration.lto {
        let value = if lto == Lto::Thin { "ON" } else { "OFF" };
        let variables = place.presets.iter().map(|it| &it.configure["cacheVariables"]);
        let given = variables.filter_map(|it| it.as_object()).flat_map(|it| it.keys());
        command.args(
            given.filter(|it| it.starts_with(scripts::LTO)).map(|it| format!("-D{it}={value}")),
        );
    }
    command.args(
        configuration.toolchain_file.iter().map(|file| joined("-DCMAKE_TOOLCHAIN_FILE=", file)),
    );
    command.args(defines(configuration));
    command
        .args(configuration.prefix.iter().map(|prefix| joined("-DCMAKE_INSTALL_PREFIX=", prefix)));
    let directories = configuration.directories.iter();
    command.args(
        directories.map(|it| format!("-DCMAKE_INSTALL_{}:PATH={}", it.0.to_uppercase(), it.1)),
    );
    // It comes after the options, which such scripts read.
    command.args(configuration.cache_file.iter().map(|file| joined("-C", file)));
    command
        .args((!hook_text.is_empty()).then(|| joined("-DCMAKE_PROJECT_INCLUDE:FILEPATH=", &hook)));
    setup.run(command.args(&configuration.generator_arguments), place.build, &[]).map(drop)
}

/// A build directory inside the source directory is spelled through the same symbolic links.
fn spelled_build(place: &Place<'_>) -> PathBuf {
    let inner = place.source.canonicalize().ok().and_then(|it| place.build.strip_prefix(it).ok());
    inner.map_or_else(|| place.build.to_owned(), |it| place.source.join(it))
}

fn cached_value(build: &Path, name: &str) -> Option<PathBuf> {
    cached(build).into_iter().find(|it| it.0 == name).map(|it| it.1)
}

/// Where CMake made a build directory, if it has been moved or copied since. Its manifest then
/// still reads the sources and writes the files of that place.
pub fn moved_from(build: &Path) -> Option<PathBuf> {
    cached_value(build, "CMAKE_CACHEFILE_DIR")
        .filter(|it| !it.canonicalize().is_ok_and(|it| it == build))
}

/// Whether an install script names a destination under `prefix` in full, which `--prefix` does not move.
fn installs_to_absolute(build: &Path, prefix: &Path) -> bool {
    let script = fs::read(build.join("cmake_install.cmake")).unwrap_or_default();
    String::from_utf8_lossy(&script).lines().any(|line| {
        let quoted = |start| Some(Path::new(line.split_once(start)?.1.split('"').next()?));
        let included = quoted("include(\"").filter(|it| it.ends_with("cmake_install.cmake"));
        quoted("DESTINATION \"").is_some_and(|it| it.starts_with(prefix))
            || included
                .and_then(Path::parent)
                .is_some_and(|it| it != build && installs_to_absolute(it, prefix))
    })
}

/// The entries of the cache, each value taken for a path.
fn cached(build: &Path) -> Vec<(String, PathBuf)> {
    let cache = fs::read(build.join("CMakeCache.txt")).unwrap_or_default();
    let entry = |line: &str| {
        line.split_once('=')
            .and_then(|(name, value)| Some((name.split_once(':')?.0.to_owned(), value.into())))
    };
    let text = String::from_utf8_lossy(&cache);
    text.lines().filter(|line| !line.starts_with(['#', '/'])).filter_map(entry).collect()
}

/// Projects cache destinations derived from the old prefix, and would go on installing there.
fn derived_from_old_prefix(setup: &Setup<'_>) -> Vec<String> {
    let (entries, Place { source, build, .. }) = (cached(setup.place.build), &setup.place);
    let old =
        entries.iter().find(|(name, _)| name == "CMAKE_INSTALL_PREFIX").map(|(_, prefix)| prefix);
    let Some(old) =
        old.filter(|&old| setup.configuration.prefix.as_ref().is_some_and(|new| new != old))
    else {
        return Vec::new();
    };
    let is_derived = |(name, value): &&(String, PathBuf)| {
        let is_cmakes_own = name.starts_with("CMAKE_") && !name.starts_with("CMAKE_INSTALL_");
        value.starts_with(old) && !is_cmakes_own && value != source && value != build
    };
    entries.iter().filter(is_derived).map(|(name, _)| name.clone()).collect()
}
