//! Driving CMake and CTest.

use crate::generator::{
    self, Generator, Place, Setup, Target, count_thin_compiles, defines, joined, read_json,
};
use crate::{Configuration, Lto, Mode};
use anyhow::{Context, Result};
use hone_graph::{publish, publish_if_changed};
use hone_ninja::STATE_DIRECTORY;
use serde::Deserialize;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const THIN: &str = "-flto=thin";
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

    fn source_of(&self, build: &Path) -> Option<PathBuf> {
        cached(build)
            .into_iter()
            .find(|(name, _)| name == "CMAKE_HOME_DIRECTORY")
            .map(|(_, source)| source)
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
        run_cmake(setup, false)?;
        // A project can switch CMake's own support off, by a variable or by an old policy.
        // One that does so for a few targets has its reasons.
        let (with, without) = count_thin_compiles(build);
        if setup.configuration.is_thin() && with < without {
            run_cmake(setup, true)?;
        }
        Ok(())
    }

    fn set_options(&self, place: &Place<'_>, configuration: &Configuration) -> Result<()> {
        generator::run(
            place.command("cmake", "cmake")?.args(defines(configuration)).arg(place.build),
        )
    }

    fn targets(&self, build: &Path) -> Result<Vec<Target>> {
        #[derive(Deserialize)]
        struct Model {
            configurations: Vec<Listing>,
        }
        #[derive(Deserialize)]
        struct Listing {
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

        let replies = build.join(REPLIES);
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
            Ok(Target {
                name,
                files: artifacts.into_iter().map(|artifact| artifact.path).collect(),
                is_program: r#type == "EXECUTABLE",
            })
        };
        model
            .configurations
            .iter()
            .take(1)
            .flat_map(|listing| &listing.targets)
            .map(target)
            .collect()
    }

    /// A test's program may be left out of `all`, and CTest does not name one that is yet to be built.
    fn test_prerequisites(&self, build: &Path, names: &[String]) -> Result<Vec<PathBuf>> {
        let mut tests = Vec::new();
        test_definitions(build, &mut tests);
        tests.retain(|test| names.is_empty() || names.iter().any(|name| test.contains(name)));
        let is_run = |file: &PathBuf| {
            Some(format!("\"{}\"", build.join(file).display()))
                .is_some_and(|quoted| tests.iter().any(|test| test.contains(&quoted)))
        };
        let programs = self.targets(build)?.into_iter().filter(|target| target.is_program);
        let needed = programs
            .filter(|target| names.contains(&target.name) || target.files.iter().any(is_run));
        Ok(needed.flat_map(|target| target.files).chain(["all".into()]).collect())
    }

    fn test(&self, place: &Place<'_>, names: &[String], jobs: usize) -> Result<Command> {
        let mut command = place.command("ctest", "cmake")?;
        let mut lister = Command::new(command.get_program());
        command
            .current_dir(place.build)
            .args(["--output-on-failure", "--no-tests=error", "-j"])
            .arg(jobs.to_string());
        if !names.is_empty() {
            let listing = lister
                .current_dir(place.build)
                .arg("--show-only=json-v1")
                .output()
                .context("cannot run ctest")?
                .stdout;
            let numbers = test_numbers(&listing, names, place.build, &self.targets(place.build)?)?;
            command.arg("-I").arg(format!("0,0,0,{}", numbers.join(",")));
        }
        Ok(command)
    }

    fn install(&self, place: &Place<'_>, prefix: &Path) -> Result<Command> {
        let mut command = place.command("cmake", "cmake")?;
        command.arg("--install").arg(place.build).arg("--prefix").arg(prefix);
        Ok(command)
    }
}

