//! `hone compile`: stands in for one command of a compiler or an archiver.
//!
//! Make starts it for every object, so a hit does no work that only a run needs.

use crate::make::{CHECKS_RESULTS, JOB_SLOTS, PARTS};
use crate::single_command::{Due, run_due};
use crate::{Parallelism, Reporter, Settings, Voice};
use anyhow::{Result, ensure};
use hone_base::layout::{self, state_file};
use hone_base::{Digest, Environment, path};
use hone_cc::own_launcher;
use hone_optimize::{Tuning, bolt};
use hone_project::make::{LAUNCHER, LoggedCommand, MakePlan};
use hone_project::single_compile::SingleCommand;
use hone_project::{CommandSettings, single_link};
use hone_report::{History, Recorder, Verbosity};
use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;

/// Tells a launcher that a test runs it. A trial of the tracer would disturb that test's own.
pub(crate) const OBSERVED: &str = "HONE_OBSERVED";
const COLOUR_FLAGS: [&str; 3] =
    ["-fdiagnostics-color", "-fdiagnostics-color=always", "-fcolor-diagnostics"];

/// Returns the exit status, or `None` unless the program was started by a tool's name.
pub fn run_as_link(words: &[OsString], environment: &Environment) -> Option<i32> {
    let (name, arguments) = (Path::new(words.first()?).file_name()?, &words[1..]);
    if name == LAUNCHER && !arguments.is_empty() {
        return Some(run(arguments, environment));
    }
    let is_tool = own_launcher::is_tool(name) || own_launcher::is_companion(name);
    is_tool.then(|| run(&[&[name.to_owned()], arguments].concat(), environment))
}

/// Returns the exit status. The command is not empty.
pub fn run(command: &[OsString], environment: &Environment) -> i32 {
    let mut environment = environment.clone();
    let plan = MakePlan::enclosing(&mut environment);
    let mut words = plan.as_ref().map_or_else(|| command.to_vec(), |it| it.adjust(command));
    if own_launcher::leads_to_hone(&words[0], &environment) {
        match own_launcher::next_program(&words[0], &environment) {
            Some(real) => words[0] = real.into(),
            None => {
                return complain(
                    &format!("{} is a link to hone, and PATH has no other", words[0].display()),
                    127,
                );
            }
        }
    }
    match stand_in(&mut words, plan.as_ref(), &mut environment) {
        Ok(Some(status)) => return status,
        Ok(None) => {}
        Err(error) => return complain(&format!("{error:#}"), 1),
    }
    let mut direct = std::process::Command::new(&words[0]);
    let error =
        direct.args(&words[1..]).envs(environment.os_str("PATH").map(|it| ("PATH", it))).exec();
    let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
    complain(&format!("cannot run {}: {}", words[0].display(), hone_base::strerror(&error)), status)
}

/// `None` if the command is to run as it is.
fn stand_in(
    words: &mut [OsString],
    plan: Option<&MakePlan>,
    environment: &mut Environment,
) -> Result<Option<i32>> {
    let is_passed_on = plan.is_some() && own_launcher::is_companion(&words[0]);
    let Some(command) = SingleCommand::of(words).filter(|_| !is_passed_on) else { return Ok(None) };
    // The tracer above has to see what the compiler reads, which a hit would hide.
    let is_observed =
        [OBSERVED, crate::checks::SOCKET].iter().any(|it| environment.variable(it).is_some());
    if is_observed
        || hone_os::is_traced()
        || command.inputs.iter().any(|it| crate::checks::is_trial_source(it))
    {
        return Ok(None);
    }
    let logged = plan.map(|plan| (plan, LoggedCommand::of(&command, &environment.directory, plan)));
    logged.iter().for_each(|(plan, it)| it.append(plan));
    if !command.is_fit {
        return Ok(None);
    }
    let Some(mut due) = prepare(&command, words, environment) else { return Ok(None) };
    let settings = Settings::read(plan.map_or(".".as_ref(), |it| &it.source), environment)?;
    let mut for_reporter = environment.clone();
    if words.iter().any(|word| COLOUR_FLAGS.iter().any(|it| word == it)) {
        for_reporter.variables.insert(b"CLICOLOR_FORCE".into(), b"1".into());
    }
    let mut reporter =
        Reporter::new(Voice::Hone, Verbosity::Transparent, Default::default(), 1, &for_reporter);
    reporter.log_events(&settings)?;
    let mut commands = CommandSettings {
        keeps_depfiles: true,
        colour: reporter.coaxes_colour,
        ..settings.commands.clone()
    };
    if let Some((plan, logged)) = &logged {
        let place = plan.name_of(&environment.directory);
        reporter.history =
            Some(History::for_launcher(state_file(&plan.build, "history"), place.clone()));
        reporter.record = Some(Recorder::for_part(plan.build.join(PARTS), place));
        // Without the store, each launcher would make the headers again.
        commands.precompiles = settings.precompiles && settings.store().is_some();
        let own = Digest::of(path::to_bytes(&environment.directory)).short();
        due.stages = Some(layout::stage_directory(&layout::stage_directory(&plan.build).join(own)));
        due.checks = environment.variable(CHECKS_RESULTS).is_some();
        if Tuning::is_marked(&plan.build) {
            Tuning::apply_to_command(&mut due.graph, &plan.build, logged, environment)?;
            commands.generators.push(bolt::generator());
        }
    }
    let status = run_due(due, (&settings, commands), &mut reporter, environment)?;
    let differing = &reporter.cache.differing;
    ensure!(differing.is_empty(), "{}", differing.join(", "));
    Ok(Some(status))
}

fn prepare(
    command: &SingleCommand,
    words: &mut [OsString],
    environment: &mut Environment,
) -> Option<Due> {
    if command.needs_state {
        // Stages start the compiler with this process's `PATH`, which may lead back to hone.
        words[0] = hone_cc::find_program(&words[0], environment)?.into();
        if let Ok(Some(link)) = single_link::prepare(words) {
            // Make keeps its job slots from a recipe that is not marked as recursive.
            if let Some(slots) = environment.variable(JOB_SLOTS).map(Vec::from) {
                environment.variables.insert(b"MAKEFLAGS".into(), slots);
            }
            return Some(Due::of_link(link, Parallelism::default()));
        }
        return None;
    }
    let (graph, output) = command.graph()?;
    let parallelism = Parallelism { jobs: Some(1), load: None };
    Some(Due { graph, output, state_directory: None, stages: None, parallelism, checks: false })
}

fn complain(text: &str, status: i32) -> i32 {
    let _ = writeln!(std::io::stderr(), "hone: error: {text}");
    status
}
