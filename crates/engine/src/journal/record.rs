//! The journal's records as bytes.
//!
//! A record is its length, a checksum, a tag and a body. A path is spelled out once, in a record
//! of its own, and then goes by its number. Numbering starts again at each `SEGMENT`, so that two
//! processes can append to one journal without reading each other's records.

use super::{Discovered, PureRun, Run, Source};
use hone_graph::{FileId, Graph, Time, checksum};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const MAGIC: &[u8] = b"hone journal 1\n";

const SEGMENT: u8 = 0;
const PATH: u8 = 1;
const RUN: u8 = 2;
const START: u8 = 3;
const FORGET: u8 = 4;
const SOURCE: u8 = 5;
const PURE: u8 = 6;
const NOTE: u8 = 7;

pub enum Record<'a> {
    Run { outputs: &'a [FileId], run: Run, discovered: &'a [FileId] },
    Start { outputs: &'a [FileId] },
    Forget { outputs: &'a [FileId] },
    Source { file: FileId, source: Source },
    Pure { output: FileId, run: PureRun },
    Note(&'a [u8]),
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
    /// One more than each file's number in this segment, or zero.
    numbers: Vec<u32>,
    paths: u32,
}

impl Encoder {
    /// Continues a segment whose paths are `files`.
    pub fn continuing(files: &[FileId], graph: &Graph) -> Self {
        let mut numbers = vec![0; graph.file_count()];
        for (number, file) in (1..).zip(files) {
            numbers[file.index()] = number;
        }
        Self { bytes: Vec::new(), numbers, paths: files.len() as u32 }
    }

    pub fn start_segment(&mut self) {
        self.numbers.clear();
        self.paths = 0;
        self.frame(SEGMENT, &[]);
    }

    pub fn encode(&mut self, graph: &Graph, record: &Record<'_>) {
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
            Record::Pure { output, run } => self.with_files(graph, PURE, run.as_bytes(), &[output]),
            Record::Note(note) => self.frame(NOTE, &[note]),
        }
    }

    fn with_files(&mut self, graph: &Graph, tag: u8, fixed: &[u8], files: &[FileId]) {
        self.numbers.resize(graph.file_count(), 0);
        let mut numbers = Vec::with_capacity(files.len());
        for &file in files {
            if self.numbers[file.index()] == 0 {
                self.frame(PATH, &[graph.path(file)]);
                self.paths += 1;
                self.numbers[file.index()] = self.paths;
            }
            numbers.push(self.numbers[file.index()] - 1);
        }
        self.frame(tag, &[fixed, numbers.as_bytes()]);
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
    /// The file that each number of the current segment stands for.
    pub segment: Vec<FileId>,
    files: Vec<FileId>,
}

impl Decoder {
    /// Passes on the first record of `bytes` and returns the rest, or `None` if it is damaged.
    pub fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        graph: &mut Graph,
        mut apply: impl FnMut(&Record<'_>),
    ) -> Option<&'a [u8]> {
        let ([len, expected], rest) = <[u32; 2]>::read_from_prefix(bytes).ok()?;
        let (body, rest) = rest.split_at_checked(len as usize)?;
        (checksum(body) as u32 == expected).then_some(())?;
        let (&tag, body) = body.split_first()?;
        match tag {
            SEGMENT => self.segment.clear(),
            PATH => self.segment.push(graph.file(body)),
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
                apply(&Record::Pure { output: *files.first()?, run });
            }
            NOTE => apply(&Record::Note(body)),
            _ => return None,
        }
        Some(rest)
    }

    fn with_files<T: FromBytes>(&mut self, body: &[u8]) -> Option<(T, &[FileId])> {
        let (fixed, numbers) = T::read_from_prefix(body).ok()?;
        let numbers = numbers.as_chunks().0.iter().map(|&bytes| u32::from_ne_bytes(bytes) as usize);
        numbers.clone().max().is_none_or(|highest| highest < self.segment.len()).then_some(())?;
        self.files.clear();
        self.files.extend(numbers.map(|number| self.segment[number]));
        Some((fixed, &self.files))
    }
}
