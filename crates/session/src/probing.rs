//! Builds the probes that build files ask for.

use crate::wiring::{Wiring, compact};
use crate::{Parallelism, Reporter, Settings};
use bstr::ByteSlice;
use hone_base::{Error, OrCannot, layout};
use hone_engine::{Event, EventSink, Finished, Journal, Outcome};
use hone_graph::{Builder, FileId, Graph};
use hone_project::CommandSettings;
use hone_project::checkout::Linked;
use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

/// Works in the build directory, whose lock the caller holds.
pub struct Prober<'a, 'r> {
    settings: &'a Rc<Settings>,
    parallelism: Parallelism,
    reporter: &'a RefCell<&'r mut Reporter>,
    /// Shared by all probes, so that the compiler is digested once.
    wiring: Option<Wiring>,
}

/// A probe has no line of progress.
struct OnlyLogged<'a> {
    reporter: &'a mut Reporter,
    /// What the probe that failed has printed.
    complaint: Option<String>,
}

impl<'a, 'r> Prober<'a, 'r> {
    pub fn new(
        settings: &'a Rc<Settings>,
        parallelism: Parallelism,
        reporter: &'a RefCell<&'r mut Reporter>,
    ) -> Self {
        Self { settings, parallelism, reporter, wiring: None }
    }
}

impl Builder for Prober<'_, '_> {
    fn build(&mut self, graph: &mut Graph, targets: &[FileId]) -> Result<(), Error> {
        let wiring = match &mut self.wiring {
            Some(wiring) => wiring,
            empty => {
                let environment =
                    hone_os::machine::in_current_directory(&self.settings.environment);
                // The evaluation holds the link for as long as it runs.
                let linked = Linked::as_marked(&environment.directory).map_err(Error::machine)?;
                let Self { settings, parallelism, .. } = *self;
                let checkout = linked.map(|it| it.checkout.clone());
                let commands = CommandSettings { checkout, ..settings.commands.clone() };
                empty.insert(Wiring::with_commands(settings, parallelism, environment, commands))
            }
        };
        // A probe is quicker than a call to a server, and the evaluation waits for it.
        (wiring.uses_remote, wiring.spares_stdout) = (false, true);
        // The project's own journal is too long to read for each probe.
        let file = Path::new(layout::PROBES).join("journal");
        let mut journal = Journal::open(&file, graph, true).or_cannot("read", &file)?;
        let front_end = &mut wiring.front_end(&layout::stage_directory("".as_ref()), None);
        let mut reporter = self.reporter.borrow_mut();
        let mut sink = OnlyLogged { reporter: &mut reporter, complaint: None };
        let result = wiring.build((graph, &mut journal), front_end, &mut sink, targets);
        compact(journal, graph);
        result.map_err(|error| {
            let cause = sink.complaint.unwrap_or(error.to_string());
            Error::machine(format!("cannot run a probe: {cause}"))
        })
    }
}

impl EventSink for OnlyLogged<'_> {
    fn on_event(&mut self, event: &Event<'_>) {
        if let Event::Finished(Finished {
            outcome: Outcome::Failed { .. },
            output: output @ [_, ..],
            ..
        }) = event
        {
            self.complaint = Some(output.to_str_lossy().trim_end().to_owned());
        }
        self.reporter.log(event);
    }
}
