//! `hone`: from its arguments to one of its commands.

mod cache;
mod clean;
mod link;
mod project_build;
mod why;

use crate::arguments::{Arguments, Command, ProjectOptions};
use crate::environment::ninja_program;
use anyhow::{Context, Result};
use clap::Parser;
use hone_project::{Configuration, Project};
use project_build::ProjectBuild;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process;

pub fn main() -> i32 {
    let arguments = Arguments::parse();
    dispatch(arguments.command).unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "hone: error: {error:#}");
        1
    })
}

/// Returns the exit status.
fn dispatch(command: Command) -> Result<i32> {
    match command {
        Command::Build { targets, options } => {
            let mut build = ProjectBuild::configure(&options, None)?;
            build.run(true, |project, manifest| project.resolve(manifest, &targets))
        }
        Command::Run { target, arguments, options } => {
            let (mut build, mut program) =
                (ProjectBuild::configure(&options, None)?, PathBuf::new());
            let status = build.run(false, |project, manifest| {
                program = project.program(manifest, &target)?;
                project.resolve(manifest, &[program.to_string_lossy().into_owned()])
            })?;
            if status != 0 {
                return Ok(status);
            }
            become_command(
                process::Command::new(build.project.build_directory().join(program))
                    .args(arguments),
            )
        }
        Command::Test { targets, arguments, options } => {
            let mut build = ProjectBuild::configure(&options, None)?;
            match build
                .run(false, |project, manifest| project.test_prerequisites(manifest, &targets))?
            {
                0 if let Some(mut runner) =
                    build.project.test_command(&targets, build.test_jobs())? =>
                {
                    become_command(runner.args(arguments))
                }
                status => Ok(status),
            }
        }
        Command::Install { prefix, options } => {
            let prefix = std::path::absolute(prefix).context("cannot use the prefix")?;
            let mut build = ProjectBuild::configure(&options, Some(&prefix))?;
            let mut installer = build.project.install_command(&prefix)?;
            match build.run(false, |project, manifest| project.resolve(manifest, &[]))? {
                0 => become_command(&mut installer),
                status => Ok(status),
            }
        }
        Command::Clean { project } => clean::clean(&project),
        Command::Why { file, project } => why::why(&project, &file),
        Command::Cache { command, project } => cache::cache(command, &project),
        Command::Link { jobs, command } => link::link(jobs, &command),
    }
}

fn locate(options: &ProjectOptions, prefix: Option<&Path>) -> Result<Project> {
    let set = |name: &'static str| {
        Some((name.to_owned(), std::env::var_os(name)?.to_string_lossy().into_owned()))
    };
    let variables = Configuration::VARIABLES.into_iter().filter_map(set).collect();
    let request =
        Configuration { variables, prefix: prefix.map(Path::to_owned), ..options.configuration()? };
    Project::locate(options.source.as_deref(), options.build.as_deref(), request, &ninja_program()?)
}

/// The build directory that the options name, or else all of the project's, if they have a manifest.
fn built_directories(options: &ProjectOptions) -> Result<Vec<PathBuf>> {
    let project = locate(options, None)?;
    let mut directories =
        match options.build.is_some() || options.configuration()? != Configuration::default() {
            true => vec![project.build_directory().to_owned()],
            false => project.default_build_directories(),
        };
    directories.retain(|directory| directory.join("build.ninja").exists());
    Ok(directories)
}

/// A closed pipe must not turn into a panic.
fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

/// Replaces hone with the command, so that its signals and its exit status are the user's.
fn become_command(command: &mut process::Command) -> Result<i32> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Runs `work` in `directory`, since a manifest's paths are relative to its own.
fn within<T>(directory: &Path, work: impl FnOnce() -> T) -> Result<T> {
    let enter = |directory: &Path| {
        std::env::set_current_dir(directory)
            .with_context(|| format!("cannot enter {}", directory.display()))
    };
    let start = std::env::current_dir().context("cannot find the current directory")?;
    enter(directory)?;
    let result = work();
    enter(&start).map(|()| result)
}
