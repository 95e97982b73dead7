//! What the evaluation of build files gets from the program: a builder of probes, and a place to print.

use crate::environment::{Environment, Parallelism};
use crate::reporter::Reporter;
use hone_engine::{Build, Event, Finished, Journal, Outcome, Resources, Settings, Sink};
use hone_exec::{LocalDisk, Observer, machine};
use hone_graph::{Builder, FileId, Graph, path};
use hone_project::checkout::Linked;
use hone_project::described::Surroundings;
use hone_project::{CommandFrontEnd, CommandSettings};
use hone_rules::Probe;
use std::cell::RefCell;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

pub const SURROUNDINGS: Surroundings = Surroundings {
    print: |text| drop(writeln!(std::io::stderr(), "{text}")),
    peak_kb: machine::own_peak_kb,
};

/// Works in the build directory, whose lock the caller holds.
pub struct Prober<'a, 'r> {
    environment: &'a Environment,
    parallelism: Parallelism,
    reporter: &'a RefCell<&'r mut Reporter>,
    /// Shared by all probes, so that the compiler is digested once.
    shared: Option<(CommandSettings, Arc<Observer>)>,
}

/// A probe has no line of progress.
struct OnlyLogged<'a> {
    reporter: &'a mut Reporter,
    /// What the one that failed has printed.
    complaint: Option<String>,
}

impl<'a, 'r> Prober<'a, 'r> {
    pub fn new(
        environment: &'a Environment,
        parallelism: Parallelism,
        reporter: &'a RefCell<&'r mut Reporter>,
    ) -> Self {
        Self { environment, parallelism, reporter, shared: None }
    }
}

impl Builder for Prober<'_, '_> {
    fn build(&mut self, graph: &mut Graph, targets: &[FileId]) -> Result<(), String> {
        let (commands, observer) = match &mut self.shared {
            Some(shared) => shared,
            empty => {
                // The evaluation holds the link for as long as it runs.
                let checkout = Linked::as_marked()?.map(|it| it.checkout.clone());
                let commands = CommandSettings { checkout, ..self.environment.commands.clone() };
                empty.insert((commands.clone(), self.environment.observer(&commands)))
            }
        };
        // The project's own journal is too long to read for each probe.
        let file = Path::new(Probe::DIRECTORY).join("journal");
        let mut journal = Journal::open(&file, graph, true)
            .map_err(|it| format!("cannot read {}: {it}", file.display()))?;
        let (mut front_end, disk) = (
            CommandFrontEnd::for_manifest("".as_ref(), false, commands.clone()),
            LocalDisk::new(None),
        );
        let mut reporter = self.reporter.borrow_mut();
        let mut sink = OnlyLogged { reporter: &mut reporter, complaint: None };
        let mut build = Build::new(
            graph,
            &mut journal,
            &mut front_end,
            &disk,
            observer.clone(),
            &mut sink,
            Settings::default(),
        );
        let result = build.plan(targets, None).and_then(|has_work| match has_work {
            // A probe is quicker than a call, and the evaluation waits for it.
            true => build.run(Resources {
                remote: None,
                ..self.environment.resources(self.parallelism, true)
            }),
            false => Ok(()),
        });
        if journal.is_worth_compacting() {
            // A journal that is left long is only slower to read.
            let _ = journal.compact(graph, |file| path::from_bytes(graph.path(file)).exists());
        }
        result.map_err(|error| {
            format!("cannot run a probe: {}", sink.complaint.unwrap_or(error.to_string()))
        })
    }
}

impl Sink for OnlyLogged<'_> {
    fn hear(&mut self, event: &Event<'_>) {
        if let Event::Finished(Finished {
            outcome: Outcome::Failed { .. },
            output: output @ [_, ..],
            ..
        }) = event
        {
            self.complaint = Some(String::from_utf8_lossy(output).trim_end().to_owned());
        }
        self.reporter.log(event);
    }
}
