//! Runs the tests of a project that has a `BUILD.hone`.

pub mod automake;
mod findings;
pub mod junit;
mod outcome;
mod recorder;
pub mod runner;
mod withheld;

pub use findings::stop_at_findings;
pub use outcome::{Outcome, Verdict, tail, tally};
pub use recorder::Recorder;

use crate::arguments::TestOptions;
use anyhow::{Result, bail};
use hone_base::{Environment, KeyBuilder, OrCannot, Relay, Stamp, Streams};
use hone_cc::observed::Step;
use hone_engine::BuildError;
use hone_graph::{Function, Inputs, Observed, Reuse, Work};
use hone_os::{Ending, Exit};
use hone_project::Nameable;
use hone_rules::{CatalogTarget, Launch, Test};
use hone_session::{Meter, Observation, Observer};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// The status by which Automake, Meson and CTest let a test say that it does not apply.
const SKIPPED: i32 = 77;

pub struct Plan<'a> {
    pub project: &'a str,
    pub source: &'a Path,
    pub tests: &'a [(&'a CatalogTarget, &'a Test)],
    pub options: &'a TestOptions,
    pub junit: Option<&'a Path>,
    pub jobs: usize,
    pub logs: &'a Path,
    pub sanitizes: bool,
}

impl Plan<'_> {
    /// Returns the exit status.
    pub fn run(&self, recorder: &mut Recorder<'_>, print: &mut dyn FnMut(&str)) -> Result<i32> {
        fs::create_dir_all(self.logs).or_cannot("create", self.logs)?;
        let nameable = self.tests.iter().map(|(target, test)| Nameable {
            name: &target.name,
            groups: &test.labels,
            is_default: true,
        });
        let again = recorder.to_run_again(self.options, &nameable.collect::<Vec<_>>());
        let (observer, environment, total) =
            (&recorder.observer, &*recorder.settings.environment, self.tests.len());
        let (is_usable, began) = (observer.check_usable().is_ok(), Stamp::now());
        let ticket = |index: usize| {
            KeyBuilder::new("test").with(format!("{} {began} {index}", std::process::id())).finish()
        };
        let mut work = |index| {
            let reuse =
                if is_usable && !again.contains(&index) { Reuse::Allowed } else { Reuse::Never };
            // A test that cannot be prepared becomes an action that fails with the reason.
            match self.prepare(index, observer, environment) {
                Ok((command, it)) => Work::Command(
                    command,
                    Inputs::Observed(Observed { reuse, ticket: Some(ticket(index)), ..it }.into()),
                ),
                Err(error) => Work::Function(Function::new(move |_| Err(format!("{error:#}")))),
            }
        };
        let mut outcomes = Vec::new();
        let ran = Meter::during("running the tests", environment, |meter| {
            observer.run_all((total, self.jobs), &mut work, &mut |index, ending, observation| {
                let (outcome, done) =
                    (self.outcome(index, ending, &observation), outcomes.len() + 1);
                meter.set(done as u64, total as u64);
                let line =
                    format!("[{done}/{total}] {}", outcome.report(usize::MAX, &self.log(index)));
                meter.aside(|| print(&line));
                outcomes.push((index, outcome, observation));
            })
        });
        for (index, outcome, observation) in &outcomes {
            recorder.add(
                &outcome.name,
                Some(ticket(*index)),
                observation.clone(),
                outcome.has_passed(),
            );
        }
        print(&recorder.finish());
        outcomes.sort_by_key(|it| it.0);
        let outcomes: Vec<_> = outcomes.into_iter().map(|it| it.1).collect();
        let failed: Vec<_> =
            outcomes.iter().filter(|it| it.fault().is_some()).map(|it| it.name.as_str()).collect();
        let skipped = outcomes.iter().filter(|it| it.is_skipped()).count();
        print(&tally(outcomes.len(), skipped, &failed));
        let status = i32::from(!failed.is_empty());
        if let Some(file) = self.junit {
            junit::write(file, &[(self.project, outcomes)])?;
        }
        match ran {
            Ok(mut warnings) => {
                recorder.warning = recorder.warning.take().or(warnings.pop());
                Ok(status)
            }
            Err(BuildError::Interrupted) => Ok(Exit::INTERRUPTED),
            Err(error) => Err(error.into()),
        }
    }

    fn prepare(
        &self,
        index: usize,
        observer: &Observer,
        environment: &Environment,
    ) -> Result<(hone_base::Command, Observed)> {
        let (target, test) = self.tests[index];
        let mut command = command_for(&test.launch)?;
        command.args(&self.options.arguments);
        if self.sanitizes {
            findings::stop_at_findings(&mut command, environment);
        }
        let limit = Some(Duration::from_secs(self.seconds(index))).filter(|it| !it.is_zero());
        let relay = Relay::to_file(File::create(self.log(index))?, Duration::from_secs(10));
        let (timeout, streams) = (limit.or(Some(Duration::MAX)), Streams::Relayed(relay.into()));
        let command = hone_base::Command {
            timeout,
            streams,
            ..hone_base::Command::isolated(&command, environment)
        };
        let variables = &test.launch.variables;
        let definition = serde_json::json!([
            target.name,
            variables,
            test.should_fail,
            self.seconds(index),
            self.sanitizes
        ]);
        let defined = variables.iter().map(|it| it.0.clone().into()).collect();
        let mut observed = observer.prepare(
            (Step::Test, &target.name),
            &command,
            definition.to_string().as_bytes(),
            defined,
        );
        observed.limit_workers(hone_base::path::to_bytes(self.source), limit);
        let max_calls = Observer::calls_within(limit);
        Ok((command, Observed { has_rivals: true, max_calls, ..observed }))
    }

    fn outcome(&self, index: usize, ending: Ending, observation: &Observation) -> Outcome {
        let (target, test) = self.tests[index];
        let verdict = match ending {
            _ if !observation.complaint.is_empty() => {
                let cause =
                    observation.complaint.rsplit("start the command: ").next().unwrap_or_default();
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
        let (time, output) = (
            Duration::from_millis(observation.ms.into()),
            tail(&self.log(index)).unwrap_or_default(),
        );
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
