//! `.ninja_log`: a line for each output that a command made.

use super::lock::Locked;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Time, publish};
use hone_graph::{ActionText, Graph};
use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

pub const NAME: &str = ".ninja_log";
const SIGNATURE: &str = "# ninja log v";
/// Ninja 1.13's. Versions 5 and 6, from Ninja 1.0 to 1.12, differ in how they hash a command.
pub const VERSION: u32 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub started_ms: u64,
    pub ended_ms: u64,
    /// The output is up to date with inputs that are no newer than this.
    pub time: Time,
    pub command_hash: u64,
}

impl Entry {
    pub(super) fn write(&self, output: &[u8], text: &mut Vec<u8>) {
        // Writing to a vector cannot fail.
        let _ = write!(text, "{}\t{}\t{}\t", self.started_ms, self.ended_ms, self.time);
        text.extend(output);
        let _ = writeln!(text, "\t{:x}", self.command_hash);
    }

    fn parse(line: &[u8]) -> Option<(&[u8], Self)> {
        let (line, hash) = line.strip_suffix(b"\n")?.rsplit_once_str("\t")?;
        let mut fields = line.splitn_str(4, "\t");
        let mut number = || fields.next()?.to_str().ok()?.parse::<i64>().ok();
        let (started_ms, ended_ms, time) =
            (number()?.max(0) as u64, number()?.max(0) as u64, number()?);
        let command_hash = u64::from_str_radix(hash.trim_ascii().to_str().ok()?, 16).ok()?;
        Some((fields.next()?, Self { started_ms, ended_ms, time, command_hash }))
    }
}

pub struct BuildLog {
    /// The latest entry of each output, in the order in which they were written.
    pub entries: Vec<(Vec<u8>, Entry)>,
    /// The version of the format, which also decides how commands are hashed.
    pub version: u32,
}

impl BuildLog {
    /// `None` if there is no log. One of an unknown version is empty. With `graph`, the hashes of
    /// an older version are converted.
    pub fn load(directory: &Path, graph: Option<&Graph>) -> io::Result<Option<Self>> {
        let text = match std::fs::read(directory.join(NAME)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let first = text.lines().next().and_then(|line| line.to_str().ok());
        let version = first.and_then(|line| line.strip_prefix(SIGNATURE)?.parse().ok());
        let Some(version @ 5..=VERSION) = version else {
            return Ok(Some(Self { entries: Vec::new(), version: 0 }));
        };
        let all: Vec<_> = text.lines_with_terminator().skip(1).filter_map(Entry::parse).collect();
        let latest: HashMap<_, _> =
            all.iter().enumerate().map(|(index, (output, _))| (*output, index)).collect();
        let current =
            all.iter().enumerate().filter(|(index, (output, _))| latest[output] == *index);
        let entries = current.map(|(_, (output, entry))| (output.to_vec(), *entry)).collect();
        let mut log = Self { entries, version };
        if let (Some(graph), true) = (graph, version < VERSION) {
            log.convert_hashes(graph);
        }
        Ok(Some(log))
    }

    /// Loads the log, if there is one, and saves it as `edit` leaves it.
    pub fn rewrite(
        directory: &Path,
        graph: Option<&Graph>,
        edit: impl FnOnce(&mut Self),
    ) -> io::Result<()> {
        let _lock = Locked::for_replacing(&directory.join(NAME));
        let Some(mut log) = Self::load(directory, graph)? else { return Ok(()) };
        edit(&mut log);
        log.save(directory)
    }

    fn save(&self, directory: &Path) -> io::Result<()> {
        let mut text = header(if self.version == 0 { VERSION } else { self.version });
        self.entries.iter().for_each(|(output, entry)| entry.write(output, &mut text));
        publish(&directory.join(NAME), &text)
    }

    /// Whether the file is one that entries can be appended to.
    pub fn is_appendable(directory: &Path) -> bool {
        let mut start = header(VERSION);
        let read = std::fs::File::open(directory.join(NAME))
            .and_then(|mut file| io::Read::read_exact(&mut file, &mut start));
        read.is_ok() && start == header(VERSION)
    }

    fn convert_hashes(&mut self, graph: &Graph) {
        for (output, entry) in &mut self.entries {
            if let Some(action) =
                graph.find(output).and_then(|file| graph.producer(file)).map(|id| graph.action(id))
                && entry.command_hash == murmur_hash_64a(&hashed_text(&action.text()))
            {
                entry.command_hash = action.command_hash();
            }
        }
        self.version = VERSION;
    }
}

pub(super) fn header(version: u32) -> Vec<u8> {
    format!("{SIGNATURE}{version}\n").into_bytes()
}

pub fn hash_command(texts: &ActionText<'_>) -> u64 {
    rapidhash::v1::rapidhash_v1(&hashed_text(texts))
}

fn hashed_text<'a>(texts: &ActionText<'a>) -> Cow<'a, [u8]> {
    match texts.response_content {
        b"" => texts.command.into(),
        content => [texts.command, b";rspfile=", content].concat().into(),
    }
}

/// Austin Appleby's MurmurHash64A, with the seed that Ninja used.
fn murmur_hash_64a(bytes: &[u8]) -> u64 {
    const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;
    let fold = |word: u64| word ^ (word >> 47);
    let (words, tail) = bytes.as_chunks();
    let mut hash = 0xdeca_fbad_deca_fbad ^ (bytes.len() as u64).wrapping_mul(MULTIPLIER);
    for &word in words {
        let mixed =
            fold(u64::from_le_bytes(word).wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER);
        hash = (hash ^ mixed).wrapping_mul(MULTIPLIER);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
            .wrapping_mul(MULTIPLIER);
    }
    fold(fold(hash).wrapping_mul(MULTIPLIER))
}
