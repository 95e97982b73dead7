//! A command of the user's: running it with a variant, and what it gave with the baseline.

mod expectation;
mod inputs;
mod template;

use crate::memo::{Memos, Recalled};
use crate::tools::last_lines;
use crate::{Built, Interrupted, Work};
use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use expectation::Expectation;
use hone_exec::timed::{self, Conditions, Timed};
use hone_exec::{Ending, SignalWatch};
use hone_graph::{Digest, KeyBuilder, path};
use inputs::Inputs;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Stands for a variant's directory in what it prints.
const PLACE: &str = "<build>";
/// Output that differs between two runs is studied over this many.
const MOST_REFERENCE_RUNS: usize = 4;

pub struct Runner {
    /// For what commands print.
    pub scratch: PathBuf,
    pub limit: Option<Duration>,
}

pub struct Run {
    pub timed: Timed,
    limit: Option<Duration>,
    directory: PathBuf,
    streams: [Vec<u8>; 2],
}

/// Work, and how the baseline does it.
pub struct Workload {
    pub work: Work,
    /// Of the command and of the files that it names.
    pub identity: Digest,
    pub reference: Reference,
    pub compares_output: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Reference {
    pub seconds: f64,
    pub peak_kb: u64,
    pub only_computes: bool,
    pub writes: bool,
    pub streams: [Expectation; 2],
    /// The files that it names and writes, if every run gave them the same digest.
    pub files: Vec<(String, String)>,
    /// Of the files that it names, those that it writes, and a digest of the others.
    written: Vec<String>,
    inputs: String,
}

impl Work {
    pub fn text(&self) -> &str {
        match self {
            Self::Line(line) => line,
            Self::Tests(_) => "hone test",
        }
    }

    pub fn runs_the_program(&self) -> bool {
        !matches!(self, Self::Line(line) if template::fill(line, b"a") == template::fill(line, b"b"))
    }

    fn command(&self, built: &Built) -> Command {
        match self {
            Self::Line(line) => {
                let line = template::fill(line, path::to_bytes(&built.program()));
                let mut command = Command::new("/bin/sh");
                command.args(["-c", "--"]).arg(path::from_bytes(&line));
                command
            }
            Self::Tests(hone) => {
                let mut command = Command::new(hone);
                command.args(["test", "-B"]).arg(&built.directory);
                command
            }
        }
    }
}

impl Runner {
    /// `profile` is where an instrumented program is to write.
    pub fn run(
        &self,
        work: &Work,
        built: &Built,
        profile: Option<&OsStr>,
        limit: Option<Duration>,
    ) -> Result<Run> {
        let conditions =
            Conditions { limit, is_watched: profile.is_none(), afterwards: Duration::from_secs(2) };
        let (_watch, stop) = SignalWatch::with_flag()?;
        self.run_in_lane(0, work, built, profile, conditions, &stop)
    }

    /// Runs in different lanes may overlap.
    pub fn run_in_lane(
        &self,
        lane: usize,
        work: &Work,
        built: &Built,
        profile: Option<&OsStr>,
        conditions: Conditions,
        stop: &AtomicBool,
    ) -> Result<Run> {
        let files = ["out", "err"].map(|name| self.scratch.join(format!("{lane}.{name}")));
        let mut command = work.command(built);
        command.envs(profile.map(|it| ("LLVM_PROFILE_FILE", it)));
        let mut run = || {
            command
                .stdin(Stdio::null())
                .stdout(File::create(&files[0])?)
                .stderr(File::create(&files[1])?);
            let timed = timed::run(&mut command, conditions, &self.scratch, stop)?;
            let read = |file: &Path| {
                // One that had to be ended may have printed without end.
                let is_endless =
                    matches!(timed.ending, Ending::TimedOut) && file.metadata()?.len() > 1 << 24;
                let text = if is_endless { Vec::new() } else { fs::read(file)? };
                fs::remove_file(file)
                    .map(|()| text.replace(path::to_bytes(&built.directory), PLACE))
            };
            let streams = [read(&files[0])?, read(&files[1])?];
            anyhow::Ok(Run {
                timed,
                limit: conditions.limit,
                directory: built.directory.clone(),
                streams,
            })
        };
        let run = run().with_context(|| format!("cannot run `{}`", work.text()))?;
        if stop.load(Ordering::Relaxed) {
            bail!(Interrupted);
        }
        Ok(run)
    }
}

impl Run {
    /// Of a file that it has just written.
    fn digest_of(&self, file: &str) -> Option<String> {
        let content = fs::read(file).ok()?.replace(path::to_bytes(&self.directory), PLACE);
        Some(Digest::of(&content).to_string())
    }

