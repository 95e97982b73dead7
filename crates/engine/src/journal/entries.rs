//! The journal's content in memory: the latest record of each file.

use super::facts::{FactId, Facts, Trace};
use hone_base::{Digest, Stamp, Time};
use hone_executor::DeclaredRun;
use hone_graph::{FileId, Graph};
use std::ops::Range;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// One change to the entries.
pub enum Record<'a> {
    Run { outputs: &'a [FileId], run: Run, discovered: &'a [FileId] },
    Start { outputs: &'a [FileId] },
    Forget { outputs: &'a [FileId] },
    Source { file: FileId, source: Source },
    Declared { output: FileId, run: DeclaredRun },
    Trace { output: FileId, trace: Option<&'a Trace> },
    Fingerprints(&'a [FactId]),
    Note(&'a [u8]),
}

/// A run of an action, as Ninja would record it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub command_hash: u64,
    pub started: Time,
    /// Inputs up to this date are accounted for. It is later than `started` only for commands
    /// that are allowed to touch their own inputs.
    pub time: Time,
    pub ms: u32,
    pub peak_kb: u32,
    pub discovered: Option<Discovered>,
    /// The command left a dangling link, so finding one now is no change.
    pub left_dangling_link: bool,
    /// The action has since started again and not succeeded, so its outputs may be half written.
    pub unfinished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Discovered {
    /// An output newer than this was made by something else, which may have read other inputs.
    pub output_time: Time,
}

/// A source file as it was last seen, which shows changes that its date hides.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Source {
    pub stamp: Stamp,
    pub digest: Digest,
    /// When its content last changed, or zero if it has never been seen to.
    pub replaced_at: Time,
    /// Non-zero if it was too fresh for the stamp to vouch for the digest.
    pub unsettled: u64,
}

pub struct ByFile<T> {
    /// One more than the index of each file's value, or zero.
    slots: Vec<u32>,
    values: Vec<T>,
}

impl<T> Default for ByFile<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), values: Vec::new() }
    }
}

impl<T> ByFile<T> {
    #[inline]
    pub fn get(&self, file: FileId) -> Option<&T> {
        self.values.get(self.slots.get(file.index())?.checked_sub(1)? as usize)
    }

    fn get_mut(&mut self, file: FileId) -> Option<&mut T> {
        self.values.get_mut(self.slots.get(file.index())?.checked_sub(1)? as usize)
    }

    fn replace(&mut self, file: FileId, value: T) -> Option<T> {
        if let Some(old) = self.get_mut(file) {
            return Some(std::mem::replace(old, value));
        }
        if self.slots.len() <= file.index() {
            self.slots.resize(file.index() + 1, 0);
        }
        self.values.push(value);
        self.slots[file.index()] = self.values.len() as u32;
        None
    }

    fn remove(&mut self, file: FileId) {
        if let Some(slot) = self.slots.get_mut(file.index()) {
            *slot = 0;
        }
    }
}

#[derive(Default)]
pub struct Entries {
    pub runs: ByFile<(Run, Range<u32>)>,
    pub sources: ByFile<Source>,
    pub declared_runs: ByFile<DeclaredRun>,
    pub traces: ByFile<Trace>,
    pub facts: Facts,
    pub note: Vec<u8>,
    /// Roughly how much of the file has been superseded.
    pub outdated_bytes: u64,
    lists: Vec<FileId>,
}

impl Entries {
    /// Makes room for a journal of `bytes` at once, which is cheaper than growing.
    pub fn reserve(&mut self, bytes: usize) {
        self.lists.reserve(bytes / size_of::<FileId>());
    }

    #[inline]
    pub fn discovered(&self, output: FileId) -> &[FileId] {
        self.runs
            .get(output)
            .map_or(&[], |(_, list)| &self.lists[list.start as usize..list.end as usize])
    }

    pub fn apply(&mut self, record: &Record<'_>) {
        const TYPICAL_RECORD: u64 = 80;
        let outdated = match *record {
            Record::Run { outputs, run, discovered } => {
                let start = self.lists.len() as u32;
                self.lists.extend_from_slice(discovered);
                let list = start..self.lists.len() as u32;
                let old = outputs
                    .iter()
                    .filter_map(|&output| self.runs.replace(output, (run, list.clone())));
                let finished = old.filter(|(old, _)| old.time != 0);
                finished.map(|(_, list)| TYPICAL_RECORD + 4 * list.len() as u64).max().unwrap_or(0)
            }
            Record::Start { outputs } => {
                for &output in outputs {
                    match self.runs.get_mut(output) {
                        Some((run, _)) => run.unfinished = true,
                        None => {
                            let run = Run { unfinished: true, ..Run::default() };
                            self.runs.replace(output, (run, 0..0));
                        }
                    }
                }
                0
            }
            Record::Forget { outputs } => {
                for &output in outputs {
                    self.runs.remove(output);
                    self.traces.remove(output);
                }
                TYPICAL_RECORD * outputs.len() as u64
            }
            Record::Source { file, source } => {
                self.sources.replace(file, source).map_or(0, |_| TYPICAL_RECORD)
            }
            Record::Declared { output, run } => {
                self.declared_runs.replace(output, run).map_or(0, |_| TYPICAL_RECORD)
            }
            Record::Trace { output, trace } => {
                // Its facts are mostly shared, and the few that are its own go with it.
                let old = self.traces.get(output).map_or(0, |_| 8 * TYPICAL_RECORD);
                match trace {
                    Some(trace) => drop(self.traces.replace(output, trace.clone())),
                    None => self.traces.remove(output),
                }
                old
            }
            Record::Fingerprints(facts) => 16 * facts.len() as u64,
            Record::Note(note) => std::mem::replace(&mut self.note, note.to_vec()).len() as u64,
        };
        self.outdated_bytes += outdated;
    }

    /// Records that would give these entries again, for the files that `keep` accepts.
    pub fn records<'a>(
        &'a self,
        graph: &Graph,
        keep: impl Fn(FileId) -> bool + 'a,
    ) -> impl FnOnce(&mut dyn FnMut(&Record<'_>)) + 'a {
        let files = graph.file_ids();
        move |write| {
            for file in files {
                let (run, source, pure) =
                    (self.runs.get(file), self.sources.get(file), self.declared_runs.get(file));
                if (run.is_none() && source.is_none() && pure.is_none()) || !keep(file) {
                    continue;
                }
                if let Some(&(run, _)) = run {
                    let discovered = self.discovered(file);
                    write(&Record::Run { outputs: &[file], run, discovered });
                }
                if let trace @ Some(_) = self.traces.get(file) {
                    write(&Record::Trace { output: file, trace });
                }
                if let Some(&source) = source {
                    write(&Record::Source { file, source });
                }
                if let Some(&run) = pure {
                    write(&Record::Declared { output: file, run });
                }
            }
            write(&Record::Note(&self.note));
        }
    }
}
