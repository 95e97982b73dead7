//! One compile of a package that Make builds, traced and cached as any other.

use super::{become_command, status_of_command};
use crate::environment::{Environment, Parallelism};
use crate::reporter::{Reporter, Voice};
use anyhow::Result;
use hone_engine::{Build, Journal, Settings};
use hone_exec::LocalDisk;
use hone_project::{CommandFrontEnd, single_compile};
use hone_report::Verbosity;
use std::ffi::OsString;
use std::process::Command;

pub fn compile(command: &[OsString]) -> Result<i32> {
    let Some((mut graph, output)) = single_compile::prepare(command) else {
        return become_command(Command::new(&command[0]).args(&command[1..]));
    };
    let environment = &Environment::read(".".as_ref())?;
    let mut reporter = Reporter::new(Voice::Hone, Verbosity::Transparent, Default::default(), 1);
    reporter.log_events(environment)?;
    // Make has decided that it is due, so nothing is read or kept.
    let mut journal = Journal::open(".hone/none".as_ref(), &mut graph, false)?;
    let mut front_end =
        CommandFrontEnd::for_manifest("".as_ref(), true, environment.commands.clone());
    let (disk, observer) = (LocalDisk::new(None), environment.observer(&environment.commands));
    let mut build = Build::new(
        &mut graph,
        &mut journal,
        &mut front_end,
        &disk,
        observer,
        &mut reporter,
        Settings { downloads_all: true, ..Settings::default() },
    );
    let parallelism = Parallelism { jobs: Some(1), load: None };
    let result = build
        .plan(&[output], None)
        .and_then(|_| build.run(environment.resources(parallelism, false)));
    reporter.settle(environment);
    status_of_command(result)
}