fn run_cmake(setup: &Setup<'_>, force_thin: bool) -> Result<()> {
    let Setup { place, configuration, compilers, .. } = setup;
    let mut flags: Vec<_> =
        configuration.sanitizers().iter().map(|name| format!("-fsanitize={name}")).collect();
    flags.extend(flags.first().map(|_| "-fno-omit-frame-pointer".to_owned()));
    let (cache, hook) = (
        place.build.join(STATE_DIRECTORY).join("cache.cmake"),
        place.build.join(STATE_DIRECTORY).join("project.cmake"),
    );
    publish(&cache, initial_cache(setup).as_bytes())?;
    let hook_text = project_hook(setup, &flags, force_thin);
    // CMake regenerates whenever this file is newer than the manifest.
    publish_if_changed(&hook, hook_text.as_bytes())?;

    let mut command = place.command("cmake", "cmake")?;
    compilers.set_environment(&mut command, &flags);
    command.args(derived_from_old_prefix(setup).iter().map(|name| format!("-U{name}")));
    command.args(configuration.preset.iter().map(|preset| format!("--preset={preset}")));
    command
        .args(["-G", "Ninja", "-S"])
        .arg(place.source)
        .arg("-B")
        .arg(place.build)
        .arg("-C")
        .arg(cache);
    command.arg(joined("-DCMAKE_MAKE_PROGRAM=", place.ninja));
    command.args(configuration.mode.map(|mode| match mode {
        Mode::Debug => "-DCMAKE_BUILD_TYPE=Debug",
        Mode::Release => "-DCMAKE_BUILD_TYPE=Release",
        Mode::ReleaseDebug => "-DCMAKE_BUILD_TYPE=RelWithDebInfo",
        Mode::Small => "-DCMAKE_BUILD_TYPE=MinSizeRel",
    }));
    command.args(
        configuration.toolchain_file.iter().map(|file| joined("-DCMAKE_TOOLCHAIN_FILE=", file)),
    );
    command.args(defines(configuration));
    command
        .args(configuration.prefix.iter().map(|prefix| joined("-DCMAKE_INSTALL_PREFIX=", prefix)));
    // It comes after the options, which such scripts read.
    command.args(configuration.cache_file.iter().map(|file| joined("-C", file)));
    command
        .args((!hook_text.is_empty()).then(|| joined("-DCMAKE_PROJECT_INCLUDE:FILEPATH=", &hook)));
    generator::run(command.args(&configuration.generator_arguments))
}

/// The entries of the cache, each value taken for a path.
fn cached(build: &Path) -> Vec<(String, PathBuf)> {
    let cache = fs::read(build.join("CMakeCache.txt")).unwrap_or_default();
    let entry = |line: &str| {
        line.split_once('=')
            .and_then(|(name, value)| Some((name.split_once(':')?.0.to_owned(), value.into())))
    };
    String::from_utf8_lossy(&cache)
        .lines()
        .filter(|line| !line.starts_with(['#', '/']))
        .filter_map(entry)
        .collect()
}

/// Projects cache their destinations under the prefix of the day, and would go on installing there.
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

/// The `add_test` lines of a directory and of those below it.
fn test_definitions(directory: &Path, lines: &mut Vec<String>) {
    let text = fs::read(directory.join("CTestTestfile.cmake")).unwrap_or_default();
    for line in String::from_utf8_lossy(&text).lines().map(str::trim) {
        match line.strip_prefix("subdirs(\"").and_then(|rest| rest.strip_suffix("\")")) {
            Some(inner) => test_definitions(&directory.join(inner), lines),
            None => lines.extend(line.starts_with("add_test(").then(|| line.to_owned())),
        }
    }
}

/// hone's own settings. On the command line, CMake would warn of each that a project does not use.
fn initial_cache(setup: &Setup<'_>) -> String {
    let mut entries = vec![
        ("CMAKE_EXPORT_COMPILE_COMMANDS".to_owned(), "ON".to_owned()),
        // So that programs do not name the build directory, and can be shared with another.
        ("CMAKE_BUILD_RPATH_USE_ORIGIN".to_owned(), "ON".to_owned()),
        // CMake 4 refuses older projects without this.
        ("CMAKE_POLICY_VERSION_MINIMUM".to_owned(), "3.5".to_owned()),
    ];
    let mut set = |name: &str, value: &str| entries.push((name.to_owned(), value.to_owned()));
    if let Some(lto) = setup.configuration.lto {
        set("CMAKE_INTERPROCEDURAL_OPTIMIZATION", if lto == Lto::Thin { "ON" } else { "OFF" });
        // Without this, a project that asks for a CMake before 3.9 silently gets no LTO.
        set("CMAKE_POLICY_DEFAULT_CMP0069", "NEW");
    }
    if !setup.configuration.packages.is_empty() {
        // So that installed programs still find the packages' shared libraries.
        set("CMAKE_INSTALL_RPATH_USE_LINK_PATH", "ON");
    }
    if let Some(toolchain) = &setup.compilers.toolchain {
        for prefix in ["CMAKE", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER"] {
            set(&format!("{prefix}_AR"), &toolchain.archiver.to_string_lossy());
            set(&format!("{prefix}_RANLIB"), &toolchain.ranlib.to_string_lossy());
        }
        toolchain.nm.iter().for_each(|nm| set("CMAKE_NM", &nm.to_string_lossy()));
        match &toolchain.scan_deps {
            Some(scanner) => set("CMAKE_CXX_COMPILER_CLANG_SCAN_DEPS", &scanner.to_string_lossy()),
            // CMake would scan all C++20 sources for modules, with a program that it has not found.
            None => set("CMAKE_CXX_SCAN_FOR_MODULES", "OFF"),
        }
    }
    entries
        .iter()
        .map(|(name, value)| format!("set({name} {} CACHE STRING \"\")\n", literal(value)))
        .collect()
}

