//! Runs the tests of a project that has a `BUILD.hone`.

mod findings;
pub mod junit;
mod outcome;
pub mod runner;

pub use outcome::{Outcome, Verdict, tail, tally};

use crate::arguments::TestOptions;
use anyhow::{Result, bail};
use hone_base::{Environment, OrCannot, Streams};
use hone_engine::{BuildError, Event, EventSink, Finished};
use hone_graph::{ActionList, Function, Kind, Prepared, Work};
use hone_os::{Ending, Exit};
use hone_rules::{CatalogTarget, Launch, Test};
use hone_session::{Meter, Wiring};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// The status by which Automake, Meson and CTest let a test say that it does not apply.
const SKIPPED: i32 = 77;

pub struct Plan<'a> {
    pub project: &'a str,
    pub tests: &'a [(&'a CatalogTarget, &'a Test)],
    pub options: &'a TestOptions,
    pub jobs: usize,
    pub logs: &'a Path,
    pub sanitizes: bool,
}

impl Plan<'_> {
    /// Returns the exit status.
    pub fn run(
        &self,
        wiring: &Wiring,
        print: &mut dyn FnMut(&str),
        environment: &Environment,
    ) -> Result<i32> {
        fs::create_dir_all(self.logs).or_cannot("create", self.logs)?;
        let list = ActionList {
            needs: vec![Vec::new(); self.tests.len()],
            prepare: &mut |index| Prepared::new(Kind::TEST, self.work(index, environment)),
            max_jobs: self.jobs,
            keeps_going: true,
            shares_job_slots: false,
        };
        let (ran, mut outcomes) = Meter::during("running the tests", environment, |meter| {
            let mut results = Results { plan: self, meter, print, outcomes: Vec::new() };
            (wiring.run_list(list, &mut results), results.outcomes)
        });
        outcomes.sort_by_key(|it| it.0);
        let outcomes: Vec<_> = outcomes.into_iter().map(|it| it.1).collect();
        let failed: Vec<_> =
            outcomes.iter().filter(|it| it.fault().is_some()).map(|it| it.name.as_str()).collect();
        let skipped = outcomes.iter().filter(|it| it.is_skipped()).count();
        print(&tally(outcomes.len(), skipped, &failed));
        let status = i32::from(!failed.is_empty());
        if let Some(file) = &self.options.junit {
            junit::write(file, &[(self.project, outcomes)])?;
        }
        match ran {
            Ok(()) | Err(BuildError::Failed { .. }) => Ok(status),
            Err(BuildError::Interrupted) => Ok(Exit::INTERRUPTED),
            Err(error) => Err(error.into()),
        }
    }

    /// A test that cannot be prepared becomes an action that fails with the reason.
    fn work(&self, index: usize, environment: &Environment) -> Work {
        let prepare = || {
            let mut command = command_for(&self.tests[index].1.launch)?;
            command.args(&self.options.arguments);
            if self.sanitizes {
                findings::stop_at_findings(&mut command, environment);
            }
            let timeout = Some(Duration::from_secs(self.seconds(index))).filter(|it| !it.is_zero());
            let streams = Streams::to_log(File::create(self.log(index))?, None)?;
            anyhow::Ok(Work::opaque(hone_base::Command { timeout, streams, ..(&command).into() }))
        };
        prepare().unwrap_or_else(|error| {
            Work::Function(Function::new(move |_| Err(format!("{error:#}"))))
        })
    }

    fn outcome(&self, index: usize, finished: &Finished<'_>) -> Outcome {
        let (target, test) = self.tests[index];
        let verdict = match finished.ending {
            // All that a test prints goes to its log, so this is hone's own message.
            _ if !finished.output.is_empty() => {
                let reason = String::from_utf8_lossy(finished.output);
                let cause = reason.rsplit("start the command: ").next().unwrap_or_default();
                Verdict::Failed(format!("cannot run it: {}", cause.trim()))
            }
            Ending::Exited(SKIPPED) => Verdict::Skipped,
            Ending::Exited(0) if test.should_fail => {
                Verdict::Failed("it succeeded, and should fail".into())
            }
            Ending::Exited(0) => Verdict::Passed,
            Ending::Exited(_) | Ending::Killed(_) if test.should_fail => Verdict::Passed,
            ending => Verdict::of_failure(ending, self.seconds(index)),
        };
        let (time, output) =
            (Duration::from_millis(finished.ms.into()), tail(&self.log(index)).unwrap_or_default());
        let mut outcome = Outcome { name: target.name.clone(), verdict, time, output };
        if self.sanitizes {
            outcome.fail_for_finding();
        }
        outcome
    }

    fn seconds(&self, index: usize) -> u64 {
        self.options.timeout.unwrap_or(self.tests[index].1.timeout_seconds)
    }

    /// Tests of different rules or directories may share a name.
    fn log(&self, index: usize) -> PathBuf {
        let name = &self.tests[index].0.name;
        match self.tests[..index].iter().filter(|it| it.0.name == *name).count() {
            0 => self.logs.join(format!("{name}.log")),
            earlier => self.logs.join(format!("{name}.log.{}", earlier + 1)),
        }
    }
}

/// Reports each test as it ends.
struct Results<'a> {
    plan: &'a Plan<'a>,
    meter: &'a Meter,
    print: &'a mut dyn FnMut(&str),
    /// Each with its index.
    outcomes: Vec<(usize, Outcome)>,
}

impl EventSink for Results<'_> {
    fn on_event(&mut self, event: &Event<'_>) {
        let Event::Finished(finished) = event else { return };
        let (index, done, total) =
            (finished.action.id.index(), self.outcomes.len() + 1, self.plan.tests.len());
        let outcome = self.plan.outcome(index, finished);
        self.meter.set(done as u64, total as u64);
        let line =
            format!("[{done}/{total}] {}", outcome.report(usize::MAX, &self.plan.log(index)));
        self.meter.aside(|| (self.print)(&line));
        self.outcomes.push((index, outcome));
    }
}

pub fn command_for(launch: &Launch) -> Result<Command> {
    if let Some(why_not_runnable) = &launch.why_not_runnable {
        bail!("cannot run {}: {why_not_runnable}", launch.arguments[0]);
    }
    let mut command = Command::new(&launch.arguments[0]);
    command.args(&launch.arguments[1..]).envs(launch.variables.iter().cloned());
    if let Some(directory) = &launch.directory {
        command.current_dir(directory).env("PWD", directory);
    }
    Ok(command)
}
