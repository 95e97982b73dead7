//! `hone`: from its arguments to one of its commands.

mod cache;
pub mod ci;
mod clean;
mod compile;
mod described;
mod doctor;
mod generated;
mod init;
mod link;
mod manual;
pub mod optimize;
mod options;
pub mod pkg;
mod project_build;
mod report;
mod watch;
mod why;

use crate::arguments::{Arguments, BuildOptions, Command, ProjectOptions, TestOptions};
use crate::environment::ninja_program;
use anyhow::{Context, Result};
use clap::FromArgMatches;
use hone_ninja::state_file;
use hone_optimize::Profile;
use hone_project::{Configuration, Project, is_configured, manifest_here, source_of};
use project_build::ProjectBuild;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Mutex;

/// What a command that builds is for.
enum Goal {
    Build(Vec<String>),
    Run(String, Vec<OsString>),
    Test(TestOptions),
    Install(PathBuf),
}

/// How it ends.
enum End {
    Status(i32),
    /// With this command, whose status is to be hone's.
    Command(process::Command),
}

/// The first failure to write to standard output.
static UNPRINTED: Mutex<Option<std::io::Error>> = Mutex::new(None);

pub fn main() -> i32 {
    let arguments = Arguments::from_arg_matches(&crate::help::command().get_matches());
    let checked = |status| match UNPRINTED.lock().ok().and_then(|mut error| error.take()) {
        Some(error) if status == 0 => Err(error).context("cannot write to standard output"),
        _ => Ok(status),
    };
    let status = dispatch(arguments.unwrap_or_else(|error| error.exit()).command).and_then(checked);
    status.unwrap_or_else(|error| complain(&error))
}

/// Returns the exit status.
fn complain(error: &anyhow::Error) -> i32 {
    let _ = writeln!(std::io::stderr(), "hone: error: {error:#}");
    if error.is::<hone_pkg_install::Interrupted>() { hone_exec::Exit::INTERRUPTED } else { 1 }
}

/// Returns the exit status.
fn dispatch(command: Command) -> Result<i32> {
    match command {
        Command::Configure { prefix, options } => {
            let prefix =
                prefix.map(std::path::absolute).transpose().context("cannot use the prefix")?;
            ProjectBuild::configure(&options, prefix.as_deref()).map(|_| 0)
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
    let end = pursue(&mut ProjectBuild::configure(options, prefix)?, &goal)?;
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

/// What the flags and the variables ask for.
fn request(options: &ProjectOptions) -> Result<Configuration> {
    let set = |name: &'static str| {
        Some((name.to_owned(), std::env::var_os(name)?.to_string_lossy().into_owned()))
    };
    let variables = Configuration::VARIABLES.into_iter().filter_map(set).collect();
    Ok(Configuration { variables, ..options.configuration()? })
}

fn locate(options: &ProjectOptions, prefix: Option<&Path>) -> Result<Project> {
    let request = Configuration { prefix: prefix.map(Path::to_owned), ..request(options)? };
    let (source, build) = (options.source.as_deref(), options.build.as_deref());
    let project = Project::locate(source, build, request.clone(), &ninja_program()?)?;
    let Some(profile) = request.profile.as_ref().filter(|it| !it.as_os_str().is_empty()) else {
        return Ok(project);
    };
    let defaults = Profile::open(profile)?.configuration(project.source_directory());
    Project::locate(source, build, request.over(&defaults), &ninja_program()?)
}

/// The build directory that the options name, or else all of the project's, if they have a graph.
fn built_directories(options: &ProjectOptions) -> Result<Vec<PathBuf>> {
    let project = locate(options, None)?;
    let mut directories =
        match options.build.is_some() || options.configuration()? != Configuration::default() {
            true => vec![project.build_directory().to_owned()],
            false => project.default_build_directories(),
        };
    directories.retain(|directory| is_configured(directory));
    Ok(directories)
}

/// Those, and without -B also any that `path` is in, and those in the source directory that its
/// generator has configured for bare `hone-ninja`.
fn directories_to_explain(
    options: &ProjectOptions,
    path: Option<&Path>,
) -> Result<BTreeSet<PathBuf>> {
    // A manifest may have another name.
    let has_built = |it: &Path| is_configured(it) || state_file(it, "history").exists();
    let mut found = BTreeSet::new();
    match options.build.as_deref().or(options.source.as_deref()) {
        Some(named) if has_built(named) => found.extend(named.canonicalize()),
        _ => {}
    }
    if options.build.is_none() {
        found.extend(
            path.and_then(|it| it.ancestors().find(|it| has_built(it))).map(Path::to_owned),
        );
        if let Ok(project) = locate(options, None)
            && options.configuration()? == Configuration::default()
        {
            let source = project.source_directory();
            let inside = source.read_dir().into_iter().flatten().flatten().map(|it| it.path());
            found.extend(inside.filter(|it| {
                has_built(it) && source_of(it).canonicalize().is_ok_and(|it| it == source)
            }));
        }
    }
    match built_directories(options) {
        Err(error) if found.is_empty() => return Err(error),
        built => found.extend(built.into_iter().flatten()),
    }
    Ok(found)
}

/// One of the files that hone keeps beside Ninja's logs, which a manifest may put elsewhere.
fn state_file_in(directory: &Path, name: &str) -> Result<PathBuf> {
    if state_file(directory, name).exists() {
        return Ok(state_file(directory, name));
    }
    let logs = within(directory, || manifest_here().map(|it| it.log_directory().to_owned()))?;
    Ok(state_file(&directory.join(logs.unwrap_or_default()), name))
}

/// A reader that has gone away is no error, but a full disk is.
fn print(text: &str) {
    let mut out = std::io::stdout().lock();
    if let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush())
        && error.kind() != std::io::ErrorKind::BrokenPipe
        && let Ok(mut unprinted) = UNPRINTED.lock()
    {
        unprinted.get_or_insert(error);
    }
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
