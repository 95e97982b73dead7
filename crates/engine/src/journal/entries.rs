//! The journal's content in memory: the latest record of each file.

use super::facts::{ChunkId, FactId, Facts};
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
    Trace { output: FileId, trace: Option<Trace<'a>> },
    Fingerprints(&'a [FactId]),
    Note(&'a [u8]),
}

/// What a traced action rested on when it last ran or was restored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trace<'a> {
    pub command_hash: u64,
    /// A checksum of the names of its declared inputs and outputs.
    pub declared: u64,
    /// If not, Ninja's rules apply to it as well.
    pub is_pure: bool,
    /// As in [`hone_graph::CachePolicy`].
    pub only_searches: bool,
    pub read: &'a [ChunkId],
    pub made: ChunkId,
    /// The key and the id of each cache entry that it came from or went to.
    pub entries: &'a [[Digest; 2]],
}

impl<'a> Trace<'a> {
    pub fn chunks(self) -> impl Iterator<Item = ChunkId> + 'a {
        self.read.iter().copied().chain([self.made])
    }
}

/// A [`Trace`] whose lists are parts of those that all traces share.
struct HeldTrace {
    command_hash: u64,
    declared: u64,
    is_pure: bool,
    only_searches: bool,
    read: Range<u32>,
    made: ChunkId,
    entries: Range<u32>,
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
    traces: ByFile<HeldTrace>,
    pub facts: Facts,
    pub note: Vec<u8>,
    /// Roughly how much of the file has been superseded.
    pub outdated_bytes: u64,
    lists: Vec<FileId>,
    chunk_lists: Vec<ChunkId>,
    cache_entries: Vec<[Digest; 2]>,
}

impl Entries {
    /// Makes room for a journal of `bytes` at once, which is cheaper than growing.
    pub fn reserve(&mut self, bytes: usize) {
        self.lists.reserve(bytes / size_of::<FileId>());
    }

    #[inline]
    pub fn discovered(&self, output: FileId) -> &[FileId] {
        self.runs.get(output).map_or(&[], |(_, list)| part(&self.lists, list))
    }

    #[inline]
    pub fn trace(&self, output: FileId) -> Option<Trace<'_>> {
        let held @ &HeldTrace { command_hash, declared, is_pure, only_searches, made, .. } =
            self.traces.get(output)?;
        let (read, entries) =
            (part(&self.chunk_lists, &held.read), part(&self.cache_entries, &held.entries));
        Some(Trace { command_hash, declared, is_pure, only_searches, read, made, entries })
    }

    pub fn apply(&mut self, record: &Record<'_>) {
        const TYPICAL_RECORD: u64 = 80;
        let outdated = match *record {
            Record::Run { outputs, run, discovered } => {
                let list = append(&mut self.lists, discovered);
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
                    Some(Trace {
                        command_hash,
                        declared,
                        is_pure,
                        only_searches,
                        read,
                        made,
                        entries,
                    }) => {
                        let (read, entries) = (
                            append(&mut self.chunk_lists, read),
                            append(&mut self.cache_entries, entries),
                        );
                        let held = HeldTrace {
                            command_hash,
                            declared,
                            is_pure,
                            only_searches,
                            read,
                            made,
                            entries,
                        };
                        self.traces.replace(output, held);
                    }
                    None => self.traces.remove(output),
                }
                old
            }
            Record::Fingerprints(facts) => 8 * facts.len() as u64,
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
                if let trace @ Some(_) = self.trace(file) {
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

fn append<T: Copy>(all: &mut Vec<T>, items: &[T]) -> Range<u32> {
    all.extend_from_slice(items);
    (all.len() - items.len()) as u32..all.len() as u32
}

#[inline]
fn part<'a, T>(all: &'a [T], range: &Range<u32>) -> &'a [T] {
    &all[range.start as usize..range.end as usize]
}
