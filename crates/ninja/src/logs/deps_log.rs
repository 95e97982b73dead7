//! `.ninja_deps`: the inputs that each output's command discovered.
//!
//! After the header, each record starts with a word that holds its size, with the top bit set if
//! it lists inputs. Any other record is a padded path and the complement of the number that it gets.

use foldhash::HashMap;
use hone_base::{Mapping, Time, publish};
use hone_graph::{FileId, Graph};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

pub const NAME: &str = ".ninja_deps";
pub const HEADER: &[u8] = b"# ninjadeps\n\x04\0\0\0";
const LISTS_INPUTS: u32 = 1 << 31;
const MAX_RECORD_BYTES: usize = (1 << 19) - 1;

#[derive(Default)]
pub struct DepsLog {
    bytes: Option<Mapping>,
    /// By number: where the path is, and where its latest list of inputs is.
    files: Vec<(Range<usize>, Option<Range<usize>>)>,
    /// The length of the undamaged start of the file. Zero if it has no valid header.
    pub(super) valid_len: usize,
}

pub struct DepsRecord<'a> {
    log: &'a DepsLog,
    pub output: &'a [u8],
    /// The output's date when its inputs were recorded.
    pub time: Time,
    numbers: &'a [[u8; 4]],
}

impl<'a> DepsRecord<'a> {
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let log = self.log;
        self.numbers.iter().map(move |&number| log.path(u32::from_le_bytes(number) as usize))
    }

    /// The inputs as files of `graph`. `known` remembers them by number, for all records of a log.
    pub fn intern_inputs(&self, graph: &mut Graph, known: &mut Vec<Option<FileId>>) -> Vec<FileId> {
        known.resize(self.log.files.len(), None);
        let numbers = self.numbers.iter().map(|&number| u32::from_le_bytes(number) as usize);
        numbers
            .map(|number| *known[number].get_or_insert_with(|| graph.file(self.log.path(number))))
            .collect()
    }
}

impl DepsLog {
    /// Reads up to the first damaged record. Losing the rest only makes actions run again.
    pub fn load(directory: &Path) -> Self {
        File::open(directory.join(NAME)).map(|file| Self::read(&file)).unwrap_or_default()
    }

    pub(super) fn read(file: &File) -> Self {
        let mut log = Self::default();
        if let Some(bytes) = Mapping::whole(file).ok().filter(|bytes| bytes.starts_with(HEADER)) {
            log.valid_len = HEADER.len();
            while let Some(end) = log.read_record(&bytes) {
                log.valid_len = end;
            }
            log.bytes = Some(bytes);
        }
        log
    }

    pub fn records(&self) -> impl Iterator<Item = DepsRecord<'_>> {
        self.files.iter().enumerate().filter_map(|(number, (_, list))| {
            let (time, numbers) = self.bytes.as_ref()?[list.clone()?].split_first_chunk()?;
            Some(DepsRecord {
                log: self,
                output: self.path(number),
                time: Time::from_le_bytes(*time),
                numbers: numbers.as_chunks().0,
            })
        })
    }

    pub fn by_output(&self) -> HashMap<&[u8], DepsRecord<'_>> {
        self.records().map(|record| (record.output, record)).collect()
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.files.len()).map(|number| self.path(number))
    }

    /// Rewrites the log, if there is one, with the outputs that `keep` accepts.
    pub(super) fn save(&self, directory: &Path, keep: impl Fn(&[u8]) -> bool) -> io::Result<()> {
        if self.bytes.is_none() {
            return Ok(());
        }
        let (mut bytes, mut numbers) = (HEADER.to_vec(), HashMap::default());
        for record in self.records().filter(|record| keep(record.output)) {
            let number = |path| {
                let next = numbers.len() as u32;
                *numbers.entry(path).or_insert_with(|| write_path(path, next, &mut bytes))
            };
            let files: Vec<_> =
                [record.output].into_iter().chain(record.inputs()).map(number).collect();
            write_inputs(files[0], record.time, &files[1..], &mut bytes);
        }
        publish(&directory.join(NAME), &bytes)
    }

    fn path(&self, number: usize) -> &[u8] {
        self.bytes.as_ref().map_or(&[], |bytes| &bytes[self.files[number].0.clone()])
    }

    /// Reads the record at `valid_len`, and returns where it ends. `None` if it is damaged.
    fn read_record(&mut self, bytes: &[u8]) -> Option<usize> {
        let (word, rest) = bytes[self.valid_len..].split_first_chunk()?;
        let (word, start) = (u32::from_le_bytes(*word), self.valid_len + 4);
        let body = rest.get(..(word & !LISTS_INPUTS) as usize)?;
        let (words, []) = body.as_chunks() else { return None };
        if word & LISTS_INPUTS == 0 {
            let (path, check) = body.split_last_chunk()?;
            (!u32::from_le_bytes(*check) as usize == self.files.len()).then_some(())?;
            let padding = path.iter().rev().take_while(|&&byte| byte == 0).count();
            self.files.push((start..start + path.len() - padding, None));
        } else {
            let [output, _, _, inputs @ ..] = words else { return None };
            let highest = inputs.iter().map(|&input| u32::from_le_bytes(input)).max().unwrap_or(0);
            ((highest as usize) < self.files.len()).then_some(())?;
            self.files.get_mut(u32::from_le_bytes(*output) as usize)?.1 =
                Some(start + 4..start + body.len());
        }
        Some(start + body.len())
    }
}

/// Returns `number`.
pub fn write_path(path: &[u8], number: u32, bytes: &mut Vec<u8>) -> u32 {
    let padded = path.len().next_multiple_of(4);
    bytes.extend((padded as u32 + 4).to_le_bytes());
    bytes.extend(path.iter().chain(&[0; 3][..padded - path.len()]));
    bytes.extend((!number).to_le_bytes());
    number
}

/// A list too long for the format is written as outdated, so that Ninja runs the command again.
pub fn write_inputs(output: u32, time: Time, inputs: &[u32], bytes: &mut Vec<u8>) {
    let (time, inputs) =
        if 4 * (3 + inputs.len()) > MAX_RECORD_BYTES { (0, &[][..]) } else { (time, inputs) };
    bytes.extend((LISTS_INPUTS | (4 * (3 + inputs.len() as u32))).to_le_bytes());
    bytes.extend(output.to_le_bytes());
    bytes.extend(time.to_le_bytes());
    bytes.extend(inputs.iter().flat_map(|input| input.to_le_bytes()));
}
