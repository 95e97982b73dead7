//! Reuses passes without the runner, which would start a process for each.
//!
//! That is only for a test that leaves no file, and that the runner does nothing for but judge it.
//! Its pass is looked up again after the other tests, which may have changed what it reads.

use super::outcome::{Outcome, Verdict};
use anyhow::Result;
use hone_base::{Command, CommandLine, Environment, Relay, Streams};
use hone_graph::{Inputs, Observed, Reuse, Work};
use hone_project::Test;
use hone_session::Observer;
use hone_session::test_wrapper::{PlannedTest, TestReport};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// With fewer such tests the saving is not worth the gaps in the runner's own report.
pub const FEWEST: usize = 32;

pub struct Lookup<'a> {
    pub observer: &'a Observer,
    pub tests: &'a [Test],
    pub planned: &'a [PlannedTest],
    /// With the variables that the runner gives to every test.
    pub environment: Environment,
}

impl Lookup<'_> {
    /// Those of `indexes` whose passes stand.
    pub fn reusable(&self, indexes: &[usize]) -> Result<BTreeMap<usize, (Outcome, TestReport)>> {
        let prepared: Vec<_> = indexes.iter().map(|&index| self.prepare(index)).collect();
        let mut found = BTreeMap::new();
        let mut work = |at: usize| {
            Work::Command(prepared[at].0.clone(), Inputs::Observed(prepared[at].1.clone().into()))
        };
        self.observer.run_all(
            (indexes.len(), usize::MAX),
            &mut work,
            &mut |at, _, observation| {
                let ((_, observed, relay), name) =
                    (&prepared[at], self.tests[indexes[at]].name.clone());
                if let (true, Some(ticket)) = (observation.is_reused(), observed.ticket) {
                    let output =
                        String::from_utf8_lossy(&relay.transcript(0).unwrap_or_default().text())
                            .into();
                    let outcome = Outcome {
                        name: name.clone(),
                        verdict: Verdict::Passed,
                        time: Duration::ZERO,
                        output,
                    };
                    let needs =
                        observed.reports_to.as_ref().and_then(|it| self.observer.needs_in(it));
                    found.insert(
                        indexes[at],
                        (outcome, TestReport { name, ticket, observation, needs }),
                    );
                }
            },
        )?;
        Ok(found)
    }

    fn prepare(&self, index: usize) -> (Command, Observed, Arc<Relay>) {
        let (test, relay) = (&self.planned[index], Arc::new(Relay::default()));
        let mut process = std::process::Command::new(&test.command[0]);
        process.envs(test.variables.iter().cloned());
        let command = Command {
            line: CommandLine::Program(test.command[0].clone().into(), test.command[1..].to_vec()),
            directory: self.tests[index].directory.clone(),
            streams: Streams::Relayed(relay.clone()),
            ..Command::isolated(&process, &self.environment)
        };
        let observed =
            Observed { reuse: Reuse::Only, ..test.prepare(self.observer, &command, b"") };
        (command, observed, relay)
    }
}
