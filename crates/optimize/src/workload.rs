//! A command of the user's: running it with a variant, and what it gave with the baseline.

mod expectation;
mod template;
mod trace;

use crate::memo::{Memos, Recalled};
use crate::tools::last_lines;
use crate::{Built, Interrupted, Work};
use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use expectation::Expectation;
use hone_base::{Digest, KeyBuilder, Stamp, StreamFiles, Streams, TraceScope, path};
use hone_graph::{Fact, Memo, Query, QueryKind, Value};
use hone_os::{Access, Activity, Ending, Exit, LocalRunner, Tracing, signal_name};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use trace::Trace;

/// Stands for a variant's directory in what it prints.
const PLACE: &str = "<build>";
/// Output that differs between two runs is studied over this many.
const MAX_REFERENCE_RUNS: usize = 4;

pub struct Runner {
    /// For what commands print.
    pub scratch: PathBuf,
    pub limit: Option<Duration>,
    pub can_trace: bool,
}

/// How a command is run.
#[derive(Default)]
pub struct Conditions<'a> {
    /// Runs in different lanes may overlap.
    pub lane: usize,
    pub limit: Option<Duration>,
    /// Where an instrumented program is to write.
    pub profile: Option<&'a OsStr>,
    /// The run is only timed, so nothing watches it, and nothing waits for what it leaves behind.
    pub is_timed: bool,
    pub tracing: Option<Tracing<'a>>,
    /// A program and its arguments, which are to start the command.
    pub wrapper: &'a [OsString],
}

pub struct Run {
    pub exit: Exit,
    pub activity: Activity,
    limit: Option<Duration>,
    directory: PathBuf,
    streams: [Vec<u8>; 2],
}

/// A command, and what it gave with the baseline.
pub struct Workload {
    pub work: Work,
    /// A digest of the command and of all that it reads.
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
    /// A digest of the facts that its trace gave.
    inputs: Digest,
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

    fn command(&self, built: &Built, wrapper: &[OsString]) -> Command {
        let own: [OsString; 4] = match self {
            Self::Line(line) => {
                let line = template::fill(line, path::to_bytes(&built.program()));
                ["/bin/sh".into(), "-c".into(), "--".into(), path::from_bytes(&line).into()]
            }
            Self::Tests(hone) => [
                hone.into(),
                "test".into(),
                "--again".into(),
                [OsStr::new("-B"), built.directory.as_ref()].join("".as_ref()),
            ],
        };
        let words = [wrapper, &own].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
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
        self.run_alone(work, built, Conditions { limit, profile, ..Conditions::default() })
    }

    pub fn run_alone(&self, work: &Work, built: &Built, conditions: Conditions<'_>) -> Result<Run> {
        let processes = LocalRunner::default();
        let _watch = processes.stop_on_signal()?;
        self.run_with(&processes, work, built, conditions)
    }

    pub fn run_with(
        &self,
        processes: &LocalRunner,
        work: &Work,
        built: &Built,
        conditions: Conditions<'_>,
    ) -> Result<Run> {
        let Conditions { lane, limit, profile, is_timed, tracing, wrapper } = conditions;
        let files = ["out", "err"].map(|name| self.scratch.join(format!("{lane}.{name}")));
        let run = || {
            let (output, error) = (Some(File::create(&files[0])?), Some(File::create(&files[1])?));
            let command = hone_base::Command {
                timeout: limit,
                linger: Duration::from_millis(if is_timed { 1 } else { 2000 }),
                streams: Streams::Files(Arc::new(StreamFiles { input: None, output, error })),
                ..(&*work.command(built, wrapper).envs(profile.map(|it| ("LLVM_PROFILE_FILE", it))))
                    .into()
            };
            let mut activity = Activity::default();
            let exit = processes.run_polling(&command, tracing, &mut |group| {
                if !is_timed && profile.is_none() {
                    activity.sample(group, &self.scratch);
                }
            })?;
            let read = |file: &Path| {
                // A command that had to be ended may have printed without end.
                let is_endless =
                    exit.ending == Ending::TimedOut && file.metadata()?.len() > 1 << 24;
                let text = if is_endless { Vec::new() } else { fs::read(file)? };
                fs::remove_file(file)
                    .map(|()| text.replace(path::to_bytes(&built.directory), PLACE))
            };
            let streams = [read(&files[0])?, read(&files[1])?];
            anyhow::Ok(Run { exit, activity, limit, directory: built.directory.clone(), streams })
        };
        let run = run().with_context(|| format!("cannot run `{}`", work.text()))?;
        ensure!(!processes.is_stopped(), Interrupted);
        Ok(run)
    }

    /// Runs the work under the tracer, if there is one. The run is dropped if tracing may have changed it.
    fn trace(
        &self,
        work: &Work,
        built: &Built,
        here: &Path,
    ) -> Result<Option<(Trace, Option<Run>)>> {
        if !self.can_trace {
            return Ok(None);
        }
        let (mut trace, own) = (Trace::default(), self.scratch.parent().unwrap_or(&self.scratch));
        let on_access = &mut |access: Access<'_>| trace.on_access(access, here, own);
        let tracing = Some(Tracing::new(TraceScope::Files, path::to_bytes(here), on_access));
        let conditions = Conditions { limit: self.limit, tracing, ..Conditions::default() };
        let run = self.run_alone(work, built, conditions)?;
        // A traced command cannot gain privileges, so one that fails gets another try.
        let is_sound =
            !trace.was_disturbed && matches!(run.exit.ending, Ending::Exited(0) | Ending::TimedOut);
        Ok(Some((trace, is_sound.then_some(run))))
    }
}

