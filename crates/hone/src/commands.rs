//! `hone`: from its arguments to one of its commands.

mod cache;
pub mod ci;
mod clean;
mod compile;
mod described;
mod directories;
mod doctor;
mod generated;
mod init;
mod link;
mod manual;
mod native_options;
pub mod optimize;
mod options;
mod output;
pub mod pkg;
mod project_build;
mod report;
mod watch;
mod why;

use crate::arguments::{Arguments, BuildOptions, Command, TestOptions};
use anyhow::{Context, Result};
use clap::FromArgMatches;
use directories::{
    built_directories, directories_to_explain, locate, locate_for, request, state_file_in, within,
};
use hone_engine::BuildError;
use hone_project::PresetKind;
use output::{complain, print};
use project_build::ProjectBuild;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process;

/// What a command that builds is for.
enum Goal {
    Build(Vec<String>),
    Run(String, Vec<OsString>),
    Test(TestOptions),
    Install(PathBuf),
}

impl Goal {
    fn preset_kind(&self) -> PresetKind {
        if matches!(self, Self::Test(_)) { PresetKind::Test } else { PresetKind::Build }
    }
}

/// How it ends.
enum End {
    Status(i32),
    /// With this command, whose status is to be hone's.
    Command(process::Command),
}

pub fn main() -> i32 {
    let matches = crate::help::command().try_get_matches();
    let status = match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
        Ok(arguments) => dispatch(arguments.command).and_then(output::check_printed),
        Err(usage) => Ok(output::explain_usage(&usage)),
    };
    status.unwrap_or_else(|error| complain(&error))
}

/// Returns the exit status.
fn dispatch(command: Command) -> Result<i32> {
    match command {
        Command::Configure { prefix, options } => {
            let prefix =
                prefix.map(std::path::absolute).transpose().context("cannot use the prefix")?;
            ProjectBuild::configure(&options, PresetKind::Configure, prefix.as_deref()).map(|_| 0)
        }
        Command::Build { targets, watch, options } => {
            carry_out(&options, Goal::Build(targets), watch)
        }
        Command::Run { target, arguments, watch, options } => {
            carry_out(&options, Goal::Run(target, arguments), watch)
        }
        Command::Test { tests, watch, options } => carry_out(&options, Goal::Test(tests), watch),
        Command::Install { prefix, options } => {
            let prefix = std::path::absolute(prefix).context("cannot use the prefix")?;
            carry_out(&options, Goal::Install(prefix), false)
        }
        Command::Ci(arguments) => ci::ci(&arguments),
        Command::Pkg(arguments) => pkg::pkg(&arguments),
        Command::Optimize(options) => optimize::optimize(&options),
        Command::BoltStep { arguments } => hone_optimize::bolt::run_step(&arguments).map(|()| 0),
        Command::Options { json, options } => options::options(&options, json),
        Command::Init { directory, cxx } => init::init(&directory, cxx),
        Command::Reference { name } => {
            print(&hone_rules::reference::markdown(name.as_deref()).map_err(anyhow::Error::msg)?);
            Ok(0)
        }
        Command::Doctor { source, json } => doctor::doctor(source.as_deref(), json),
        Command::Clean { project } => clean::clean(&project),
        Command::Why { file, json, project } => why::why(&project, &file, json),
        Command::Report(options) => report::report(&options),
        Command::Completions { shell, ninja } => manual::completions(shell, ninja),
        Command::Manual { directory } => manual::manual(&directory),
        Command::Cache { command, json, project } => cache::cache(command, &project, json),
        Command::Compile { command } => compile::compile(&command),
        Command::Link { jobs, command } => link::link(jobs, &command),
    }
}

fn carry_out(options: &BuildOptions, goal: Goal, watches: bool) -> Result<i32> {
    if watches {
        return watch::watch(options, goal);
    }
    let prefix = if let Goal::Install(prefix) = &goal { Some(prefix.as_path()) } else { None };
    let end = pursue(&mut ProjectBuild::configure(options, goal.preset_kind(), prefix)?, &goal)?;
    match end {
        End::Status(status) => Ok(status),
        End::Command(mut command) => become_command(&mut command),
    }
}

fn pursue(build: &mut ProjectBuild, goal: &Goal) -> Result<End> {
    match build.described.clone() {
        Some(description) => described::reach(build, &description, goal),
        None => generated::reach(build, goal),
    }
}

/// For a build that stands in for one command, which has said why it failed.
fn status_of_command(result: Result<(), BuildError>) -> Result<i32> {
    match result {
        Ok(()) => Ok(0),
        Err(error @ (BuildError::Failed { .. } | BuildError::Interrupted)) => Ok(error.exit_code()),
        Err(error) => Err(error.into()),
    }
}

/// Replaces hone with the command, so that its signals and its exit status are the user's.
fn become_command(command: &mut process::Command) -> Result<i32> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}
