//! `build`, `run`, `test` and `install` in a project that has a Ninja manifest.

use super::project_build::ProjectBuild;
use super::{End, Goal};
use crate::arguments::TestOptions;
use anyhow::{Result, ensure};
use hone_project::emulator_for;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn reach(build: &mut ProjectBuild, goal: &Goal) -> Result<End> {
    match goal {
        Goal::Build(targets) => {
            build.run(true, |project, manifest| project.resolve(manifest, targets)).map(End::Status)
        }
        Goal::Run(target, arguments) => {
            let (emulator, mut program) =
                (emulator_for(build.project.build_directory())?, PathBuf::new());
            let status = build.run(false, |project, manifest| {
                program = project.program(manifest, target)?;
                project.resolve(manifest, &[program.to_string_lossy().into_owned()])
            })?;
            if status != 0 {
                return Ok(End::Status(status));
            }
            let words = emulator
                .iter()
                .map(PathBuf::from)
                .chain([build.project.build_directory().join(program)]);
            let words: Vec<_> = words.collect();
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).args(arguments);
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
    let hint = "hint: what follows `--` goes to ctest or meson test";
    ensure!(
        exclude.is_empty() && !list,
        "--exclude and --list are for projects with a BUILD.hone\n{hint}"
    );
    let status =
        build.run(false, |project, manifest| project.test_prerequisites(manifest, targets))?;
    let runner = (status == 0)
        .then(|| build.project.test_command(targets, build.test_jobs()))
        .transpose()?;
    let Some(mut runner) = runner.flatten() else { return Ok(End::Status(status)) };
    let is_ctest = Path::new(runner.get_program()).ends_with("ctest");
    ensure!(
        is_ctest || (timeout.is_none() && junit.is_none()),
        "meson test has no --timeout or --junit\n{hint}"
    );
    runner.args(timeout.iter().flat_map(|seconds| ["--timeout".into(), seconds.to_string()]));
    if let Some(file) = junit {
        runner.arg("--output-junit").arg(std::path::absolute(file)?);
    }
    runner.args(arguments);
    Ok(End::Command(runner))
}
