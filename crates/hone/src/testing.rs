//! Runs the tests of a project that has a `BUILD.hone`.

mod findings;
pub mod junit;
mod outcome;
pub mod runner;

pub use outcome::{Outcome, Verdict, tail, tally};

use crate::arguments::TestOptions;
use crate::meter::Meter;
use anyhow::{Context, Result, bail};
use hone_exec::{Ending, Exit, SignalWatch, supervise};
use hone_rules::{Launch, Listed, Test};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// The status by which Automake, Meson and CTest let a test say that it does not apply.
const SKIPPED: i32 = 77;

pub struct Plan<'a> {
    pub project: &'a str,
    pub tests: &'a [(&'a Listed, &'a Test)],
    pub options: &'a TestOptions,
    pub jobs: usize,
    pub logs: &'a Path,
    pub sanitizes: bool,
}

impl Plan<'_> {
    /// Returns the exit status.
    pub fn run(&self, print: &mut dyn FnMut(&str)) -> Result<i32> {
        fs::create_dir_all(self.logs)
            .with_context(|| format!("cannot create {}", self.logs.display()))?;
        let (_watch, stop) = SignalWatch::with_flag()?;
        let mut outcomes = Meter::during("running the tests", |meter| {
            self.run_all(&stop, &mut |done, line| {
                meter.set(done as u64, self.tests.len() as u64);
                meter.aside(|| print(&format!("[{done}/{}] {line}", self.tests.len())));
            })
        });
        outcomes.sort_by_key(|it| it.0);
        let outcomes: Vec<_> = outcomes.into_iter().map(|it| it.1).collect();
        let failed: Vec<_> =
            outcomes.iter().filter(|it| it.fault().is_some()).map(|it| it.name.as_str()).collect();
        print(&tally(
            outcomes.len(),
            outcomes.iter().filter(|it| it.is_skipped()).count(),
            &failed,
        ));
        let status = i32::from(!failed.is_empty());
        if let Some(file) = &self.options.junit {
            junit::write(file, &[(self.project, outcomes)])?;
        }
        Ok(if stop.load(Ordering::Relaxed) { Exit::INTERRUPTED } else { status })
    }

    /// `tell` hears how many have ended, and how the last did. Each outcome comes with its index.
    fn run_all(
        &self,
        stop: &AtomicBool,
        tell: &mut dyn FnMut(usize, String),
    ) -> Vec<(usize, Outcome)> {
        let (next, (sender, receiver), mut outcomes) =
            (&AtomicUsize::new(0), mpsc::channel(), Vec::new());
        std::thread::scope(|scope| {
            for sender in vec![sender; self.jobs.min(self.tests.len())] {
                scope.spawn(move || {
                    let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    for index in indexes
                        .take_while(|&it| it < self.tests.len() && !stop.load(Ordering::Relaxed))
                    {
                        self.run_one(index, stop)
                            .into_iter()
                            .for_each(|it| drop(sender.send((index, it))));
                    }
                });
            }
            for (index, outcome) in receiver {
                tell(outcomes.len() + 1, outcome.report(usize::MAX, &self.log(index)));
                outcomes.push((index, outcome));
            }
        });
        outcomes
    }

    /// `None` if it is interrupted.
    fn run_one(&self, index: usize, stop: &AtomicBool) -> Option<Outcome> {
        let ((target, test), log, started) = (self.tests[index], self.log(index), Instant::now());
        let seconds = self.options.timeout.unwrap_or(test.timeout_seconds);
        let run = || {
            let (mut command, output) = (command_for(&test.launch)?, File::create(&log)?);
            command
                .args(&self.options.arguments)
                .stdin(Stdio::null())
                .stderr(output.try_clone()?)
                .stdout(output);
            if self.sanitizes {
                findings::stop_at_findings(&mut command);
            }
            anyhow::Ok(supervise(
                &mut command,
                (seconds > 0).then(|| Duration::from_secs(seconds)),
                stop,
            )?)
        };
        let verdict = match run() {
            Err(error) => Verdict::Failed(format!("cannot run it: {error:#}")),
            Ok(Ending::Stopped) => return None,
            Ok(Ending::Exited(SKIPPED)) => Verdict::Skipped,
            Ok(Ending::Exited(0)) if test.should_fail => {
                Verdict::Failed("it succeeded, and should fail".into())
            }
            Ok(Ending::Exited(0)) => Verdict::Passed,
            Ok(Ending::Exited(_) | Ending::Killed(_)) if test.should_fail => Verdict::Passed,
            Ok(ending) => Verdict::of_failure(ending, seconds),
        };
        let (name, time) = (target.name.clone(), started.elapsed());
        let mut outcome = Outcome { name, verdict, time, output: tail(&log).unwrap_or_default() };
        if self.sanitizes {
            outcome.fail_for_finding();
        }
        Some(outcome)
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
    if let Some(obstacle) = &launch.obstacle {
        bail!("cannot run {}: {obstacle}", launch.arguments[0]);
    }
    let mut command = Command::new(&launch.arguments[0]);
    command.args(&launch.arguments[1..]).envs(launch.variables.iter().cloned());
    if let Some(directory) = &launch.directory {
        command.current_dir(directory).env("PWD", directory);
    }
    Ok(command)
}
