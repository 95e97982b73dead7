//! Builds that stand in for one command of Make or another build system, which has decided that it is due.

use crate::wiring::{Wiring, compact};
use crate::{Parallelism, Reporter, Settings, Voice};
use anyhow::Result;
use hone_base::{Environment, Message, MessageSink, OrCannot, layout};
use hone_engine::{BuildError, Journal};
use hone_graph::{FileId, Graph};
use hone_project::CommandSettings;
use hone_project::single_link::{self, SingleLink};
use hone_report::Verbosity;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

/// Make starts a process for each command. What one learns of a server counts for the others for so long.
const MEMORY: Duration = Duration::from_secs(60);

/// The graph of one command.
pub struct Due {
    pub graph: Graph,
    pub output: FileId,
    /// For a link that may have stages.
    pub state_directory: Option<PathBuf>,
    /// Where a compile keeps its precompiled headers.
    pub stages: Option<PathBuf>,
    pub parallelism: Parallelism,
    /// It runs even if it is cached, and the results are compared.
    pub checks: bool,
}

impl Due {
    pub fn of_link(
        SingleLink { graph, output, state_directory }: SingleLink,
        parallelism: Parallelism,
    ) -> Self {
        Self {
            graph,
            output,
            state_directory: Some(state_directory),
            stages: None,
            parallelism,
            checks: false,
        }
    }
}

/// `hone link`. Returns the exit status, or `None` if the command is no link and should run as it is.
pub fn link(
    command: &[OsString],
    parallelism: Parallelism,
    environment: &Environment,
) -> Result<Option<i32>> {
    let settings = Settings::read(".".as_ref(), environment)?;
    let mut reporter =
        Reporter::new(Voice::Hone, Verbosity::Transparent, Default::default(), 1, environment);
    reporter.log_events(&settings)?;
    let prepared = single_link::prepare(command).unwrap_or_else(|error| {
        let note =
            format!("the link runs unchanged: cannot make a directory beside its output: {error}");
        reporter.on_message(Message::Note(note));
        None
    });
    let Some(link) = prepared else { return Ok(None) };
    let commands = CommandSettings { is_single_link: true, ..settings.commands.clone() };
    run_due(Due::of_link(link, parallelism), (&settings, commands), &mut reporter, environment)
        .map(Some)
}

/// Returns the exit status. A failed command has printed its own error.
pub fn run_due(
    Due { mut graph, output, state_directory, stages, parallelism, checks }: Due,
    (settings, commands): (&Rc<Settings>, CommandSettings),
    reporter: &mut Reporter,
    environment: &Environment,
) -> Result<i32> {
    let (mut journal, mut lock) = (Journal::default(), None);
    if let Some(state) = &state_directory {
        lock = Some(reporter.lock(state).or_cannot("use", state)?);
        journal =
            Journal::open(&state.join("journal"), &mut graph, true).or_cannot("use", state)?;
        journal.forget_runs(&graph, &[output]).or_cannot("use", state)?;
    }
    if let Some(remote) = &settings.remote {
        remote.join_others(SystemTime::now() - MEMORY, hone_os::machine::process_group());
    }
    let is_launcher = !commands.is_single_link;
    let mut wiring = Wiring::with_commands(settings, parallelism, environment.clone(), commands);
    (wiring.is_launcher, wiring.options.downloads_all, wiring.options.check) =
        (is_launcher, true, checks);
    // The compiler and the headers would otherwise be read by every launcher.
    let place = hone_base::path::to_bytes(&environment.directory);
    wiring.facts.digests.open_batch(&[place, graph.path(output)].join(&0));
    let stages =
        state_directory.clone().or(stages).unwrap_or_else(|| layout::stage_directory("".as_ref()));
    let result = wiring.build(
        (&mut graph, &mut journal),
        &mut wiring.front_end(&stages, None),
        reporter,
        &[output],
    );
    wiring.facts.digests.keep_batch();
    reporter.settle(settings);
    if let Some(state) = state_directory.filter(|_| lock.as_ref().is_some_and(|it| !it.is_nested()))
    {
        compact(journal, &graph);
        single_link::remove_unless_staged(&state);
    }
    match result {
        Ok(()) => Ok(0),
        Err(error @ (BuildError::Failed { .. } | BuildError::Interrupted)) => Ok(error.exit_code()),
        Err(error) => Err(error.into()),
    }
}
