//! Driving Meson.

mod test;

use crate::generator::{
    self, FAT_OBJECTS, Generator, Place, Setup, Target, Test, TestResult, TestRun, defines, joined,
    links_with_fortran, read_json,
};
use crate::{Configuration, Lto};
use anyhow::Result;
use hone_base::layout::STATE_DIRECTORY;
use hone_base::{Environment, path, publish, shell};
use hone_cc::has_shared_libraries;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Meson;

impl Generator for Meson {
    fn program(&self) -> &'static str {
        "meson"
    }

    fn source_file(&self) -> &'static str {
        "meson.build"
    }

    fn variables(&self) -> &'static [&'static str] {
        &["CPPFLAGS", "CC_LD", "CXX_LD", "AR", "FC", "FFLAGS"]
    }

    fn source_of(&self, build: &Path) -> Option<PathBuf> {
        let info: serde_json::Value = read_json(&build.join("meson-info/meson-info.json")).ok()?;
        info["directories"]["source"].as_str().map(PathBuf::from)
    }

    fn can_update(&self, from: &Configuration, to: &Configuration) -> bool {
        to.has_same_tools_as(from)
    }

    fn configure(&self, setup: &Setup<'_>) -> Result<()> {
        let needs_fat = || setup.configuration.is_thin() && links_with_fortran(setup.place.build);
        let is_fat = needs_fat();
        let names = &setup.compiler_names();
        run_meson(setup, setup.fresh, is_fat, names)?;
        if needs_fat() != is_fat {
            run_meson(setup, true, !is_fat, names)?;
        }
        let defines = with_flags_of_packages(setup)?;
        if defines == setup.configuration.defines {
            return Ok(());
        }
        let configuration = &Configuration { defines, ..setup.configuration.clone() };
        let place = Place { variant: None, ..setup.place };
        run_meson(&Setup { place, configuration, ..*setup }, false, needs_fat(), names)
    }

    fn set_options(&self, place: &Place<'_>, configuration: &Configuration) -> Result<()> {
        if configuration.defines.is_empty() {
            return Ok(());
        }
        let mut command = place.command("meson", "meson")?;
        generator::run(command.arg("configure").args(defines(configuration)).arg(place.build))
    }

    fn targets(&self, &Place { build, .. }: &Place<'_>) -> Result<Vec<Target>> {
        #[derive(Deserialize)]
        struct Details {
            name: String,
            r#type: String,
            filename: Vec<PathBuf>,
        }

        let listed: Vec<Details> = read_json(&build.join("meson-info/intro-targets.json"))?;
        let relative = |file: PathBuf| file.strip_prefix(build).map(Path::to_owned).unwrap_or(file);
        let target = |details: Details| Target {
            name: details.name,
            files: details.filename.into_iter().map(relative).collect(),
            is_program: details.r#type == "executable",
            kind: details.r#type,
        };
        Ok(listed.into_iter().map(target).collect())
    }

    fn test_prerequisites(&self, _: &Place<'_>, _names: &[String]) -> Result<Vec<PathBuf>> {
        Ok(vec!["all".into(), "meson-test-prereq".into()])
    }

    fn tests(&self, place: &Place<'_>, arguments: &[OsString]) -> Result<Vec<Test>> {
        test::list(place, arguments)
    }

    fn can_wrap_tests(&self, place: &Place<'_>, tests: &[Test], arguments: &[OsString]) -> bool {
        !tests.iter().any(Test::changes_loader) && test::can_wrap(place, arguments)
    }

    fn test(&self, place: &Place<'_>, run: &TestRun<'_>) -> Result<Command> {
        test::command(place, run)
    }

    fn test_results(&self, place: &Place<'_>, run: &TestRun<'_>) -> Result<Vec<TestResult>> {
        test::results(place, run)
    }

    fn install(&self, place: &Place<'_>, _prefix: &Path) -> Result<Command> {
        let mut command = place.command("meson", "meson")?;
        command.args(["install", "--no-rebuild", "-C"]).arg(place.build);
        Ok(command)
    }
}

