//! The journal's records as bytes.
//!
//! A record is its length, a checksum, a tag and a body. A path is spelled out once, in a record
//! of its own, and then goes by its number. So do facts and runs of facts. Numbering starts again
//! at each `SEGMENT`, so that two processes can append to one journal without reading each
//! other's records.

use super::entries::{Entries, Record, Trace};
use super::facts::{ChunkId, FactId, FactRef, Facts};
use super::{Discovered, Run};
use hone_base::{Digest, Time, checksum};
use hone_graph::{FileId, Graph, QueryKind, Value};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const MAGIC: &[u8] = b"hone journal 3\n";

const SEGMENT: u8 = 0;
const PATH: u8 = 1;
const RUN: u8 = 2;
const START: u8 = 3;
const FORGET: u8 = 4;
const SOURCE: u8 = 5;
const PURE: u8 = 6;
const NOTE: u8 = 7;
const FACT: u8 = 8;
const FACTS: u8 = 9;
const TRACE: u8 = 10;
const FINGERPRINTS: u8 = 11;
const SEARCH: u8 = 12;
const NO_TRACE: u8 = 13;

/// What each number of a segment stands for.
#[derive(Default)]
pub struct Segment {
    files: Vec<FileId>,
    facts: Vec<FactId>,
    runs: Vec<ChunkId>,
}

/// The reverse of a segment: the number of each id that has one.
#[derive(Default)]
struct Numbers {
    /// One more than the number, or zero.
    by_id: Vec<u32>,
    count: u32,
}

impl Numbers {
    fn of(ids: impl Iterator<Item = usize>) -> Self {
        let mut numbers = Self::default();
        for id in ids {
            numbers.assign(id);
        }
        numbers
    }

    fn get(&self, id: usize) -> Option<u32> {
        self.by_id.get(id)?.checked_sub(1)
    }

    fn assign(&mut self, id: usize) -> u32 {
        if self.by_id.len() <= id {
            self.by_id.resize(id + 1, 0);
        }
        self.count += 1;
        self.by_id[id] = self.count;
        self.count - 1
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct StoredRun {
    command_hash: u64,
    started: Time,
    time: Time,
    /// Negative if the run discovered nothing.
    output_time: Time,
    ms: u32,
    peak_kb: u32,
    unfinished: u16,
    left_dangling_link: u16,
    outputs: u32,
}

/// The numbers of the chunks that it read follow, and then its cache entries.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
struct StoredTrace {
    command_hash: u64,
    declared: u64,
    output: u32,
    made: u32,
    read: u32,
    is_pure: u8,
    only_searches: u8,
}

/// Its name follows.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
struct StoredSearch {
    fingerprint: u64,
    directories: u32,
}

#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    files: Numbers,
    facts: Numbers,
    runs: Numbers,
}

impl Encoder {
    pub fn continuing(segment: &Segment) -> Self {
        Self {
            bytes: Vec::new(),
            files: Numbers::of(segment.files.iter().map(|file| file.index())),
            facts: Numbers::of(segment.facts.iter().map(|&fact| fact as usize)),
            runs: Numbers::of(segment.runs.iter().map(|&run| run as usize)),
        }
    }

    pub fn start_segment(&mut self) {
        (self.files, self.facts, self.runs) = Default::default();
        self.frame(SEGMENT, &[]);
    }

