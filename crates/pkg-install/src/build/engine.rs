//! The phases of a package that hone itself builds: one with CMake, Meson or a `BUILD.hone`.

use super::options::{self, Flags};
use super::variables::{LEAK_OPTIONS, Variables};
use super::{Build, DEPENDENCIES_FILE, is_plain, spell};
use crate::log::Log;
use anyhow::Result;
use hone_base::{MessageSink, OrCannot};
use hone_pkg::{Change, Phase};
use std::path::PathBuf;
use std::sync::Mutex;

pub fn variables(build: &Build<'_>) -> Result<Variables> {
    let (mut variables, given) =
        (Variables::for_build(build)?, build.work.0.join("dependencies.json"));
    std::fs::write(&given, serde_json::to_vec_pretty(&(build.libraries, build.tools))?)
        .or_cannot("write", &given)?;
    variables.set(DEPENDENCIES_FILE, given);
    for name in ["CC", "CXX"] {
        build.configuration.settings.variable(name).iter().for_each(|it| variables.set(name, it));
    }
    // Left to itself, a generator might choose another compiler than the one in the package's hash.
    let (tools, settings) = (&build.configuration.tools, &build.configuration.settings);
    if build.plan.system != "hone" && !build.configuration.is_cross() {
        for (name, command) in [("CC", &tools.cc), ("CXX", &tools.cxx)] {
            let exists = command
                .first()
                .and_then(|it| hone_cc::find_program(it, &build.configuration.environment))
                .is_some();
            if exists && settings.variable(name).is_none() {
                variables.set(name, spell(command));
            }
        }
    }
    // These variables work even if a project overwrites `CMAKE_C_FLAGS` or splits it at spaces.
    for name in
        ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].into_iter().filter(|_| build.plan.system != "hone")
    {
        variables.search(name, build.include_directories())?;
    }
    variables.apply(&build.plan.environment);
    let first = |(name, value): (&str, _)| Change::Prepend {
        name: name.into(),
        value,
        separator: " ".into(),
    };
    variables.apply(&flags(build)?.map(first));
    Ok(variables)
}

pub fn run(
    build: &Build<'_>,
    phase: Phase,
    staging: Option<PathBuf>,
    variables: &Variables,
    log: &mut Log,
    console: &mut dyn MessageSink,
) -> Result<()> {
    let (Build { plan, prefix, configuration, .. }, source) = (build, build.source()?);
    let hone = |name: &str| {
        let mut command = variables.command(&build.engine.program, &source);
        command.arg(name).arg("-B").arg(build.work.build());
        match name {
            "build" | "install" => build.in_parallel(&mut command),
            _ => command.arg(format!("-j{}", build.jobs())),
        };
        command
    };
    match phase {
        Phase::Autoreconf => Ok(()),
        Phase::Configure => {
            let (mut configure, settings) = (hone("configure"), &configuration.settings);
            configure.arg("-C").arg(&source).arg("--prefix").arg(prefix);
            configure.args(["--mode", configuration.mode().name()]);
            configure.args(["--lto", if settings.is_thin() { "thin" } else { "off" }]);
            configure.args(settings.sanitizers().iter().map(|it| format!("--sanitize={it}")));
            configure.args(settings.target.iter().map(|it| format!("--target={it}")));
            configure.args(options::of(plan, &flags(build)?, build.runs_tests));
            // CMake puts `LDFLAGS` before the objects, where a library has no effect.
            if let Some(libraries) = build.flags.get("ldlibs").filter(|_| plan.system == "cmake") {
                configure.args(
                    ["C", "CXX"].map(|it| format!("-DCMAKE_{it}_STANDARD_LIBRARIES={libraries}")),
                );
            }
            log.run("configuring", &configure, console)
        }
        Phase::Build => log.run("the build", hone("build").args(&plan.build_targets), console),
        Phase::Test => {
            // CTest and Meson take no job slots, so the packages' tests take turns.
            static TESTING: Mutex<()> = Mutex::new(());
            let _turn = hone_base::lock(&TESTING);
            let lenient =
                if plan.system == "cmake" { &["--", "--no-tests=ignore"][..] } else { &[] };
            log.run("testing", hone("test").args(lenient).env_remove(LEAK_OPTIONS), console)
        }
        Phase::Install => {
            let (mut whole, mut parts) = (hone("install"), hone("build"));
            let install = match &plan.install_targets[..] {
                [] => return Ok(()),
                [only] if only == "install" => whole.arg("--prefix").arg(prefix),
                targets => parts.args(targets),
            };
            log.run("installing", install.envs(staging.map(|it| ("DESTDIR", it))), console)
        }
    }
}

/// What every compile and link needs, with the user's own flags last.
fn flags(build: &Build<'_>) -> Result<Flags> {
    let (mut compile, backend) = build.configuration.tuning_flags(build.install_tree)?;
    let mut link = [compile.clone(), backend, build.run_path_flags()].concat();
    // A bare `#include <zlib.h>` or `-lz` would otherwise find the system's.
    if build.plan.system != "hone" {
        compile.extend(build.include_flags().filter(|it| is_plain(it)));
        link.extend(build.library_flags());
    }
    Ok([("CFLAGS", &compile), ("CXXFLAGS", &compile), ("LDFLAGS", &link)].map(|(name, own)| {
        let users = build.users_flags(name);
        (name, format!("{} {users}", spell(own)).trim().to_owned())
    }))
}
