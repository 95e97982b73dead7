//! The journal's file, which a build shares with any build that one of its steps starts.

use super::entries::Entries;
use super::entries::Record;
use super::facts::Facts;
use super::record::{Decoder, Encoder, MAGIC, Segment};
use hone_base::publish;
use hone_graph::Graph;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// Small enough to stay in the processor's cache.
const BLOCK: u64 = 128 << 10;

pub struct LogFile {
    path: PathBuf,
    /// The length up to which the file is known to be sound.
    len: u64,
    /// The length that it had when read, if a damaged end is still to be cut off.
    damaged_len: Option<u64>,
    last_segment: Segment,
    writer: Option<(File, Encoder)>,
    /// Another process has appended records that this one has not read.
    shared: bool,
}

impl LogFile {
    pub fn load(path: &Path, graph: &mut Graph, entries: &mut Entries) -> io::Result<Self> {
        let mut log = Self {
            path: path.to_owned(),
            len: 0,
            damaged_len: None,
            last_segment: Segment::default(),
            writer: None,
            shared: false,
        };
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(log),
            other => other?,
        };
        // The lock keeps a half-written record from being read. It is skipped if the file system has none.
        let _ = file.lock_shared();
        let (file_len, mut bytes) =
            (file.metadata()?.len(), Vec::with_capacity(2 * BLOCK as usize));
        (&file).take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
        if bytes == MAGIC {
            entries.reserve(file_len as usize);
            let (mut decoder, mut decoded) = (Decoder::default(), MAGIC.len());
            loop {
                bytes.drain(..decoded);
                log.len += decoded as u64;
                if (&file).take(BLOCK).read_to_end(&mut bytes)? == 0 {
                    break;
                }
                let mut rest = &bytes[..];
                while let Some(after) = decoder.decode(rest, graph, entries) {
                    rest = after;
                }
                decoded = bytes.len() - rest.len();
            }
            log.last_segment = decoder.segment;
            entries.facts.unsaved.clear();
        }
        log.damaged_len = Some(file_len).filter(|&len| len != log.len);
        Ok(log)
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, graph: &Graph, facts: &Facts, record: &Record<'_>) -> io::Result<()> {
        let (file, encoder) = match &mut self.writer {
            Some(writer) => writer,
            writer => {
                let file = File::options().append(true).create(true).open(&self.path)?;
                writer.insert((file, Encoder::continuing(&self.last_segment)))
            }
        };
        let _ = file.lock();
        let written = (|| {
            let mut end = file.metadata()?.len();
            if self.damaged_len.take() == Some(end) {
                file.set_len(self.len)?;
                end = self.len;
            }
            encoder.bytes.clear();
            if end == 0 {
                encoder.bytes.extend(MAGIC);
            }
            if end != self.len {
                self.shared = true;
                encoder.start_segment();
            }
            encoder.encode(graph, facts, record);
            // Until the write succeeds, the encoder knows paths that the file does not.
            self.len = u64::MAX;
            file.write_all(&encoder.bytes).inspect_err(|_| drop(file.set_len(end)))?;
            self.len = end + encoder.bytes.len() as u64;
            Ok(())
        })();
        let _ = file.unlock();
        written
    }

    /// Does nothing if another process has appended, whose records would be lost.
    pub fn replace(
        self,
        graph: &Graph,
        facts: &Facts,
        records: impl FnOnce(&mut dyn FnMut(&Record<'_>)),
    ) -> io::Result<()> {
        if self.shared || std::fs::metadata(&self.path)?.len() != self.len {
            return Ok(());
        }
        let mut encoder = Encoder::default();
        encoder.bytes.extend(MAGIC);
        records(&mut |record| encoder.encode(graph, facts, record));
        publish(&self.path, &encoder.bytes)
    }
}