/// With `is_fat`, objects of C and C++ get native code beside their bitcode. `names` are as for [`Setup::run`].
fn run_meson(setup: &Setup<'_>, fresh: bool, is_fat: bool, names: &[String]) -> Result<()> {
    let Setup { place, configuration, compilers, .. } = setup;
    let mut command = place.command("meson", "meson")?;
    command.arg("setup").arg(place.build).arg(place.source);
    if fresh {
        // Meson's own `--wipe` would also take every object, and the lock that we hold.
        let _ = std::fs::remove_dir_all(place.build.join("meson-private"));
        if let Some(binaries) = machine_file(setup) {
            // It comes first, so that the user's own files override it.
            let file = place.build.join(STATE_DIRECTORY).join("toolchain.ini");
            publish(&file, binaries.as_bytes())?;
            command.arg(joined("--native-file=", &file));
            command.args(configuration.cross_files.first().map(|_| joined("--cross-file=", &file)));
        }
        command.args(configuration.cross_files.iter().map(|file| joined("--cross-file=", file)));
        command.args(configuration.native_files.iter().map(|file| joined("--native-file=", file)));
    } else {
        command.arg("--reconfigure");
    }
    compilers.set_environment(&mut command, &[]);
    for name in ["CFLAGS", "CXXFLAGS"].into_iter().filter(|_| is_fat) {
        let flags = configuration.variable(name).unwrap_or_default();
        command.env(name, format!("{FAT_OBJECTS} {flags}"));
    }
    if configuration.is_thin() {
        // Meson would give GCC's own kind of LTO to gfortran, which lld cannot read.
        let users = configuration.variable("FFLAGS").unwrap_or_default();
        command.env("FFLAGS", format!("-fno-lto {users}"));
    }
    search_packages(&mut command, configuration, setup.place.environment)?;
    let linker_options = linker_options(setup, &command);
    command.args(linker_options);
    command.args(configuration.mode.map(|mode| format!("-Dbuildtype={}", mode.meson_name())));
    command.args(match configuration.lto {
        Some(Lto::Thin) => &["-Db_lto=true", "-Db_lto_mode=thin"][..],
        Some(Lto::Off) => &["-Db_lto=false"],
        None => &[],
    });
    if let sanitizers @ [_, ..] = configuration.sanitizers() {
        // Clang links a sanitizer's runtime into programs only, which leaves libraries with undefined symbols.
        command.arg(format!("-Db_sanitize={}", sanitizers.join(","))).arg("-Db_lundef=false");
    }
    let prefix = configuration.prefix.iter().map(|prefix| joined("-Dprefix=", prefix));
    // Meson has no option for `docdir`.
    let directories = configuration.directories.iter().filter(|it| it.0 != "docdir");
    command
        .args(defines(configuration))
        .args(directories.map(|(name, value)| format!("-D{name}={value}")))
        .args(prefix)
        .args(search_options(configuration, setup.place.environment));
    match setup.run(command.args(&configuration.generator_arguments), place.build, names)? {
        true => Ok(()),
        false => run_meson(setup, true, is_fat, &[]),
    }
}

/// `LDFLAGS` would take lld's flags to every language. An option replaces that variable for one
/// language, so it has to repeat what `command` has in the variables that Meson gives to links.
fn linker_options(setup: &Setup<'_>, command: &Command) -> Vec<String> {
    let (ours, configuration) = (setup.compilers.linker_flags(), setup.configuration);
    let variable = |name: &str| {
        let value = command.get_envs().find(|it| it.0 == name).and_then(|it| it.1);
        value.unwrap_or_default().to_string_lossy().into_owned()
    };
    let option = |(name, flags): (&str, &str)| {
        let theirs = ["LDFLAGS", flags, "CPPFLAGS"].map(variable);
        let words: Vec<_> = ours.iter().map(shell::quote_text).chain(theirs).collect();
        format!("-D{name}={}", words.join(" ").trim())
    };
    let languages = [("c_link_args", "CFLAGS"), ("cpp_link_args", "CXXFLAGS")].into_iter();
    let is_open = |it: &(&str, _)| !ours.is_empty() && configuration.define(it.0).is_none();
    languages.filter(is_open).map(option).collect()
}

/// The packages' search paths, as options so that they outlast a regeneration. The user's own follow.
fn search_options(configuration: &Configuration, environment: &Environment) -> Vec<String> {
    let option = |name: &str, folders: &[&str]| {
        let prefixes = configuration.packages.iter();
        let ours = prefixes.flat_map(|prefix| folders.iter().map(|it| prefix.join(it)));
        let variable = environment
            .text(name.to_uppercase())
            .map(String::from)
            .filter(|_| configuration.target.is_none());
        let defined = configuration.define(name).map(|it| it.replace(',', ":"));
        let users = defined.or(variable).unwrap_or_default();
        let all = ours.chain(users.split(':').filter(|it| !it.is_empty()).map(PathBuf::from));
        let quoted = all.map(|it| serde_json::Value::from(it.to_string_lossy()).to_string());
        format!("-D{name}=[{}]", quoted.collect::<Vec<_>>().join(","))
    };
    if configuration.packages.is_empty() {
        return Vec::new();
    }
    let pkg_config = option("pkg_config_path", &["lib/pkgconfig", "share/pkgconfig"]);
    vec![pkg_config, option("cmake_prefix_path", &[""])]
}

