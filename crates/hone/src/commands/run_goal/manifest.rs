//! `build`, `run`, `test` and `install` in a project that has a Ninja manifest.

use crate::arguments::TestOptions;
use crate::commands::goal::{End, Goal};
use crate::commands::output::print;
use crate::commands::project_build::ProjectBuild;
use crate::testing::runner;
use anyhow::{Result, ensure};
use hone_project::{TestRun, emulator_for, variables};
use std::path::PathBuf;
use std::process::Command;

pub fn run_goal(build: &mut ProjectBuild, goal: &Goal) -> Result<End> {
    match goal {
        Goal::Build(targets) => {
            let preset = build.project.build_preset();
            let targets = if targets.is_empty() { &preset.targets } else { targets };
            if preset.cleans_first
                && let status @ 1.. = build.clean()?
            {
                return Ok(End::Status(status));
            }
            build.run(true, |project, manifest| project.resolve(manifest, targets)).map(End::Status)
        }
        Goal::Run(target, arguments) => {
            let (emulator, mut program) = (
                emulator_for(build.project.build_directory(), build.project.environment())?,
                PathBuf::new(),
            );
            let status = build.run(false, |project, manifest| {
                program = project.program(manifest, target)?;
                project.resolve(manifest, &[program.to_string_lossy().into_owned()])
            })?;
            if status != 0 {
                return Ok(End::Status(status));
            }
            let program = build.project.build_directory().join(program);
            let words = emulator.iter().map(PathBuf::from).chain([program]);
            let words: Vec<_> = words.collect();
            let mut command = Command::new(&words[0]);
            variables::restore(&mut command, build.project.environment())
                .args(&words[1..])
                .args(arguments);
            Ok(End::Command(command))
        }
        Goal::Test(tests) => test(build, tests),
        Goal::Install(prefix) => {
            let installer = build.project.install_command(prefix)?;
            match build.run(false, |project, manifest| project.resolve(manifest, &[]))? {
                0 => Ok(End::Command(installer)),
                status => Ok(End::Status(status)),
            }
        }
    }
}

fn test(build: &mut ProjectBuild, options: &TestOptions) -> Result<End> {
    let TestOptions { targets, arguments, exclude, timeout, junit, list, .. } = options;
    let has_options =
        *list || timeout.is_some() || junit.is_some() || exclude.len() + arguments.len() > 0;
    ensure!(
        build.project.has_test_runner() || !has_options,
        "a build.ninja does not say what its tests are, so `hone test` takes only targets there"
    );
    // The tests are known once the manifest is current, or else once their programs are built.
    let status =
        build.run(false, |project, manifest| match *list && !project.discovers_tests() {
            true => Ok(Vec::new()),
            false => project.test_prerequisites(manifest, targets),
        })?;
    let project = &build.project;
    if status != 0 || !project.has_test_runner() {
        return Ok(End::Status(status));
    }
    let (selection, sanitizes) =
        (options.selection(), !project.configuration().sanitizers().is_empty());
    let is_plain = targets.is_empty() && !has_options && !sanitizes;
    let (tests, chosen) =
        if is_plain { Default::default() } else { project.tests(selection, arguments)? };
    if *list {
        print(&options.listing(chosen.iter().map(|&it| &tests[it].name)));
        return Ok(End::Status(0));
    }
    let run = TestRun {
        tests: &tests,
        chosen: (!selection.is_empty()).then_some(&chosen),
        jobs: build.asked_test_jobs(),
        timeout: *timeout,
        wants_results: sanitizes || timeout.is_some() || junit.is_some(),
        arguments,
    };
    match run.wants_results {
        true => runner::run(project, &run, junit.as_deref(), &mut print).map(End::Status),
        false => project.test_command(&run).map(End::Command),
    }
}
