//! `build`, `run`, `test` and `install` in a project that has a `BUILD.hone`.

use crate::arguments::TestOptions;
use crate::commands::goal::{End, Goal};
use crate::commands::output::print;
use crate::commands::project_build::ProjectBuild;
use crate::testing::{self, command_for};
use anyhow::{Context, Result, bail};
use hone_project::checkout::Linked;
use hone_rules::build_graph::{BuildFileGraph, Report};
use hone_rules::{CatalogTarget, Launch};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

pub fn run_goal(
    build: &mut ProjectBuild,
    build_files: &BuildFileGraph,
    goal: &Goal,
) -> Result<End> {
    // What portable rules have written may name sources by their link, and steps and tests may read it.
    let _linked = Linked::as_marked(build.project.build_directory()).map_err(anyhow::Error::msg)?;
    let status = match goal {
        Goal::Build(names) => {
            let mut commands = Vec::new();
            for command in
                names.iter().flat_map(|name| build_files.named(name)).flat_map(|it| &it.commands)
            {
                commands.extend((!commands.contains(&command)).then_some(command));
            }
            match build.run(commands.is_empty(), |_, manifest| {
                build_files.files(&mut manifest.graph, names)
            })? {
                0 if build.is_dry() => Ok(0),
                0 => run_in_turn(commands),
                status => Ok(status),
            }
        }
        Goal::Run(name, arguments) => {
            let target = build_files.runnable(name)?;
            let commands: Vec<_> = target.commands.iter().chain(&target.program).collect();
            ensure_runnable(target, &commands)?;
            let Some((last, others)) = commands.split_last() else { return Ok(End::Status(0)) };
            match build.run(false, |_, manifest| {
                Ok(BuildFileGraph::files_of(&mut manifest.graph, [target]))
            })? {
                0 => match run_in_turn(others.to_vec())? {
                    0 => {
                        let mut command = command_for(last)?;
                        command.args(arguments);
                        return Ok(End::Command(command));
                    }
                    status => Ok(status),
                },
                status => Ok(status),
            }
        }
        Goal::Test(options) => test(build, build_files, options),
        Goal::Install(prefix, how) => {
            let status = build
                .run(false, |_, manifest| build_files.files_to_install(&mut manifest.graph))?;
            let staging = build.project.environment().os_str("DESTDIR").filter(|it| !it.is_empty());
            let staging = PathBuf::from(staging.unwrap_or("/".as_ref()));
            if status == 0 {
                let progress = &mut build.reporter.progress;
                build_files.install((&staging, prefix), *how, &mut |report| match report {
                    Report::Installed(file) => progress.inform(&format!("installed {}", file.display())),
                    Report::NamesPackage(file, package) => progress.print_diagnostic(
                        "warning",
                        &format!(
                            "the users of {} need {package} where it is on this machine\n\
                             hint: a bundle can hold the packages in the `private_deps` of a shared library",
                            file.display()
                        ),
                    ),
                    Report::NamesCheckout(file) => progress.print_diagnostic(
                        "warning",
                        &format!("{} has a path of the checkout in it, from a flag, a command or a sanitizer", file.display()),
                    ),
                })?;
            }
            Ok(status)
        }
    };
    status.map(End::Status)
}

fn test(
    build: &mut ProjectBuild,
    build_files: &BuildFileGraph,
    options: &TestOptions,
) -> Result<i32> {
    let tests = build_files.tests(options.selection())?;
    if options.list {
        print(&options.listing(tests.iter().map(|(target, _)| &target.name)));
        return Ok(0);
    }
    tests.iter().try_for_each(|(target, test)| ensure_runnable(target, &[&test.launch]))?;
    match build.run(false, |_, manifest| {
        Ok(BuildFileGraph::files_of(&mut manifest.graph, tests.iter().map(|it| it.0)))
    })? {
        0 => {
            let junit = options.junit.as_ref().map(std::path::absolute).transpose()?;
            let source = build.project.source_directory().to_owned();
            let plan = testing::Plan {
                project: &build_files.catalog().project,
                source: &source,
                tests: &tests,
                options,
                junit: junit.as_deref(),
                jobs: build.test_jobs(),
                logs: &build.project.build_directory().join("test-logs"),
                sanitizes: !build_files.configuration().sanitizers().is_empty(),
            };
            build.observing(|_, recorder| plan.run(recorder, &mut print))?
        }
        status => Ok(status),
    }
}

/// Fails if the commands cannot run. Called before the build, which may be long.
fn ensure_runnable(target: &CatalogTarget, commands: &[&Launch]) -> Result<()> {
    match commands.iter().find_map(|command| command.why_not_runnable.as_ref()) {
        Some(why_not_runnable) => bail!("cannot run '{}': {why_not_runnable}", target.name),
        None => Ok(()),
    }
}

/// Returns the status of the first that fails.
fn run_in_turn(commands: Vec<&Launch>) -> Result<i32> {
    for launch in commands {
        let status = command_for(launch)?
            .status()
            .with_context(|| format!("cannot run {}", launch.arguments[0]))?;
        if !status.success() {
            return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1));
        }
    }
    Ok(0)
}
