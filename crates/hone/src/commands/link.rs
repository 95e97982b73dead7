//! `hone link`: one link command, staged, for Make or any other build system.

use super::{become_command, status_of_command};
use crate::environment::{Environment, Parallelism, unlimited_if_zero};
use crate::reporter::{Reporter, Voice};
use anyhow::{Context, Result};
use hone_engine::{Build, Event, Journal, Settings, Sink};
use hone_exec::LocalDisk;
use hone_project::CommandFrontEnd;
use hone_project::single_link::{self, SingleLink};
use hone_report::Verbosity;
use std::ffi::OsString;
use std::process::Command;

pub fn link(jobs: Option<usize>, command: &[OsString]) -> Result<i32> {
    let environment = &Environment::read(".".as_ref())?;
    let parallelism = Parallelism { jobs: jobs.map(unlimited_if_zero), load: None };
    let mut reporter = Reporter::new(Voice::Hone, Verbosity::Transparent, Default::default(), 1);
    reporter.log_events(environment)?;
    let prepared = single_link::prepare(command).unwrap_or_else(|error| {
        reporter.hear(&Event::Note(&format!(
            "the link runs unchanged: cannot make a directory beside its output: {error}"
        )));
        None
    });
    // Anything else runs as it is, so that `CC="hone link -- clang"` works.
    let Some(SingleLink { mut graph, output, state_directory }) = prepared else {
        return become_command(Command::new(&command[0]).args(&command[1..]));
    };

    let unusable = || format!("cannot use {}", state_directory.display());
    let lock = reporter.lock(&state_directory).with_context(unusable)?;
    let mut journal =
        Journal::open(&state_directory.join("journal"), &mut graph, true).with_context(unusable)?;
    // Whoever calls us has decided that the link is due.
    journal.forget_runs(&graph, &[output]).with_context(unusable)?;

    let (mut front_end, disk) = (
        CommandFrontEnd::for_single_link(&state_directory, environment.commands.clone()),
        LocalDisk::new(None),
    );
    let settings = Settings { shares_streams: true, ..Settings::default() };
    let observer = environment.observer(&environment.commands);
    let mut build = Build::new(
        &mut graph,
        &mut journal,
        &mut front_end,
        &disk,
        observer,
        &mut reporter,
        settings,
    );
    let result = build
        .plan(&[output], None)
        .and_then(|_| build.run(environment.resources(parallelism, false)));
    reporter.settle(environment);
    if journal.is_worth_compacting() && !lock.is_nested() {
        // A journal that is left long is only slower to read.
        let _ =
            journal.compact(&graph, |file| hone_graph::path::from_bytes(graph.path(file)).exists());
    }
    if !lock.is_nested() {
        single_link::remove_unless_staged(&state_directory);
    }
    status_of_command(result)
}
