//! Appending to both logs while other processes may append to them or replace them.
//!
//! A step can run Ninja's tools or a build of its own in the same directory, so each log is opened
//! anew for each record, and checked for being as it was left.

use super::build_log::{self, Entry};
use super::deps_log::{self, DepsLog};
use super::lock::Locked;
use foldhash::HashMap;
use hone_base::{Stamp, Time};
use hone_graph::{Action, FileId, Graph};
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Tells one state of a log from another. All zero for a log that is missing or empty.
type Fingerprint = [u64; 3];

pub struct LogWriter {
    directory: PathBuf,
    /// `None` once somebody else has changed the build log.
    build_log: Option<Fingerprint>,
    has_appended: bool,
    deps_log: Option<(Fingerprint, Numbers)>,
}

/// The numbers that the deps log has given to paths.
#[derive(Default)]
struct Numbers {
    of_files: Vec<Option<u32>>,
    /// Paths that the graph did not have when the log was read.
    of_others: HashMap<Vec<u8>, u32>,
    count: u32,
}

impl LogWriter {
    pub fn new(directory: &Path) -> Self {
        let build_log =
            fs::metadata(directory.join(build_log::NAME)).map(|metadata| fingerprint(&metadata));
        Self {
            directory: directory.to_owned(),
            build_log: Some(build_log.unwrap_or_default()),
            has_appended: false,
            deps_log: None,
        }
    }

    /// Bytes that identify the state of the logs, if nobody else has changed the build log since `new`.
    pub fn state(&self) -> Option<Vec<u8>> {
        let bytes = self.build_log?.into_iter().flat_map(u64::to_le_bytes);
        Some(bytes.chain([self.has_deps_log().into()]).collect())
    }

    pub fn has_deps_log(&self) -> bool {
        self.directory.join(deps_log::NAME).exists()
    }

    pub fn record(&mut self, action: Action<'_>, entry: &Entry) -> io::Result<()> {
        let expected = self.build_log.take();
        let (file, before) = self.open(build_log::NAME)?;
        let mut text = Vec::new();
        let [_, _, len] = before;
        if len == 0 {
            text = build_log::header(build_log::VERSION);
        } else if !self.has_appended || expected != Some(before) {
            // After a torn last line, start a new one, or the first new entry would be lost too.
            let mut last = [0];
            file.read_exact_at(&mut last, len - 1)?;
            text.extend((last != *b"\n").then_some(b'\n'));
        }
        action.output_paths().for_each(|output| entry.write(output, &mut text));
        (&*file).write_all(&text)?;
        self.has_appended = true;
        self.build_log = Some(fingerprint(&file.metadata()?)).filter(|_| expected == Some(before));
        Ok(())
    }

    pub fn record_inputs(
        &mut self,
        action: Action<'_>,
        time: Time,
        inputs: &[FileId],
    ) -> io::Result<()> {
        let (graph, mut bytes) = (action.graph(), Vec::new());
        let (file, before) = self.open(deps_log::NAME)?;
        let mut numbers = match self.deps_log.take() {
            Some((expected, numbers)) if expected == before => numbers,
            _ => {
                let log = DepsLog::read(&file);
                let (numbers, valid_len) = (Numbers::of(&log, graph), log.valid_len as u64);
                drop(log);
                if valid_len < before[2] {
                    file.set_len(valid_len)?;
                }
                bytes.extend(if valid_len == 0 { deps_log::HEADER } else { &[] });
                numbers
            }
        };
        for &output in action.outputs() {
            let number = |&file| numbers.get(graph, file, &mut bytes);
            let files: Vec<_> = [&output].into_iter().chain(inputs).map(number).collect();
            deps_log::write_inputs(files[0], time, &files[1..], &mut bytes);
        }
        (&*file).write_all(&bytes)?;
        self.deps_log = Some((fingerprint(&file.metadata()?), numbers));
        Ok(())
    }

    fn open(&self, name: &str) -> io::Result<(Locked, Fingerprint)> {
        let file = Locked::for_appending(&self.directory.join(name))?;
        let before = fingerprint(&file.metadata()?);
        Ok((file, before))
    }
}

impl Numbers {
    fn of(log: &DepsLog, graph: &Graph) -> Self {
        let mut numbers = Self { of_files: vec![None; graph.file_count()], ..Self::default() };
        for path in log.paths() {
            match graph.find(path) {
                Some(file) => numbers.of_files[file.index()] = Some(numbers.count),
                None => drop(numbers.of_others.insert(path.to_vec(), numbers.count)),
            }
            numbers.count += 1;
        }
        numbers
    }

    /// Adds the path's record to `bytes` if it is new to the log.
    fn get(&mut self, graph: &Graph, file: FileId, bytes: &mut Vec<u8>) -> u32 {
        self.of_files.resize(graph.file_count(), None);
        *self.of_files[file.index()].get_or_insert_with(|| {
            self.of_others.get(graph.path(file)).copied().unwrap_or_else(|| {
                self.count += 1;
                deps_log::write_path(graph.path(file), self.count - 1, bytes)
            })
        })
    }
}

fn fingerprint(metadata: &Metadata) -> Fingerprint {
    if metadata.len() == 0 {
        [0; 3]
    } else {
        [metadata.ino(), Stamp::from(metadata).changed as u64, metadata.len()]
    }
}