/// Those for compiles, and those for links.
fn flags_of_packages(configuration: &Configuration) -> (Vec<OsString>, Vec<OsString>) {
    let existing = |name: &'static str| {
        configuration.packages.iter().map(move |it| it.join(name)).filter(|it| it.is_dir())
    };
    let run_paths =
        existing("lib").filter(|it| has_shared_libraries(it)).map(|it| joined("-Wl,-rpath,", &it));
    let link = existing("lib").map(|it| joined("-L", &it)).chain(run_paths);
    (existing("include").map(|it| joined("-I", &it)).collect(), link.collect())
}

/// An option such as `c_args`, of the user or of the project, replaces the variable that has the packages'
/// flags, and the system's copy would be used. Returns the user's options, with those flags in any that has lost them.
fn with_flags_of_packages(setup: &Setup<'_>) -> Result<BTreeMap<String, String>> {
    let (mut defines, (compile, link)) =
        (setup.configuration.defines.clone(), flags_of_packages(setup.configuration));
    if compile.is_empty() && link.is_empty() {
        return Ok(defines);
    }
    let options: Vec<serde_json::Value> =
        read_json(&setup.place.build.join("meson-info/intro-buildoptions.json"))?;
    for (name, ours) in [
        ("c_args", &compile),
        ("cpp_args", &compile),
        ("c_link_args", &link),
        ("cpp_link_args", &link),
    ] {
        let value =
            options.iter().find(|it| it["name"] == name).and_then(|it| it["value"].as_array());
        let ours =
            Vec::from_iter(ours.iter().map(|it| serde_json::Value::from(it.to_string_lossy())));
        if let Some(theirs) = value.filter(|theirs| !ours.iter().all(|it| theirs.contains(it))) {
            defines.insert(
                name.into(),
                serde_json::Value::from([ours, theirs.clone()].concat()).to_string(),
            );
        }
    }
    Ok(defines)
}

/// `has_header`, `find_library` and `find_program` know no prefixes.
fn search_packages(
    command: &mut Command,
    configuration: &Configuration,
    environment: &Environment,
) -> Result<()> {
    let existing = |name: &'static str| {
        configuration.packages.iter().map(move |it| it.join(name)).filter(|it| it.is_dir())
    };
    let (compile, link) = flags_of_packages(configuration);
    for (name, flags) in [("CFLAGS", &compile), ("CXXFLAGS", &compile), ("LDFLAGS", &link)] {
        let old = command.get_envs().find(|it| it.0 == name).and_then(|it| it.1);
        let words =
            flags.iter().map(shell::quote).chain(old.map(|it| it.as_encoded_bytes().into()));
        let value = bstr::join(" ", words);
        if !flags.is_empty() {
            command.env(name, path::from_bytes(&value));
        }
    }
    if configuration.target.is_none() && existing("bin").next().is_some() {
        let old = environment.os_str("PATH").unwrap_or_default();
        command
            .env("PATH", std::env::join_paths(existing("bin").chain(std::env::split_paths(old)))?);
    }
    Ok(())
}

/// Unlike variables, a machine file still applies when Meson regenerates. It would otherwise turn
/// to an unversioned `llvm-ar`, which may be too old for the bitcode.
fn machine_file(setup: &Setup<'_>) -> Option<String> {
    let toolchain = setup.compilers.toolchain.as_ref()?;
    let unless_set =
        |variable, program| setup.configuration.variable(variable).is_none().then_some(program);
    let linker_flags = setup.compilers.linker_flags();
    let lld = linker_flags.first().map(|_| Path::new("lld"));
    let binaries = [
        ("c", unless_set("CC", &*toolchain.clang)),
        ("cpp", unless_set("CXX", &*toolchain.clang_cxx)),
        ("c_ld", lld),
        ("cpp_ld", lld),
        ("ar", Some(&*toolchain.archiver)),
        ("nm", toolchain.nm.as_deref()),
    ];
    let line = |(name, program): (&str, Option<&Path>)| {
        Some(format!("{name} = '''{}'''\n", program?.display()))
    };
    Some(format!("[binaries]\n{}", binaries.into_iter().filter_map(line).collect::<String>()))
}