    /// Completes a sentence about the command, if it did not succeed.
    pub fn failure(&self) -> Option<String> {
        let cause = match &self.timed.ending {
            Ending::Exited(0) => return None,
            Ending::Exited(status) => match timed::signal_name(status - 128) {
                Some(signal) => {
                    format!("failed with exit status {status}, which the shell gives for {signal}")
                }
                None => format!("failed with exit status {status}"),
            },
            Ending::Killed(signal) => format!("was killed by {signal}"),
            Ending::TimedOut | Ending::Stopped => format!(
                "timed out: it was still running after {:.0} s (see --timeout)",
                self.limit.unwrap_or_default().as_secs_f64()
            ),
        };
        Some(cause + &self.streams.iter().map(|it| last_lines(it)).collect::<String>())
    }
}

impl Workload {
    /// Runs it with the baseline, unless nothing has changed since it was.
    /// `role` is a word such as "training", and `key` stands for the baseline.
    pub fn establish(
        (work, role): (&Work, &str),
        (baseline, key): (&Built, Digest),
        (runner, memos): (&Runner, &Memos),
        compares_output: bool,
        announce: &mut dyn FnMut(),
    ) -> Result<Recalled<Self>> {
        let compares_output = compares_output && matches!(work, Work::Line(_));
        let named = || match work {
            Work::Line(line) => {
                Inputs::named_by(line, runner.scratch.parent().unwrap_or(&runner.scratch))
            }
            Work::Tests(_) => Inputs::default(),
        };
        let place = KeyBuilder::new("workload")
            .with(work.text())
            .with(path::to_bytes(&std::env::current_dir()?))
            .finish();
        let key = KeyBuilder::new("reference")
            .with(place)
            .with(key)
            .with([u8::from(compares_output)])
            .finish();
        let (slot, before) = (format!("reference {}", work.text()), named());
        let earlier = memos.recall::<Reference>(&slot, key);
        let recalled = match earlier
            .filter(|it| it.value.inputs == before.digest(&it.value.written).to_string())
        {
            Some(earlier) => earlier,
            None => {
                announce();
                let (started, mut runs) = (Instant::now(), Vec::<Run>::new());
                let is_enough = |runs: &[Run]| match runs {
                    [_] => !compares_output,
                    [first, second] => first.streams == second.streams,
                    _ => runs.len() == MOST_REFERENCE_RUNS,
                };
                let mut steady = None::<Vec<(String, String)>>;
                while !is_enough(&runs) {
                    let run = runner.run(work, baseline, None, runner.limit)?;
                    if let Some(failure) = run.failure() {
                        let again = if runs.is_empty() {
                            ""
                        } else {
                            "\nhint: it succeeded at first, and must be able to run repeatedly"
                        };
                        bail!(
                            "with the baseline, the {role} command `{}` {failure}{again}",
                            work.text()
                        );
                    }
                    let digest = |file: String| Some((file.clone(), run.digest_of(&file)?));
                    let files = steady.get_or_insert_with(|| {
                        named().written_since(&before).into_iter().filter_map(digest).collect()
                    });
                    files.retain(|(file, digest)| {
                        compares_output && run.digest_of(file).as_ref() == Some(digest)
                    });
                    runs.push(run);
                }
                let after = named();
                let written = after.written_since(&before);
                let stream = |index: usize| {
                    Expectation::learn(
                        &runs.iter().map(|it| &it.streams[index][..]).collect::<Vec<_>>(),
                    )
                };
                let reference = Reference {
                    seconds: runs
                        .iter()
                        .map(|it| it.timed.wall.as_secs_f64())
                        .fold(f64::MAX, f64::min),
                    peak_kb: runs.iter().map(|it| it.timed.peak_kb).max().unwrap_or_default(),
                    only_computes: runs.iter().all(|it| it.timed.only_computes),
                    writes: !written.is_empty() || runs.iter().any(|it| it.timed.writes),
                    files: steady.unwrap_or_default(),
                    streams: [0, 1].map(stream),
                    inputs: after.digest(&written).to_string(),
                    written,
                };
                memos.keep(&slot, key, reference, started.elapsed().as_secs_f64())?
            }
        };
        let Recalled { value: reference, seconds, is_reused } = recalled;
        let identity = KeyBuilder::new("identity").with(place).with(&reference.inputs).finish();
        Ok(Recalled {
            value: Self { work: work.clone(), identity, reference, compares_output },
            seconds,
            is_reused,
        })
    }

    /// A variant that needs this long has hung, unless the user's limit is sooner.
    pub fn limit(&self, runner: &Runner, sharing: u32) -> Option<Duration> {
        let own = Duration::from_secs_f64(20.0 + 20.0 * self.reference.seconds);
        runner.limit.map(|limit| limit.min(own) * sharing)
    }

    /// How a variant's run differs from the baseline's. Call it before anything else runs.
    pub fn fault(&self, run: &Run) -> Option<String> {
        let differs = |(index, name): (usize, &str)| {
            let difference = self.reference.streams[index].difference(&run.streams[index])?;
            Some(format!("gave other {name} than the baseline: {difference}"))
        };
        let streams = ["output", "error output"].into_iter().enumerate();
        let other_file = || {
            let mut files = self.reference.files.iter();
            let (file, _) = files.find(|it| run.digest_of(&it.0).as_ref() != Some(&it.1))?;
            Some(format!("wrote another {file} than the baseline"))
        };
        let fault = run
            .failure()
            .or_else(|| streams.filter(|_| self.compares_output).find_map(differs))
            .or_else(other_file)?;
        Some(format!("`{}` {fault}", self.work.text()))
    }
}
