//! Runs the tests of a project that has a `BUILD.hone`.

mod junit;

use crate::arguments::TestOptions;
use anyhow::{Context, Result, bail};
use hone_exec::{Ending, Exit, SignalWatch, supervise};
use hone_graph::publish;
use hone_rules::{Launch, Listed, Test};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// The status by which Automake, Meson and CTest let a test say that it does not apply.
const SKIPPED: i32 = 77;
/// Only the end of a longer log is shown and reported.
const MOST_OUTPUT: u64 = 64 << 10;

pub struct Plan<'a> {
    pub project: &'a str,
    pub tests: &'a [(&'a Listed, &'a Test)],
    pub options: &'a TestOptions,
    pub jobs: usize,
    pub logs: &'a Path,
}

enum Verdict {
    Passed,
    Skipped,
    Failed(String),
    TimedOut(String),
}

struct Outcome<'a> {
    name: &'a str,
    verdict: Verdict,
    time: Duration,
    output: String,
}

impl<'a> Plan<'a> {
    /// Returns the exit status.
    pub fn run(&self, print: &mut dyn FnMut(&str)) -> Result<i32> {
        fs::create_dir_all(self.logs)
            .with_context(|| format!("cannot create {}", self.logs.display()))?;
        let (stop, next, (sender, receiver)) =
            (Arc::new(AtomicBool::new(false)), AtomicUsize::new(0), mpsc::channel());
        let heard = stop.clone();
        let _watch = SignalWatch::start(move |_| heard.store(true, Ordering::Relaxed))?;
        let mut outcomes = Vec::new();
        std::thread::scope(|scope| {
            for sender in vec![sender; self.jobs.min(self.tests.len())] {
                let (stop, next) = (&stop, &next);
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
                print(&self.line(outcomes.len() + 1, index, &outcome));
                outcomes.push((index, outcome));
            }
        });
        outcomes.sort_by_key(|it| it.0);
        let outcomes: Vec<_> = outcomes.into_iter().map(|it| it.1).collect();
        print(&summary(&outcomes));
        if let Some(file) = &self.options.junit {
            let text = junit::report(self.project, &outcomes);
            // It may be a device or a pipe, which must not be replaced.
            let written =
                if file.exists() { fs::write(file, text) } else { publish(file, text.as_bytes()) };
            written.with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(match stop.load(Ordering::Relaxed) {
            true => Exit::INTERRUPTED,
            false => i32::from(outcomes.iter().any(|it| it.fault().is_some())),
        })
    }

    /// `None` if it is interrupted.
    fn run_one(&self, index: usize, stop: &AtomicBool) -> Option<Outcome<'a>> {
        let ((target, test), log, started) = (self.tests[index], self.log(index), Instant::now());
        let seconds = self.options.timeout.unwrap_or(test.timeout_seconds);
        let run = || {
            let (mut command, output) = (command_for(&test.launch)?, File::create(&log)?);
            command
                .args(&self.options.arguments)
                .stdin(Stdio::null())
                .stderr(output.try_clone()?)
                .stdout(output);
            anyhow::Ok(supervise(
                &mut command,
                (seconds > 0).then(|| Duration::from_secs(seconds)),
                stop,
            )?)
        };
        let verdict = match run() {
            Err(error) => Verdict::Failed(format!("cannot run it: {error:#}")),
            Ok(Ending::Stopped) => return None,
            Ok(Ending::TimedOut) => {
                Verdict::TimedOut(format!("it was still running after {seconds} s"))
            }
            Ok(Ending::Exited(SKIPPED)) => Verdict::Skipped,
            Ok(Ending::Exited(0)) if test.should_fail => {
                Verdict::Failed("it succeeded, and should fail".into())
            }
            Ok(Ending::Exited(0)) => Verdict::Passed,
            Ok(_) if test.should_fail => Verdict::Passed,
            Ok(Ending::Exited(status)) => Verdict::Failed(format!("exit status {status}")),
            Ok(Ending::Killed(signal)) => Verdict::Failed(format!("killed by {signal}")),
        };
        Some(Outcome {
            name: &target.name,
            verdict,
            time: started.elapsed(),
            output: tail(&log).unwrap_or_default(),
        })
    }

    /// Tests of different rules or directories may share a name.
    fn log(&self, index: usize) -> PathBuf {
        let name = &self.tests[index].0.name;
        match self.tests[..index].iter().filter(|it| it.0.name == *name).count() {
            0 => self.logs.join(format!("{name}.log")),
            earlier => self.logs.join(format!("{name}.log.{}", earlier + 1)),
        }
    }

    fn line(&self, count: usize, index: usize, outcome: &Outcome<'_>) -> String {
        let word = match outcome.verdict {
            Verdict::Passed => "ok",
            Verdict::Skipped => "skipped",
            Verdict::Failed(_) => "FAILED",
            Verdict::TimedOut(_) => "TIMEOUT",
        };
        let (total, seconds) = (self.tests.len(), outcome.time.as_secs_f64());
        let line = format!("[{count}/{total}] {word:<7} {} ({seconds:.2} s)", outcome.name);
        let Some(fault) = outcome.fault() else { return line + "\n" };
        let output: String = outcome.output.lines().map(|line| format!("    {line}\n")).collect();
        format!("{line}: {fault}\n{output}    (log: {})\n", self.log(index).display())
    }
}

impl Outcome<'_> {
    fn fault(&self) -> Option<&str> {
        match &self.verdict {
            Verdict::Failed(reason) | Verdict::TimedOut(reason) => Some(reason),
            Verdict::Passed | Verdict::Skipped => None,
        }
    }

    fn is_skipped(&self) -> bool {
        matches!(self.verdict, Verdict::Skipped)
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

fn summary(outcomes: &[Outcome<'_>]) -> String {
    let failed: Vec<_> =
        outcomes.iter().filter(|it| it.fault().is_some()).map(|it| it.name).collect();
    let skipped = outcomes.iter().filter(|it| it.is_skipped()).count();
    let names = if failed.is_empty() { String::new() } else { format!(": {}", failed.join(", ")) };
    format!(
        "{} passed, {skipped} skipped, {} failed{names}\n",
        outcomes.len() - skipped - failed.len(),
        failed.len()
    )
}

fn tail(log: &Path) -> std::io::Result<String> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_OUTPUT)))?;
    file.take(MOST_OUTPUT).read_to_end(&mut bytes)?;
    Ok(format!("{}{}", if start > 0 { "…" } else { "" }, String::from_utf8_lossy(&bytes)))
}