    pub fn encode(&mut self, graph: &Graph, facts: &Facts, record: &Record<'_>) {
        match *record {
            Record::Run { outputs, run, discovered } => {
                let stored = StoredRun {
                    command_hash: run.command_hash,
                    started: run.started,
                    time: run.time,
                    output_time: run.discovered.map_or(-1, |discovered| discovered.output_time),
                    ms: run.ms,
                    peak_kb: run.peak_kb,
                    unfinished: run.unfinished.into(),
                    left_dangling_link: run.left_dangling_link.into(),
                    outputs: outputs.len() as u32,
                };
                self.with_files(graph, RUN, stored.as_bytes(), &[outputs, discovered].concat());
            }
            Record::Start { outputs } => self.with_files(graph, START, &[], outputs),
            Record::Forget { outputs } => self.with_files(graph, FORGET, &[], outputs),
            Record::Source { file, source } => {
                self.with_files(graph, SOURCE, source.as_bytes(), &[file])
            }
            Record::Declared { output, run } => {
                self.with_files(graph, PURE, run.as_bytes(), &[output])
            }
            Record::Trace { output, trace: None } => {
                self.with_files(graph, NO_TRACE, &[], &[output])
            }
            Record::Trace { output, trace: Some(trace) } => {
                let read: Vec<_> =
                    trace.read.iter().map(|&run| self.run_number(facts, run)).collect();
                let stored = StoredTrace {
                    command_hash: trace.command_hash,
                    declared: trace.declared,
                    output: self.file_number(graph, output),
                    made: self.run_number(facts, trace.made),
                    read: read.len() as u32,
                    is_pure: trace.is_pure.into(),
                    only_searches: trace.only_searches.into(),
                };
                self.frame(TRACE, &[stored.as_bytes(), read.as_bytes(), trace.entries.as_bytes()]);
            }
            Record::Fingerprints(ids) => {
                // The searches of the same directories share theirs.
                let pair = |&id: &FactId| (facts.fact(id).fingerprint, self.fact_number(facts, id));
                let mut pairs: Vec<_> = ids.iter().map(pair).collect();
                pairs.sort_unstable();
                for alike in pairs.chunk_by(|one, other| one.0 == other.0) {
                    let numbers: Vec<_> = alike.iter().map(|it| it.1).collect();
                    self.frame(FINGERPRINTS, &[alike[0].0.as_bytes(), numbers.as_bytes()]);
                }
            }
            Record::Note(note) => self.frame(NOTE, &[note]),
        }
    }

    fn with_files(&mut self, graph: &Graph, tag: u8, fixed: &[u8], files: &[FileId]) {
        let numbers: Vec<_> = files.iter().map(|&file| self.file_number(graph, file)).collect();
        self.frame(tag, &[fixed, numbers.as_bytes()]);
    }

    fn file_number(&mut self, graph: &Graph, file: FileId) -> u32 {
        self.files.get(file.index()).unwrap_or_else(|| {
            self.frame(PATH, &[graph.path(file)]);
            self.files.assign(file.index())
        })
    }

    fn fact_number(&mut self, facts: &Facts, id: FactId) -> u32 {
        self.facts.get(id as usize).unwrap_or_else(|| {
            let FactRef { kind, name, value, directories, fingerprint } = facts.fact(id);
            match directories.map(|it| self.run_number(facts, it)) {
                Some(directories) => self
                    .frame(SEARCH, &[StoredSearch { fingerprint, directories }.as_bytes(), name]),
                None => {
                    let head = postcard::to_stdvec(&(kind, value)).unwrap_or_default();
                    self.frame(FACT, &[fingerprint.as_bytes(), &head, name]);
                }
            }
            self.facts.assign(id as usize)
        })
    }

    fn run_number(&mut self, facts: &Facts, id: ChunkId) -> u32 {
        self.runs.get(id as usize).unwrap_or_else(|| {
            let numbers: Vec<_> =
                facts.chunk(id).iter().map(|&fact| self.fact_number(facts, fact)).collect();
            self.frame(FACTS, &[numbers.as_bytes()]);
            self.runs.assign(id as usize)
        })
    }

