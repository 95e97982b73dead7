//! Does a pure stage in the cheapest way that gives its outputs: not at all, from the store, or by
//! running it.

mod task;

pub use task::PureTask;

use crate::Outcome;
use crate::job::{Ahead, Done, Tools, unwritable};
use crate::journal::PureRun;
use crate::traced::Traced;
use hone_exec::{Exit, Streams};
use hone_graph::{Command, Digest, InputSet, KeyBuilder, Program, Pure, Stamp, checksum, path};
use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Instant;
use zerocopy::IntoBytes;

pub struct PureJob<'a> {
    pub tools: &'a Tools,
    pub pure: &'a Pure,
    pub outputs: &'a [PathBuf],
    pub previous: Option<PureRun>,
    /// Run it even if its result is at hand, and compare the two.
    pub checks: bool,
}

impl PureJob<'_> {
    pub fn run(&self, ahead: Option<Box<Ahead>>) -> Done {
        self.try_run(ahead)
            .unwrap_or_else(|error| Done::ran(Exit::failure(&format!("hone: {error}")), 0))
    }

    fn try_run(&self, ahead: Option<Box<Ahead>>) -> io::Result<Done> {
        let key = self.key()?;
        let mut done = self.obtain(key, ahead)?;
        if self.checks && matches!(done.outcome, Outcome::Restored | Outcome::UpToDate) {
            done = self.check(key);
        }
        if done.pure_run.is_some() || done.outcome == Outcome::UpToDate {
            self.pure.twins.succeed(key, self.outputs, &done.exit.output);
            if done.pure_run.is_some() {
                self.share(key, &done.exit.output);
            }
        } else if self.pure.may_fail && !matches!(done.exit.code, 0 | Exit::INTERRUPTED) {
            self.remove_outputs();
            return Ok(Done::ran(Exit::default(), done.ms));
        }
        Ok(done)
    }

    fn key(&self) -> io::Result<Digest> {
        let inputs = self.digest(&self.pure.inputs)?;
        Ok(KeyBuilder::new("result").with(self.pure.identity).with(inputs).finish())
    }

    fn is_up_to_date(&self, key: Digest) -> bool {
        self.previous.is_some_and(|it| it.key == key && self.output_stamps() == Some(it.outputs))
    }

    fn obtain(&self, key: Digest, ahead: Option<Box<Ahead>>) -> io::Result<Done> {
        let started = Instant::now();
        let subject = self
            .pure
            .shortcut
            .as_ref()
            .map(|shortcut| self.digest(&shortcut.subject))
            .transpose()?;
        let previous = self.previous.unwrap_or_default();
        let record = |outputs, ms, peak_kb| {
            Some(PureRun { key, subject: subject.unwrap_or_default(), outputs, ms, peak_kb })
        };

        let mut done = if let Some(ahead) = ahead {
            fs::rename(&ahead.output, &self.outputs[0])?;
            Done::ran(ahead.exit, ahead.ms)
        } else if self.is_up_to_date(key) {
            return Ok(Done { outcome: Outcome::UpToDate, ..Done::ran(Exit::default(), 0) });
        } else if let Some(diagnostics) = self.restore(key) {
            let exit = Exit { output: diagnostics, ..Exit::default() };
            let pure_run = self
                .output_stamps()
                .and_then(|stamps| record(stamps, previous.ms, previous.peak_kb));
            return Ok(Done {
                outcome: Outcome::Restored,
                pure_run,
                ..Done::ran(exit, started.elapsed().as_millis() as u32)
            });
        } else {
            let marked =
                |subject| self.tools.store.as_ref().is_some_and(|store| store.is_marked(subject));
            self.execute(
                subject.is_some_and(|subject| subject != previous.subject && !marked(subject)),
            )
        };
        let suspects = || self.pure.suspects.iter().flat_map(|suspects| suspects().into_bytes());
        if done.exit.code != 0 {
            if done.exit.code != 1 {
                done.exit.output.extend(suspects());
            }
            return Ok(done);
        }
        let Some(stamps) = self.output_stamps() else {
            // Clang's ThinLTO backend exits 0 when it cannot read its index or an import.
            done.exit.output.extend(b"hone: the command succeeded but left no output\n");
            done.exit.output.extend(suspects());
            return Ok(Done::ran(Exit { code: 1, ..done.exit }, done.ms));
        };
        if self.pure.inputs.is_unchanged() {
            done.pure_run = record(stamps, done.ms, done.exit.peak_kb);
            if let Some(store) = &self.tools.store {
                let kept = store
                    .keep(key, self.outputs, &done.exit.output)
                    .and_then(|()| subject.map_or(Ok(()), |subject| store.mark(subject)));
                done.note = kept.err().map(|error| unwritable(store, &error));
            }
        }
        Ok(done)
    }

    /// For a stage whose outputs are in place.
    fn check(&self, key: Digest) -> Done {
        let digests = || self.outputs.iter().map(|it| Digest::of_file(it).ok()).collect::<Vec<_>>();
        let (earlier, mut done) = (digests(), self.execute(false));
        if done.exit.code != 0 {
            return done;
        }
        let pairs = self.outputs.iter().zip(earlier.iter().zip(digests()));
        let differing: Vec<_> = pairs
            .filter(|(_, (old, new))| *old != new)
            .map(|(file, _)| path::to_bytes(file).to_vec())
            .collect();
        if let (Some(store), false) = (&self.tools.store, differing.is_empty()) {
            done.note = store
                .keep(key, self.outputs, &done.exit.output)
                .err()
                .map(|it| unwritable(store, &it));
        }
        let previous = self.previous.unwrap_or_default();
        done.pure_run = self.output_stamps().map(|outputs| PureRun { key, outputs, ..previous });
        Done { traced: Some(Box::new(Traced { differing, ..Traced::default() })), ..done }
    }

    /// From the store, or from a stage that has done the same work. Returns what was printed.
    fn restore(&self, key: Digest) -> Option<Vec<u8>> {
        let stored = self.tools.store.as_ref().and_then(|store| store.restore(key, self.outputs));
        stored.map(|result| result.diagnostics).or_else(|| {
            let twin = self.pure.twins.first(key)?;
            self.remove_outputs();
            let mut pairs = twin.outputs.iter().zip(self.outputs);
            pairs.all(|(from, to)| fs::copy(from, to).is_ok()).then(|| twin.diagnostics.clone())
        })
    }

    fn remove_outputs(&self) {
        self.outputs.iter().for_each(|output| drop(fs::remove_file(output)));
    }

    /// Runs `program`, after any that comes first.
    fn run_programs(&self, program: &Program) -> Done {
        let run = |program: &Program| {
            self.tools.run(&Command::Program(program.clone()), Streams::Captured)
        };
        match self.pure.first.as_ref().map(run) {
            Some(first) if first.exit.code != 0 => first,
            Some(first) => {
                let mut done = run(program);
                done.ms += first.ms;
                done.exit.peak_kb = done.exit.peak_kb.max(first.exit.peak_kb);
                done.exit.output.splice(..0, first.exit.output);
                done
            }
            None => run(program),
        }
    }

    fn execute(&self, take_shortcut: bool) -> Done {
        let shortcut = self.pure.shortcut.as_ref().filter(|_| take_shortcut);
        self.remove_outputs();
        let done =
            self.run_programs(shortcut.map_or(&self.pure.program, |shortcut| &shortcut.program));
        let unwanted = self
            .pure
            .litter
            .iter()
            .filter(|&file| shortcut.is_none_or(|shortcut| *file != shortcut.leaves));
        unwanted.for_each(|file| drop(fs::remove_file(file)));
        match shortcut {
            // The time and the diagnostics are the next stage's.
            Some(shortcut) if done.exit.code == 0 && self.output_stamps().is_some() => {
                let ahead = Ahead { exit: done.exit, ms: done.ms, output: shortcut.leaves.clone() };
                Done { ahead: Some(Box::new(ahead)), ..Done::ran(Exit::default(), 0) }
            }
            _ => done,
        }
    }

    fn digest(&self, files: &InputSet) -> io::Result<Digest> {
        files.digest(&|path| self.tools.digests.of(path))
    }

    /// `None` if an output is missing or empty.
    fn output_stamps(&self) -> Option<u64> {
        let stamps =
            self.outputs.iter().map(|output| Stamp::of(output).ok().filter(|stamp| stamp.size > 0));
        Some(checksum(stamps.collect::<Option<Vec<_>>>()?.as_bytes()))
    }
}
