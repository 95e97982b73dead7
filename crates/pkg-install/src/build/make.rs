//! Packages that Make builds, with or without a `configure`.

use super::variables::Variables;
use super::{Build, wrappers};
use crate::Console;
use crate::log::Log;
use anyhow::{Result, bail};
use hone_cc::Os;
use std::process::Stdio;

pub fn run(build: &Build<'_>, log: &mut Log, console: &mut dyn Console) -> Result<()> {
    let (Build { plan, source, .. }, prefix) = (build, build.prefix.to_string_lossy());
    // Unquoted in a rule, such a path would be installed to, or removed, in pieces.
    let is_odd = |c: &char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"/._-+@~".contains(*c);
    if let Some(odd) = prefix.chars().find(is_odd) {
        bail!(
            "Make cannot install under {prefix}, which has {odd:?} in it\nhint: choose another directory with HONE_PKG_DIR"
        );
    }
    let mut variables = Variables::for_build(build)?;
    wrappers::provide(build, &mut variables)?;
    variables.apply(&plan.environment);
    let command =
        |name: &str| anyhow::Ok(variables.command(&variables.find_program(name)?, source));

    // A recipe that gives its prefix as `DESTDIR` would get it twice over.
    let sets_destination = variables.get("DESTDIR").is_some()
        || plan
            .build_targets
            .iter()
            .chain(&plan.install_targets)
            .any(|it| it.starts_with("DESTDIR="));
    let mut settings = Vec::new();
    if plan.system == "autotools" {
        if !source.join("configure").exists() {
            log.run("autoreconf", command("autoreconf")?.args(["--force", "--install"]), console)?;
        }
        // A zip file may not have kept the right to run it.
        let mut configure =
            command(if hone_cc::find_program(source.join("configure")).is_some() {
                "env"
            } else {
                "sh"
            })?;
        configure.arg("./configure").arg(format!("--prefix={prefix}"));
        configure.args(build.flavor.is_cross().then(|| format!("--host={}", host(build))));
        log.run("configuring", configure.args(&plan.arguments), console)?;
    } else if !sets_destination {
        settings.extend(["PREFIX", "prefix"].map(|name| format!("{name}={prefix}")));
    }
    let make = |jobs: usize| {
        let mut make = command("make")?;
        make.arg(format!("-j{jobs}")).args(&settings);
        anyhow::Ok(make)
    };
    log.run_alone(
        "the build",
        make(build.jobs())?.args(&plan.build_targets).env(wrappers::THROUGH_ENGINE, "1"),
        console,
    )?;
    // The variables among the targets would otherwise be lost, and all be built again without them.
    let assignments = || plan.build_targets.iter().filter(|it| it.contains('='));
    if build.runs_tests {
        let has = |target: &&str| {
            let said = make(1).ok().and_then(|mut it| {
                it.args(["--question", target]).stdin(Stdio::null()).output().ok()
            });
            said.is_none_or(|it| {
                !String::from_utf8_lossy(&it.stderr)
                    .contains(&format!("No rule to make target '{target}'."))
            })
        };
        match ["check", "test"].into_iter().find(has) {
            Some(target) => log.run_alone(
                "testing",
                make(build.jobs())?.args(assignments()).arg(target),
                console,
            )?,
            None => console.warn("its Makefile has no target `check` or `test`"),
        }
    }
    if !build.installs || plan.install_targets.is_empty() {
        return Ok(());
    }
    let mut install = make(1)?;
    install.args((!sets_destination).then(|| format!("DESTDIR={}", build.staging().display())));
    install.args(assignments());
    log.run("installing", install.args(&plan.install_targets), console)
}

/// As `config.sub` knows it.
fn host(build: &Build<'_>) -> String {
    match &build.flavor.tools.platform {
        platform if platform.os == Os::MacOs => format!("{}-apple-darwin", platform.arch),
        platform => platform.gnu_triple(),
    }
}
