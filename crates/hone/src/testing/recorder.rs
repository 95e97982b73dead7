//! Keeps what became of each test: in the store, in the events and for `hone why`.

use crate::arguments::TestOptions;
use hone_base::layout::state_file;
use hone_base::{Digest, MessageSink};
use hone_graph::Kind;
use hone_project::{Nameable, Selection};
use hone_report::History;
use hone_session::{Observation, Observer, Reporter, Settings};
use std::collections::BTreeSet;

pub struct Recorder<'a> {
    pub observer: Observer,
    pub settings: &'a Settings,
    pub reporter: &'a mut Reporter,
    history: History,
    verdicts: Vec<(Digest, bool)>,
    notes: BTreeSet<String>,
    /// The first about the shared cache. Each test's wrapper may have one.
    pub warning: Option<String>,
    reused: usize,
    all: usize,
}

impl<'a> Recorder<'a> {
    /// The process is in the build directory.
    pub fn new(observer: Observer, settings: &'a Settings, reporter: &'a mut Reporter) -> Self {
        let history = History::new(state_file("".as_ref(), "history"));
        let (verdicts, notes, warning, reused, all) = Default::default();
        Self { observer, settings, reporter, history, verdicts, notes, warning, reused, all }
    }

    /// The indexes of the tests that are to run even if their passes are cached.
    pub fn to_run_again(&self, options: &TestOptions, tests: &[Nameable<'_>]) -> BTreeSet<usize> {
        match options.again {
            true => (0..tests.len()).collect(),
            false => Selection::named(&self.settings.tests_again, tests),
        }
    }

    /// `has_passed` is `None` for a test that was skipped, which says nothing of it.
    pub fn add(
        &mut self,
        name: &str,
        ticket: Option<Digest>,
        mut observation: Observation,
        has_passed: Option<bool>,
    ) {
        observation.judge(has_passed != Some(false));
        if has_passed != Some(true) {
            observation.uncacheable.get_or_insert("only a pass is kept".into());
        }
        let is_misbehaviour = |it: &&String| {
            it.ends_with(hone_os::LEAVES_PROCESS) || it.starts_with("it prints more")
        };
        let misbehaviour = observation.uncacheable.iter().find(is_misbehaviour);
        self.notes
            .extend(misbehaviour.map(|it| format!("the test {name} is not cached, because {it}")));
        self.notes.extend(observation.notes.iter().cloned());
        self.warning = self.warning.take().or(observation.warnings.pop());
        self.verdicts.extend(ticket.map(|it| (it, has_passed == Some(true))));
        (self.reused, self.all) =
            (self.reused + usize::from(observation.is_reused()), self.all + 1);
        self.reporter.keep_observation(Kind::TEST, name, &observation, &mut self.history);
    }

    /// Returns the line that says how many were reused, if any were.
    pub fn finish(&mut self) -> String {
        self.history.flush();
        let last = self.observer.wiring.give_verdicts(self.verdicts.drain(..));
        self.warning.take().or(last).iter().for_each(|it| self.reporter.warn(it));
        self.notes.iter().for_each(|it| self.reporter.progress.print_diagnostic("note", it));
        match self.reused {
            0 => String::new(),
            reused => format!("reused {reused} of {} tests\n", self.all),
        }
    }
}