/// Runs after each `project()`. Flags from the environment are lost on a project that overwrites
/// `CMAKE_C_FLAGS` or its linker flags, and these are not.
fn project_hook(setup: &Setup<'_>, flags: &[String], force_thin: bool) -> String {
    let compile: Vec<_> =
        flags.iter().cloned().chain(force_thin.then(|| THIN.to_owned())).collect();
    let linker =
        if setup.configuration.is_thin() { setup.compilers.linker_flags() } else { Vec::new() };
    let option = |command: &str, test: &str, flag: &String| {
        format!(
            "  {command}({})\n",
            literal(&format!("$<$<{test}:C,CXX>:{}>", flag.replace('>', "$<ANGLE-R>")))
        )
    };
    let compile_options =
        compile.iter().map(|flag| option("add_compile_options", "COMPILE_LANGUAGE", flag));
    let options: String = compile_options
        .chain(
            compile
                .iter()
                .chain(&linker)
                .map(|flag| option("add_link_options", "LINK_LANGUAGE", flag)),
        )
        .chain(setup.configuration.packages.iter().rev().map(|prefix| search_first(prefix)))
        .collect();
    if options.is_empty() {
        return options;
    }
    let users = setup.configuration.define("CMAKE_PROJECT_INCLUDE").map(|files| {
        format!(
            "foreach(file IN ITEMS {})\n  include(\"${{file}}\")\nendforeach()\n",
            files.split(';').map(literal).collect::<Vec<_>>().join(" ")
        )
    });
    format!(
        "if(NOT HONE_OPTIONS_ADDED)\n  set(HONE_OPTIONS_ADDED TRUE)\n{options}endif()\n{}",
        users.unwrap_or_default()
    )
}

/// The variables of the environment outlast a project that overwrites `CMAKE_PREFIX_PATH`, and reach its subprocesses.
/// A bare `#include <zlib.h>` or `-lz` must not find the system's either.
fn search_first(prefix: &Path) -> String {
    format!(
        r#"  set(HONE_PACKAGE {})
  list(INSERT CMAKE_PREFIX_PATH 0 "${{HONE_PACKAGE}}")
  set(ENV{{CMAKE_PREFIX_PATH}} "${{HONE_PACKAGE}}:$ENV{{CMAKE_PREFIX_PATH}}")
  set(ENV{{PKG_CONFIG_PATH}} "${{HONE_PACKAGE}}/lib/pkgconfig:${{HONE_PACKAGE}}/share/pkgconfig:$ENV{{PKG_CONFIG_PATH}}")
  if(IS_DIRECTORY "${{HONE_PACKAGE}}/include")
    list(INSERT CMAKE_C_STANDARD_INCLUDE_DIRECTORIES 0 "${{HONE_PACKAGE}}/include")
    list(INSERT CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES 0 "${{HONE_PACKAGE}}/include")
  endif()
  if(IS_DIRECTORY "${{HONE_PACKAGE}}/lib")
    link_directories(BEFORE "${{HONE_PACKAGE}}/lib")
  endif()
  if(CMAKE_FIND_ROOT_PATH OR CMAKE_SYSROOT)
    list(INSERT CMAKE_FIND_ROOT_PATH 0 "${{HONE_PACKAGE}}")
  endif()
"#,
        literal(&prefix.to_string_lossy())
    )
}

/// A bracket argument, inside which CMake expands nothing.
pub fn literal(text: &str) -> String {
    let fence = "=".repeat(1 + text.matches('=').count());
    format!("[{fence}[{text}]{fence}]")
}

/// CTest's numbers for the tests that `names` choose.
fn test_numbers(
    listing: &[u8],
    names: &[String],
    build: &Path,
    targets: &[Target],
) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Listing {
        tests: Vec<Test>,
    }
    #[derive(Deserialize)]
    struct Test {
        name: String,
        #[serde(default)]
        command: Vec<PathBuf>,
    }

    let Listing { tests } =
        serde_json::from_slice(listing).context("cannot read CTest's list of tests")?;
    let listed: Vec<_> = tests.iter().map(|test| (&test.name[..], &test.command[..])).collect();
    Ok(generator::choose_tests(&listed, names, build, targets)?
        .into_iter()
        .map(|index| (index + 1).to_string())
        .collect())
}
