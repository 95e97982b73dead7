//! The journal's records as bytes.
//!
//! A record is its length, a checksum, a tag and a body. A path is spelled out once, in a record
//! of its own, and then goes by its number. So do facts and runs of facts. Numbering starts again
//! at each `SEGMENT`, so that two processes can append to one journal without reading each
//! other's records.

use super::entries::{Entries, Record};
use super::facts::{ChunkId, FactId, Facts, Trace};
use super::{Discovered, Run};
use crate::journal::facts::FactRef;
use hone_base::{Digest, Time, checksum};
use hone_graph::{FileId, Graph};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const MAGIC: &[u8] = b"hone journal 2\n";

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

/// The fields of a [`Trace`], in order.
type StoredTrace = (u64, u64, bool, bool, Vec<u32>, u32, Vec<(Digest, Digest)>);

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
            Record::Trace { output, trace } => {
                let stored: Option<StoredTrace> = trace.map(|trace| {
                    let read = trace.read.iter().map(|&run| self.run_number(facts, run)).collect();
                    let made = self.run_number(facts, trace.made);
                    let Trace { command_hash, declared, is_pure, only_searches, .. } = *trace;
                    let entries = trace.entries.clone();
                    (command_hash, declared, is_pure, only_searches, read, made, entries)
                });
                let output = self.file_number(graph, output);
                self.frame(TRACE, &[&postcard::to_stdvec(&(output, stored)).unwrap_or_default()]);
            }
            Record::Fingerprints(ids) => {
                let pair =
                    |&id: &FactId| [self.fact_number(facts, id).into(), facts.fact(id).fingerprint];
                let pairs: Vec<[u64; 2]> = ids.iter().map(pair).collect();
                self.frame(FINGERPRINTS, &[pairs.as_bytes()]);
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
            let FactRef { kind, name, value, fingerprint } = facts.fact(id);
            let head = postcard::to_stdvec(&(kind, value, fingerprint)).unwrap_or_default();
            self.frame(FACT, &[&head, name]);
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
            NOTE => apply(&Record::Note(body)),
            _ => self.decode_traced(tag, body, entries)?,
        }
        Some(rest)
    }

    fn decode_traced(&mut self, tag: u8, body: &[u8], entries: &mut Entries) -> Option<()> {
        let (Segment { files, facts, runs }, table) = (&mut self.segment, &mut entries.facts);
        match tag {
            FACT => {
                let ((kind, value, fingerprint), name) = postcard::take_from_bytes(body).ok()?;
                let fact = FactRef { kind, name, value, fingerprint };
                facts.push(if self.is_past_first_segment {
                    table.intern_fact(fact)
                } else {
                    table.add_fact(fact)
                });
            }
            FACTS => {
                let fact =
                    |bytes: &[u8; 4]| facts.get(u32::from_ne_bytes(*bytes) as usize).copied();
                let chunk = body.as_chunks().0.iter().map(fact).collect::<Option<Vec<_>>>()?;
                runs.push(table.add_chunk(&chunk));
            }
            FINGERPRINTS => {
                for pair in body.as_chunks::<16>().0 {
                    let [number, fingerprint] = <[u64; 2]>::read_from_bytes(pair).ok()?;
                    table.set_fingerprint(*facts.get(number as usize)?, fingerprint);
                    entries.outdated_bytes += pair.len() as u64;
                }
            }
            TRACE => {
                let (output, stored): (u32, Option<StoredTrace>) =
                    postcard::from_bytes(body).ok()?;
                let run = |number: u32| runs.get(number as usize).copied();
                let trace = match stored {
                    None => None,
                    Some((command_hash, declared, is_pure, only_searches, read, made, used)) => {
                        let (read, made) =
                            (read.into_iter().map(run).collect::<Option<_>>()?, run(made)?);
                        Some(Trace {
                            command_hash,
                            declared,
                            is_pure,
                            only_searches,
                            read,
                            made,
                            entries: used,
                        })
                    }
                };
                let output = *files.get(output as usize)?;
                entries.apply(&Record::Trace { output, trace: trace.as_ref() });
            }
            _ => return None,
        }
        Some(())
    }

    fn with_files<T: FromBytes>(&mut self, body: &[u8]) -> Option<(T, &[FileId])> {
        let (fixed, numbers) = T::read_from_prefix(body).ok()?;
        let numbers = numbers.as_chunks().0.iter().map(|&bytes| u32::from_ne_bytes(bytes) as usize);
        let highest = numbers.clone().max();
        highest.is_none_or(|highest| highest < self.segment.files.len()).then_some(())?;
        self.files.clear();
        self.files.extend(numbers.map(|number| self.segment.files[number]));
        Some((fixed, &self.files))
    }
}
