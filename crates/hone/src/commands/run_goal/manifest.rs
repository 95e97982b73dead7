//! `build`, `run`, `test` and `install` in a project that has a Ninja manifest.

use crate::commands::goal::{End, Goal};
use crate::commands::project_build::ProjectBuild;
use anyhow::Result;
use hone_project::{emulator_for, variables};
use std::path::PathBuf;
use std::process::Command;

pub fn run_goal(build: &mut ProjectBuild, goal: &Goal) -> Result<End> {
    match goal {
        Goal::Build(targets) => {
            let preset = build.project.build_preset();
            let targets = if targets.is_empty() { &preset.targets } else { targets };
            if preset.cleans_first
                && !build.is_dry()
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
        Goal::Test(tests) => super::manifest_tests::test(build, tests),
        Goal::Install(prefix, _) => {
            let installer = build.project.install_command(prefix)?;
            match build.run(false, |project, manifest| project.resolve(manifest, &[]))? {
                0 => Ok(End::Command(installer)),
                status => Ok(End::Status(status)),
            }
        }
    }
}
