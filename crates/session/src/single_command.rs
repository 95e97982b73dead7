//! Builds that stand in for one command of Make or another build system, which has decided that it is due.

use crate::wiring::{Wiring, compact};
use crate::{Parallelism, Reporter, Settings, Voice};
use anyhow::Result;
use hone_base::{Environment, Message, MessageSink, OrCannot, layout};
use hone_engine::{BuildError, Journal};
use hone_project::single_link::{self, SingleLink};
use hone_project::{CommandSettings, single_compile};
use hone_report::Verbosity;
use std::ffi::OsString;
use std::rc::Rc;

/// Returns the exit status, or `None` if the command is no plain compile and should run as it is.
pub fn compile(command: &[OsString], environment: &Environment) -> Result<Option<i32>> {
    let Some((mut graph, output)) = single_compile::prepare(command) else { return Ok(None) };
    let (settings, mut reporter) = begin(environment)?;
    let commands = CommandSettings { keeps_depfiles: true, ..settings.commands.clone() };
    let parallelism = Parallelism { jobs: Some(1), load: None };
    let mut wiring = Wiring::with_commands(&settings, parallelism, environment.clone(), commands);
    wiring.options.downloads_all = true;
    let front_end = &mut wiring.front_end(&layout::stage_directory("".as_ref()), None);
    let result =
        wiring.build((&mut graph, &mut Journal::default()), front_end, &mut reporter, &[output]);
    reporter.settle(&settings);
    status_of(result)
}

/// As [`compile`], for a link, which is staged.
pub fn link(
    command: &[OsString],
    parallelism: Parallelism,
    environment: &Environment,
) -> Result<Option<i32>> {
    let (settings, mut reporter) = begin(environment)?;
    let prepared = single_link::prepare(command).unwrap_or_else(|error| {
        let note =
            format!("the link runs unchanged: cannot make a directory beside its output: {error}");
        reporter.on_message(Message::Note(note));
        None
    });
    let Some(SingleLink { mut graph, output, state_directory: state }) = prepared else {
        return Ok(None);
    };
    let lock = reporter.lock(&state).or_cannot("use", &state)?;
    let mut journal =
        Journal::open(&state.join("journal"), &mut graph, true).or_cannot("use", &state)?;
    journal.forget_runs(&graph, &[output]).or_cannot("use", &state)?;

    let commands = CommandSettings { is_single_link: true, ..settings.commands.clone() };
    let wiring = Wiring::with_commands(&settings, parallelism, environment.clone(), commands);
    let mut front_end = wiring.front_end(&state, None);
    let result = wiring.build((&mut graph, &mut journal), &mut front_end, &mut reporter, &[output]);
    drop(front_end);
    reporter.settle(&settings);
    if !lock.is_nested() {
        compact(journal, &graph);
        single_link::remove_unless_staged(&state);
    }
    status_of(result)
}

fn begin(environment: &Environment) -> Result<(Rc<Settings>, Reporter)> {
    let settings = Settings::read(".".as_ref(), environment)?;
    let mut reporter =
        Reporter::new(Voice::Hone, Verbosity::Transparent, Default::default(), 1, environment);
    reporter.log_events(&settings)?;
    Ok((settings, reporter))
}

/// A failed command has printed its own error, so only its status is passed on.
fn status_of(result: Result<(), BuildError>) -> Result<Option<i32>> {
    match result {
        Ok(()) => Ok(Some(0)),
        Err(error @ (BuildError::Failed { .. } | BuildError::Interrupted)) => {
            Ok(Some(error.exit_code()))
        }
        Err(error) => Err(error.into()),
    }
}
