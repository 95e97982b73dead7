//! `hone`: from its arguments to one of its commands.

mod cache;
mod ci;
mod clean;
mod directories;
mod doctor;
mod goal;
mod init;
mod manual;
mod native_options;
mod optimize;
mod options;
mod output;
mod pkg;
mod profile_use;
mod project_build;
mod report;
mod run_goal;
mod targets;
mod watch;
mod why;

use crate::arguments::{Arguments, BuildOptions, Command};
use anyhow::{Context, Result};
use clap::FromArgMatches;
use goal::{End, Goal, become_command};
use hone_base::{Environment, Fault};
use hone_project::PresetKind;
use hone_rules::build_graph::InstallOptions;
use hone_session::{Parallelism, launcher, unlimited_if_zero};
use output::{complain, print};
use project_build::ProjectBuild;
use run_goal::run_goal;
use std::ffi::OsString;
use std::process;

pub fn main() -> i32 {
    let environment = &hone_os::environment();
    hone_session::start_debug_log(environment);
    // Make starts a launcher for every object, so that does not wait for the parser of arguments.
    let words: Vec<_> = std::env::args_os().collect();
    if let Some(status) = launcher::run_as_link(&words, environment) {
        return status;
    }
    if let [_, verb, command @ ..] = &words[..]
        && verb == "compile"
        && command.first().is_some_and(|it| !it.as_encoded_bytes().starts_with(b"-"))
    {
        return launcher::run(command, environment);
    }
    let matches = crate::help::command().try_get_matches();
    let status = match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
        Ok(arguments) => dispatch(arguments.command, environment).and_then(output::check_printed),
        Err(usage) => Ok(output::explain_usage(&usage)),
    };
    status.unwrap_or_else(|error| {
        log::error!("{:?} is at fault: {error:#}", Fault::of(&*error));
        complain(&error)
    })
}

/// Returns the exit status.
fn dispatch(command: Command, environment: &Environment) -> Result<i32> {
    match command {
        Command::Configure { prefix, mut options, directories } => {
            options.project.directories = directories.0;
            let prefix =
                prefix.map(std::path::absolute).transpose().context("cannot use the prefix")?;
            ProjectBuild::configure(&options, PresetKind::Configure, prefix.as_deref(), environment)
                .map(|_| 0)
        }
        Command::Build { targets, dry_run: true, options, .. } => {
            let mut build =
                ProjectBuild::configure(&options, PresetKind::Build, None, environment)?;
            build.make_dry()?;
            finish(run_goal(&mut build, &Goal::Build(targets))?)
        }
        Command::Build { targets, watch, options, .. } => {
            execute_goal(&options, Goal::Build(targets), watch, environment)
        }
        Command::Run { target, arguments, watch, options } => {
            execute_goal(&options, Goal::Run(target, arguments), watch, environment)
        }
        Command::Test { tests, watch, options } => {
            execute_goal(&options, Goal::Test(tests), watch, environment)
        }
        Command::Install { prefix, bundle, separate_debug, mut options, directories } => {
            options.project.directories = directories.0;
            let how = InstallOptions { bundles: bundle, separates_debug: separate_debug };
            let prefix = std::path::absolute(prefix).context("cannot use the prefix")?;
            execute_goal(&options, Goal::Install(prefix, how), false, environment)
        }
        Command::Ci(arguments) => ci::ci(&arguments, environment),
        Command::Pkg(arguments) => pkg::pkg(&arguments, environment),
        Command::Optimize(options) => optimize::optimize(&options, environment),
        Command::BoltStep { arguments } => hone_optimize::bolt::run_step(&arguments).map(|()| 0),
        Command::Options { json, options } => options::options(&options, json, environment),
        Command::Targets(options) => targets::targets(&options, environment),
        Command::Init { directory, cxx } => init::init(&directory, cxx),
        Command::Reference { name } => {
            print(&hone_rules::reference::markdown(name.as_deref()).map_err(anyhow::Error::msg)?);
            Ok(0)
        }
        Command::Doctor { source, json } => doctor::doctor(source.as_deref(), json, environment),
        Command::Clean { project } => clean::clean(&project, environment),
        Command::Why { file, json, project } => why::why(&project, &file, json, environment),
        Command::Report(options) => report::report(&options, environment),
        Command::Completions { shell, ninja } => manual::completions(shell, ninja),
        Command::Manual { directory } => manual::manual(&directory),
        Command::Cache { command, json, project } => {
            cache::cache(command, &project, json, environment)
        }
        Command::Compile { command } => Ok(launcher::run(&command, environment)),
        Command::Link { jobs, command } => {
            let parallelism = Parallelism { jobs: jobs.map(unlimited_if_zero), load: None };
            run_unless_done(hone_session::link(&command, parallelism, environment)?, &command)
        }
    }
}

fn execute_goal(
    options: &BuildOptions,
    goal: Goal,
    watches: bool,
    environment: &Environment,
) -> Result<i32> {
    if watches {
        let project =
            directories::locate_for(&options.project, goal.preset_kind(), None, environment);
        anyhow::ensure!(
            !project.is_ok_and(|it| it.is_built_by_make()),
            "--watch needs to know what a build reads, and only Make knows that of this project"
        );
        return watch::watch(options, goal, environment);
    }
    let prefix = if let Goal::Install(prefix, _) = &goal { Some(prefix.as_path()) } else { None };
    finish(run_goal(
        &mut ProjectBuild::configure(options, goal.preset_kind(), prefix, environment)?,
        &goal,
    )?)
}

fn finish(end: End) -> Result<i32> {
    match end {
        End::Status(status) => Ok(status),
        End::Command(mut command) => become_command(&mut command),
    }
}

/// A command that hone cannot stand in for runs as it is, so that `CC="hone link -- clang"` works.
fn run_unless_done(status: Option<i32>, command: &[OsString]) -> Result<i32> {
    status
        .map_or_else(|| become_command(process::Command::new(&command[0]).args(&command[1..])), Ok)
}
