//! The phases of a package that hone itself builds: one with CMake, Meson or a `BUILD.hone`.

use super::options::{self, Flags};
use super::variables::{LEAKS, Variables};
use super::{Build, GIVEN, is_plain, spell};
use crate::Console;
use crate::log::Log;
use anyhow::{Context, Result};
use hone_pkg::{Change, Phase};
use std::path::PathBuf;

pub fn variables(build: &Build<'_>) -> Result<Variables> {
    let (mut variables, given) =
        (Variables::for_build(build)?, build.work.0.join("dependencies.json"));
    std::fs::write(&given, serde_json::to_vec_pretty(&(build.libraries, build.tools))?)
        .with_context(|| format!("cannot write {}", given.display()))?;
    variables.set(GIVEN, given);
    for name in ["CC", "CXX"] {
        build.flavor.configuration.variable(name).iter().for_each(|it| variables.set(name, it));
    }
    // Left to itself, a generator might choose another compiler than the one in the package's hash.
    let (tools, configuration) = (&build.flavor.tools, &build.flavor.configuration);
    if build.plan.system != "hone" && !build.flavor.is_cross() {
        for (name, command) in [("CC", &tools.cc), ("CXX", &tools.cxx)] {
            let exists = command.first().and_then(hone_cc::find_program).is_some();
            if exists && configuration.variable(name).is_none() {
                variables.set(name, spell(command));
            }
        }
    }
    // These outlast a project that overwrites `CMAKE_C_FLAGS`, or that splits it at its spaces.
    for name in
        ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].into_iter().filter(|_| build.plan.system != "hone")
    {
        variables.search(name, build.include_folders())?;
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
    console: &mut dyn Console,
) -> Result<()> {
    let (Build { plan, prefix, flavor, .. }, source) = (build, build.source()?);
    let hone = |name: &str| {
        let mut command = variables.command(&build.engine.program, &source);
        command.arg(name).arg("-B").arg(build.work.build()).arg(format!("-j{}", build.jobs()));
        command
    };
    match phase {
        Phase::Autoreconf => Ok(()),
        Phase::Configure => {
            let (mut configure, configuration) = (hone("configure"), &flavor.configuration);
            configure.arg("-C").arg(&source).arg("--prefix").arg(prefix);
            configure.args(["--mode", flavor.mode().name()]);
            configure.args(["--lto", if configuration.is_thin() { "thin" } else { "off" }]);
            configure.args(configuration.sanitizers().iter().map(|it| format!("--sanitize={it}")));
            configure.args(configuration.target.iter().map(|it| format!("--target={it}")));
            configure.args(options::of(plan, &flags(build)?, build.runs_tests));
            log.run("configuring", &configure, console)
        }
        Phase::Build => {
            log.run_alone("the build", hone("build").args(&plan.build_targets), console)
        }
        Phase::Test => {
            let lenient =
                if plan.system == "cmake" { &["--", "--no-tests=ignore"][..] } else { &[] };
            log.run_alone("testing", hone("test").args(lenient).env_remove(LEAKS), console)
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
    let (mut compile, backend) = build.flavor.tuning_flags(build.site)?;
    let mut link = [compile.clone(), backend, build.run_path_flags()].concat();
    // A bare `#include <zlib.h>` or `-lz` would otherwise find the system's.
    if build.plan.system != "hone" {
        compile.extend(build.include_flags().filter(|it| is_plain(it)));
        link.extend(build.library_flags());
    }
    Ok([("CFLAGS", &compile), ("CXXFLAGS", &compile), ("LDFLAGS", &link)].map(|(name, own)| {
        let users = build.flavor.configuration.variable(name).unwrap_or_default();
        (name, format!("{} {users}", spell(own)).trim().to_owned())
    }))
}