    fn frame(&mut self, tag: u8, parts: &[&[u8]]) {
        let start = self.bytes.len();
        self.bytes.extend([0; 8]);
        self.bytes.push(tag);
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        let (header, body) = self.bytes[start..].split_at_mut(8);
        header.copy_from_slice([body.len() as u32, checksum(body) as u32].as_bytes());
    }
}

#[derive(Default)]
pub struct Decoder {
    pub segment: Segment,
    /// A later segment spells out again the facts of an earlier one.
    is_past_first_segment: bool,
    files: Vec<FileId>,
    ids: Vec<u32>,
}

impl Decoder {
    /// Applies the first record of `bytes` and returns the rest, or `None` if it is damaged.
    pub fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        graph: &mut Graph,
        entries: &mut Entries,
    ) -> Option<&'a [u8]> {
        let ([len, expected], rest) = <[u32; 2]>::read_from_prefix(bytes).ok()?;
        let (body, rest) = rest.split_at_checked(len as usize)?;
        (checksum(body) as u32 == expected).then_some(())?;
        let (&tag, body) = body.split_first()?;
        let mut apply = |record: &Record<'_>| entries.apply(record);
        match tag {
            SEGMENT => (self.segment, self.is_past_first_segment) = (Segment::default(), true),
            PATH => self.segment.files.push(graph.file(body)),
            RUN => {
                let (stored, files) = self.with_files::<StoredRun>(body)?;
                let (outputs, discovered) = files.split_at_checked(stored.outputs as usize)?;
                let StoredRun { command_hash, started, time, output_time, ms, peak_kb, .. } =
                    stored;
                let run = Run {
                    command_hash,
                    started,
                    time,
                    ms,
                    peak_kb,
                    discovered: (output_time >= 0).then_some(Discovered { output_time }),
                    unfinished: stored.unfinished != 0,
                    left_dangling_link: stored.left_dangling_link != 0,
                };
                apply(&Record::Run { outputs, run, discovered });
            }
            START => apply(&Record::Start { outputs: self.with_files::<()>(body)?.1 }),
            FORGET => apply(&Record::Forget { outputs: self.with_files::<()>(body)?.1 }),
            SOURCE => {
                let (source, files) = self.with_files(body)?;
                apply(&Record::Source { file: *files.first()?, source });
            }
            PURE => {
                let (run, files) = self.with_files(body)?;
                apply(&Record::Declared { output: *files.first()?, run });
            }
            NO_TRACE => apply(&Record::Trace {
                output: *self.with_files::<()>(body)?.1.first()?,
                trace: None,
            }),
            NOTE => apply(&Record::Note(body)),
            _ => self.decode_traced(tag, body, entries)?,
        }
        Some(rest)
    }

    fn decode_traced(&mut self, tag: u8, body: &[u8], entries: &mut Entries) -> Option<()> {
        let (Segment { files, facts, runs }, table) = (&mut self.segment, &mut entries.facts);
        let mut add = |fact| {
            facts.push(match self.is_past_first_segment {
                true => table.intern_fact(fact),
                false => table.add_fact(fact),
            })
        };
        match tag {
            FACT => {
                let (fingerprint, rest) = u64::read_from_prefix(body).ok()?;
                let ((kind, value), name) = postcard::take_from_bytes(rest).ok()?;
                add(FactRef { kind, name, value, directories: None, fingerprint });
            }
            SEARCH => {
                let (StoredSearch { fingerprint, directories }, name) =
                    StoredSearch::read_from_prefix(body).ok()?;
                let (kind, directories) =
                    (QueryKind::Content, Some(*runs.get(directories as usize)?));
                add(FactRef { kind, name, value: Value::Absent, directories, fingerprint });
            }
            FACTS => {
                runs.push(match self.is_past_first_segment {
                    true => table.intern_chunk(look_up(facts, body, &mut self.ids)?),
                    // Here each number is its fact's id.
                    false => table.add_chunk(numbers_below(facts.len(), body)?),
                });
            }
            FINGERPRINTS => {
                let (fingerprint, numbers) = u64::read_from_prefix(body).ok()?;
                look_up(facts, numbers, &mut self.ids)?
                    .iter()
                    .for_each(|&id| table.set_fingerprint(id, fingerprint));
                entries.outdated_bytes += body.len() as u64;
            }
            TRACE => {
                let (stored, lists) = StoredTrace::read_from_prefix(body).ok()?;
                let (read, used) = lists.split_at_checked(4 * stored.read as usize)?;
                let trace = Trace {
                    command_hash: stored.command_hash,
                    declared: stored.declared,
                    is_pure: stored.is_pure != 0,
                    only_searches: stored.only_searches != 0,
                    read: look_up(runs, read, &mut self.ids)?,
                    made: *runs.get(stored.made as usize)?,
                    entries: <[[Digest; 2]]>::ref_from_bytes(used).ok()?,
                };
                let output = *files.get(stored.output as usize)?;
                entries.apply(&Record::Trace { output, trace: Some(trace) });
            }
            _ => return None,
        }
        Some(())
    }

    fn with_files<T: FromBytes>(&mut self, body: &[u8]) -> Option<(T, &[FileId])> {
        let (fixed, numbers) = T::read_from_prefix(body).ok()?;
        Some((fixed, look_up(&self.segment.files, numbers, &mut self.files)?))
    }
}

/// What a list of numbers stands for in `known`, unless one of them is not there.
fn look_up<'a, T: Copy>(known: &[T], list: &[u8], into: &'a mut Vec<T>) -> Option<&'a [T]> {
    into.clear();
    into.extend(numbers_below(known.len(), list)?.map(|number| known[number as usize]));
    Some(into)
}

fn numbers_below(limit: usize, list: &[u8]) -> Option<impl Iterator<Item = u32>> {
    let numbers = list.as_chunks().0.iter().map(|&bytes| u32::from_ne_bytes(bytes));
    // No early exit, so that the compiler can compare many at once.
    numbers.clone().fold(true, |all, it| all & (it < limit as u32)).then_some(numbers)
}
