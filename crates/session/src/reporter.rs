//! Passes each event to everything that shows or keeps it.

use crate::Observation;
use crate::cache_tally::CacheTally;
use crate::settings::Settings;
use anyhow::{Context, Result};
use hone_base::{Environment, Message, MessageSink};
use hone_engine::{Event, EventSink};
use hone_graph::Kind;
use hone_os::{DirectoryLock, machine};
use hone_report::{
    EventLog, History, LtoSummary, Progress, Recorder, StatusFormat, Style, Terminal, Verbosity,
};
use std::io::{self, stderr, stdout};
use std::path::Path;

/// The program that speaks. `hone` keeps standard output for the programs that it runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Voice {
    Ninja,
    Hone,
}

pub struct Reporter {
    pub voice: Voice,
    pub progress: Progress,
    pub lto: LtoSummary,
    pub cache: CacheTally,
    /// Absent where nothing can be written.
    pub history: Option<History>,
    /// Absent where nothing can be written, and in a build that a step of another has started.
    pub record: Option<Recorder>,
    /// The record of a head start, which the next build goes on with.
    pub begun: Option<Recorder>,
    /// Whether commands should be led to print in colour.
    pub coaxes_colour: bool,
    events: Option<EventLog>,
    environment: Environment,
}

impl Reporter {
    pub fn new(
        voice: Voice,
        verbosity: Verbosity,
        format: StatusFormat,
        jobs: usize,
        environment: &Environment,
    ) -> Self {
        let (name, out, on_terminal, size): (_, Box<dyn io::Write + Send>, _, Terminal) =
            match voice {
                Voice::Ninja => (
                    "ninja",
                    Box::new(stdout()),
                    machine::is_smart_terminal(stdout(), environment),
                    || machine::terminal_size(stdout()),
                ),
                Voice::Hone => (
                    "hone",
                    Box::new(stderr()),
                    machine::is_smart_terminal(stderr(), environment),
                    || machine::terminal_size(stderr()),
                ),
            };
        let colour = Settings::wants_colour(on_terminal, environment);
        let style =
            Style { name, verbosity, format, terminal: on_terminal.then_some(size), colour, jobs };
        Self {
            voice,
            progress: Progress::new(style, out, Box::new(stderr())),
            lto: LtoSummary::default(),
            cache: CacheTally::default(),
            history: None,
            record: None,
            begun: None,
            coaxes_colour: colour && on_terminal,
            events: None,
            environment: environment.clone(),
        }
    }

    /// For a command that builds nothing itself.
    pub fn plain(environment: &Environment) -> Self {
        Self::new(Voice::Hone, Verbosity::Normal, Default::default(), 1, environment)
    }

    pub fn log_events(&mut self, settings: &Settings) -> Result<()> {
        let open = |path| {
            EventLog::append_to(path).with_context(|| {
                format!("cannot open {}, which HONE_EVENTS names", Path::display(path))
            })
        };
        self.events = settings.events.as_deref().map(open).transpose()?;
        Ok(())
    }

    /// Adds the build's counts to the store's ledger, which may start an eviction. Errors are ignored:
    /// an unwritable store has been reported already if it lost a result.
    pub fn settle(&mut self, settings: &Settings) {
        let statistics = std::mem::take(&mut self.cache.unsettled);
        if let Some(store) = settings.store() {
            let _ = hone_store::ledger::settle(&store, &statistics);
        }
    }

    /// Locks a build directory, saying so if that means waiting.
    pub fn lock(&mut self, directory: &Path) -> io::Result<DirectoryLock> {
        let environment = &self.environment.clone();
        DirectoryLock::acquire(
            &hone_base::layout::state_file(directory, "lock"),
            environment,
            |holder| {
                let holder =
                    holder.map(|process| format!(" (process {process})")).unwrap_or_default();
                self.on_event(&Event::Message(&Message::Note(format!(
                    "waiting for another build in this directory{holder} to finish"
                ))));
            },
        )
    }
}

impl EventSink for Reporter {
    fn on_event(&mut self, event: &Event<'_>) {
        self.progress.on_event(event);
        self.lto.on_event(event);
        self.cache.on_event(event);
        self.history.iter_mut().for_each(|history| history.on_event(event));
        self.record.iter_mut().for_each(|record| record.on_event(event));
        self.log(event);
    }
}

impl MessageSink for Reporter {
    fn on_message(&mut self, message: Message) {
        self.on_event(&Event::Message(&message));
    }
}

/// Sends the debug log to standard error, if `HONE_LOG` asks for it.
pub fn start_debug_log(environment: &Environment) {
    if let Some(filters) = environment.text("HONE_LOG").filter(|it| !it.is_empty()) {
        env_logger::Builder::new().parse_filters(filters).init();
    }
}

impl Reporter {
    /// Writes an event only to the file that `HONE_EVENTS` names.
    pub fn log(&mut self, event: &Event<'_>) {
        self.write_log(|events| events.on_event(event));
    }

    /// Keeps what became of a test or a configure step, for `HONE_EVENTS` and for `hone why`.
    pub fn keep_observation(
        &mut self,
        kind: Kind,
        name: &str,
        it: &Observation,
        history: &mut History,
    ) {
        self.write_log(|events| events.add_observed(kind, name, &it.result, it.ms, None));
        history.add_observed(name, &it.result, &it.reasons, it.uncacheable.as_deref());
    }

    pub(crate) fn write_log(&mut self, write: impl FnOnce(&mut EventLog)) {
        if let Some(events) = &mut self.events {
            write(events);
            if let Some(error) = events.error.take() {
                self.events = None;
                let text = format!("cannot write to the file that HONE_EVENTS names: {error}");
                self.progress.print_diagnostic("warning", &text);
            }
        }
    }
}
