//! The phases of a package that Make builds, with or without a `configure`.

use super::variables::{LEAK_OPTIONS, Variables};
use super::{Build, wrappers};
use crate::log::Log;
use anyhow::{Context, Result, bail};
use hone_base::MessageSink;
use hone_cc::Os;
use hone_pkg::Phase;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub fn variables(build: &Build<'_>) -> Result<Variables> {
    let mut variables = Variables::for_build(build)?;
    wrappers::provide(build, &mut variables)?;
    variables.apply(&build.plan.environment);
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
    let (plan, prefix, source) = (build.plan, build.prefix.display(), build.source()?);
    let (directory, has_configure) =
        (build.work.source().join(&plan.make_directory), plan.system == "autotools");
    // A recipe that gives its prefix as `DESTDIR` would get it twice over.
    let mut targets = plan.build_targets.iter().chain(&plan.install_targets);
    let sets_destination =
        variables.get("DESTDIR").is_some() || targets.any(|it| it.starts_with("DESTDIR="));
    let make = |is_parallel: bool| {
        let mut make = make(build, is_parallel, variables, &directory)?;
        if !has_configure && !sets_destination {
            make.args(["PREFIX", "prefix"].map(|name| format!("{name}={prefix}")));
        }
        anyhow::Ok(make)
    };
    // Later runs of Make need the same variables, or they would rebuild everything without them.
    let assignments = plan.build_targets.iter().filter(|it| it.contains('='));
    match phase {
        Phase::Autoreconf if has_configure && !source.join("configure").exists() => {
            let mut autoreconf = variables.command(&variables.find_program("autoreconf")?, &source);
            log.run("autoreconf", autoreconf.args(["--force", "--install"]), console)
        }
        Phase::Configure if has_configure => {
            std::fs::create_dir_all(&directory)
                .context("cannot create the directory of the build")?;
            let mut configure = configure(build, variables, &directory)?;
            configure.arg(format!("--prefix={prefix}")).args(&plan.arguments);
            log.run("configuring", &configure, console)
        }
        Phase::Build => {
            run_leniently("the build", make(true)?.args(&plan.build_targets), log, console)
        }
        Phase::Test => {
            let has = |target: &&str| {
                let asked = make(false).ok().and_then(|mut it| {
                    it.args(["--question", target]).stdin(Stdio::null()).output().ok()
                });
                let denial = format!("No rule to make target '{target}'.");
                asked.is_none_or(|it| !String::from_utf8_lossy(&it.stderr).contains(&denial))
            };
            let Some(target) = ["check", "test"].into_iter().find(has) else {
                console.warn("its Makefile has no target `check` or `test`");
                return Ok(());
            };
            log.run(
                "testing",
                make(true)?.args(assignments).arg(target).env_remove(LEAK_OPTIONS),
                console,
            )
        }
        Phase::Install if !plan.install_targets.is_empty() => {
            let (mut install, staging) = (make(false)?, staging.filter(|_| !sets_destination));
            install.args(staging.map(|it| format!("DESTDIR={}", it.display())));
            run_leniently(
                "installing",
                install.args(assignments).args(&plan.install_targets),
                log,
                console,
            )
        }
        _ => Ok(()),
    }
}

/// A newer compiler has new warnings, so if one stops Make, it goes on without `-Werror`. It does not
/// start so, since a Makefile's own trials of the compiler may rely on that flag.
pub fn run_leniently(
    step: &str,
    make: &mut Command,
    log: &mut Log,
    console: &mut dyn MessageSink,
) -> Result<()> {
    match log.run(step, make, console) {
        Err(_)
            if ["[-Werror=", "[-Werror,", "[-Werror]"]
                .iter()
                .any(|it| log.excerpt().contains(it)) =>
        {
            console.warn("a warning has stopped its build, which goes on without -Werror");
            log.run(step, make.env(wrappers::LENIENCE, "-Wno-error"), console)
        }
        ran => ran,
    }
}

pub fn make(
    build: &Build<'_>,
    is_parallel: bool,
    variables: &Variables,
    directory: &Path,
) -> Result<Command> {
    check_prefix(build)?;
    let mut make = variables.command(&variables.find_program("make")?, directory);
    if is_parallel { build.in_parallel(&mut make) } else { make.arg("-j1") }
        .env(wrappers::THROUGH_ENGINE, "1");
    Ok(make)
}

/// The command for `configure`: with Autotools the package's own, else the one in `directory`.
pub fn configure(build: &Build<'_>, variables: &Variables, directory: &Path) -> Result<Command> {
    check_prefix(build)?;
    let is_standard = build.plan.system == "autotools";
    let is_here = !is_standard || directory.canonicalize().ok() == Some(build.source()?);
    let script = if is_here { "./configure".into() } else { build.source()?.join("configure") };
    // A zip file may have lost the script's execute permission.
    let runner = if hone_cc::is_executable(&directory.join(&script)) { "env" } else { "sh" };
    let mut configure = variables.command(&variables.find_program(runner)?, directory);
    configure.arg(script);
    configure.args(
        (is_standard && build.configuration.is_cross()).then(|| format!("--host={}", host(build))),
    );
    Ok(configure)
}

/// Makefiles do not quote the prefix, so they would split a path with special characters.
fn check_prefix(build: &Build<'_>) -> Result<()> {
    let prefix = build.prefix.to_string_lossy();
    let is_odd = |c: &char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"/._-+@~".contains(*c);
    if let Some(odd) = prefix.chars().find(is_odd) {
        bail!(
            "Make cannot install under {prefix}, which has {odd:?} in it\nhint: choose another directory with HONE_PKG_DIR"
        );
    }
    Ok(())
}

/// The target's triple, as `config.sub` spells it.
fn host(build: &Build<'_>) -> String {
    match &build.configuration.tools.platform {
        platform if platform.os == Os::MacOs => format!("{}-apple-darwin", platform.arch),
        platform => platform.gnu_triple(),
    }
}