impl Run {
    /// The digest of a file that the run has just written, with its build directory masked.
    fn digest_of(&self, file: &str) -> Option<String> {
        let content = fs::read(file).ok()?.replace(path::to_bytes(&self.directory), PLACE);
        Some(Digest::of(&content).to_string())
    }

    /// Completes a sentence about the command, if it did not succeed.
    pub fn failure(&self) -> Option<String> {
        let cause = match self.exit.ending {
            Ending::Exited(0) => return None,
            Ending::Exited(status @ 129..160) => {
                format!(
                    "failed with exit status {status}, which the shell gives for {}",
                    signal_name(status - 128)
                )
            }
            Ending::Exited(status) => format!("failed with exit status {status}"),
            Ending::Killed(signal) => format!("was killed by {}", signal_name(signal)),
            Ending::TimedOut | Ending::Interrupted => format!(
                "timed out: it was still running after {:.0} s (see --timeout)",
                self.limit.unwrap_or_default().as_secs_f64()
            ),
        };
        Some(cause + &self.streams.iter().map(|it| last_lines(it)).collect::<String>())
    }
}

impl Reference {
    /// Runs the work with the baseline until its output is known. Also returns what it read.
    fn take(
        (work, role): (&Work, &str),
        baseline: &Built,
        (runner, memos): (&Runner, &Memos),
        compares_output: bool,
    ) -> Result<(Self, Vec<Fact>)> {
        let traced = runner.trace(work, baseline, &memos.facts.environment().directory)?;
        let (trace, mut first) = traced.map_or((None, None), |it| (Some(it.0), it.1));
        let is_first_traced = first.is_some();
        let is_enough = |runs: &[Run]| match runs {
            [_] => !compares_output,
            [first, second] => first.streams == second.streams,
            _ => runs.len() == MAX_REFERENCE_RUNS,
        };
        let (mut runs, mut steady) = (Vec::<Run>::new(), None::<Vec<(String, String)>>);
        while !is_enough(&runs) {
            let run =
                first.take().map_or_else(|| runner.run(work, baseline, None, runner.limit), Ok)?;
            if let Some(failure) = run.failure() {
                let hint = "\nhint: it succeeded at first, and must be able to run repeatedly";
                let again = if runs.is_empty() { "" } else { hint };
                bail!("with the baseline, the {role} command `{}` {failure}{again}", work.text());
            }
            let digest = |file: String| Some((file.clone(), run.digest_of(&file)?));
            let files = steady.get_or_insert_with(|| {
                trace.iter().flat_map(|it| it.results(work.text())).filter_map(digest).collect()
            });
            files.retain(|(file, digest)| {
                compares_output && run.digest_of(file).as_ref() == Some(digest)
            });
            runs.push(run);
        }
        // With no tracer nothing is known of its inputs, so it always runs again.
        let unknown = || {
            let query = Query::new(QueryKind::Content, Stamp::now().to_string());
            vec![Fact::new(query, Value::Unknown)]
        };
        let facts = trace.as_ref().map_or_else(unknown, |it| it.facts(&*memos.facts));
        let add =
            |key: KeyBuilder, fact: &Fact| key.with(&fact.query.name).with(fact.value.to_bytes());
        // The tracer's own work would hide how the command uses the processor.
        let watched = &runs[usize::from(is_first_traced).min(runs.len() - 1)..];
        let stream = |index: usize| {
            Expectation::learn(&runs.iter().map(|it| &it.streams[index][..]).collect::<Vec<_>>())
        };
        let reference = Self {
            seconds: runs.iter().map(|it| it.exit.wall.as_secs_f64()).fold(f64::MAX, f64::min),
            peak_kb: runs.iter().map(|it| u64::from(it.exit.peak_kb)).max().unwrap_or_default(),
            only_computes: watched.iter().all(|it| it.activity.only_computes()),
            writes: trace.is_some_and(|it| it.has_written())
                || runs.iter().any(|it| it.activity.writes),
            files: steady.unwrap_or_default(),
            streams: [0, 1].map(stream),
            inputs: facts.iter().fold(KeyBuilder::new("inputs"), add).finish(),
        };
        Ok((reference, facts))
    }
}

impl Workload {
    /// Runs the work with the baseline, unless an earlier result still holds. `role` is a word such
    /// as "training", and `key` identifies the baseline.
    pub fn establish(
        (work, role): (&Work, &str),
        (baseline, key): (&Built, Digest),
        (runner, memos): (&Runner, &Memos),
        compares_output: bool,
        announce: &mut dyn FnMut(),
    ) -> Result<Recalled<Self>> {
        let compares_output = compares_output && matches!(work, Work::Line(_));
        let here = &memos.facts.environment().directory;
        let place =
            KeyBuilder::new("workload").with(work.text()).with(path::to_bytes(here)).finish();
        let key = KeyBuilder::new("reference")
            .with(place)
            .with(key)
            .with([u8::from(compares_output)])
            .finish();
        let slot = format!("reference {}", work.text());
        let Recalled { value: reference, seconds, is_reused } = match memos.recall(&slot, key) {
            Some(earlier) => earlier,
            None => {
                announce();
                let started = Instant::now();
                let (reference, facts) =
                    Reference::take((work, role), baseline, (runner, memos), compares_output)?;
                let value = (reference, started.elapsed().as_secs_f64());
                memos.keep_with(&slot, Memo { key, facts, value })?
            }
        };
        let identity = KeyBuilder::new("identity").with(place).with(reference.inputs).finish();
        let value = Self { work: work.clone(), identity, reference, compares_output };
        Ok(Recalled { value, seconds, is_reused })
    }

    /// The time after which a variant counts as hung, or the user's limit if that is sooner.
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
