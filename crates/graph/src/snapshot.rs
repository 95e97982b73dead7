//! The graph on disk: a header, then each array as it lies in memory.
//!
//! The actions' texts are most of the file, and a build with nothing to do does not need them. So
//! they have a checksum of their own, which is checked only before they are used.

use crate::Graph;
use crate::column::{Column, Plain};
use crate::files::FileTable;
use hone_base::{Mapping, checksum, publish_with};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

const MAGIC: [u8; 16] = *b"hone snapshot 2\n";
const SECTIONS: usize = 11;
const TEXTS: usize = SECTIONS - 1;
const ALIGNMENT: u64 = 64;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    magic: [u8; 16],
    declared_files: u64,
    sections: [Section; SECTIONS],
    checksum: u64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Section {
    start: u64,
    len: u64,
    checksum: u64,
}

impl Header {
    fn expected_checksum(&self) -> u64 {
        checksum(&self.as_bytes()[..size_of::<Self>() - size_of::<u64>()])
    }
}

/// An open snapshot. Whatever is missing, damaged or of another version reads as `None`.
pub struct Snapshot {
    file: File,
    header: Header,
    /// The graph has been mapped before, and found sound.
    checked: Cell<bool>,
}

impl Snapshot {
    /// Stores a graph that was built in memory, with what its front end knows of its origin.
    pub fn save(path: &Path, graph: &Graph, origin: &[u8]) -> io::Result<()> {
        let sections: [[&[u8]; 2]; SECTIONS] = [
            [&[], origin],
            graph.files.paths.bytes(),
            graph.files.records.bytes(),
            graph.files.slots.bytes(),
            graph.actions.bytes(),
            graph.lists.bytes(),
            graph.labels.bytes(),
            graph.label_text.bytes(),
            graph.pools.bytes(),
            graph.defaults.bytes(),
            graph.text.bytes(),
        ];
        if sections.iter().any(|[mapped, _]| !mapped.is_empty()) {
            return Err(io::Error::other("the graph is itself mapped from a snapshot"));
        }
        let mut header = Header::new_zeroed();
        header.magic = MAGIC;
        header.declared_files = graph.declared_files as u64;
        publish_with(path, |file| {
            let mut end = size_of::<Header>() as u64;
            for (section, [_, bytes]) in header.sections.iter_mut().zip(sections) {
                let start = end.next_multiple_of(ALIGNMENT);
                *section = Section { start, len: bytes.len() as u64, checksum: checksum(bytes) };
                end = start + section.len;
                file.seek(SeekFrom::Start(start))?;
                file.write_all(bytes)?;
            }
            header.checksum = header.expected_checksum();
            file.set_len(end)?;
            file.rewind()?;
            file.write_all(header.as_bytes())
        })
    }

    pub fn open(path: &Path) -> Option<Self> {
        let mut file = File::open(path).ok()?;
        let mut header = Header::new_zeroed();
        file.read_exact(header.as_mut_bytes()).ok()?;
        let last = header.sections[SECTIONS - 1];
        let intact = header.magic == MAGIC
            && header.checksum == header.expected_checksum()
            && last.start + last.len == file.metadata().ok()?.len();
        intact.then_some(Self { file, header, checked: Cell::new(false) })
    }

    pub fn origin(&self) -> Option<Mapping> {
        self.section(0)
    }

    /// Call [`Graph::verify_texts`] before relying on an action's text.
    pub fn graph(&self) -> Option<Graph> {
        let (paths, records, slots) = (self.column(1)?, self.column(2)?, self.column(3)?);
        let graph = Graph {
            files: FileTable { paths, records, slots },
            actions: self.column(4)?,
            lists: self.column(5)?,
            labels: self.column(6)?,
            label_text: self.column(7)?,
            pools: self.column(8)?,
            defaults: self.column(9)?,
            text: self.column(TEXTS)?,
            declared_files: self.header.declared_files as usize,
            unverified_text: Some(self.header.sections[TEXTS].checksum),
            stages: Default::default(),
        };
        self.checked.set(true);
        Some(graph)
    }

    fn column<T: Plain>(&self, index: usize) -> Option<Column<T>> {
        Column::mapped(self.section(index)?)
    }

    fn section(&self, index: usize) -> Option<Mapping> {
        let section = self.header.sections[index];
        let mapping = Mapping::new(&self.file, section.start..section.start + section.len).ok()?;
        (index == TEXTS || self.checked.get() || checksum(&mapping) == section.checksum)
            .then_some(mapping)
    }
}

impl Graph {
    /// False if the actions' texts came from a snapshot that has been damaged.
    pub fn verify_texts(&mut self) -> bool {
        self.unverified_text.take_if(|expected| *expected == checksum(self.text.bytes()[0]));
        self.unverified_text.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ActionText, Flags, NewAction};

    fn saved(path: &Path) {
        let mut graph = Graph::default();
        let (outputs, inputs) = ([graph.file(b"out")], [graph.file(b"in")]);
        let new = NewAction { outputs: &outputs, inputs: &inputs, ..Default::default() };
        let id = graph.add_action(&new).unwrap();
        let text = ActionText { command: b"cp in out", ..Default::default() };
        graph.set_text(id, &text, 7, Flags::NONE);
        graph.end_declarations();
        Snapshot::save(path, &graph, b"origin").unwrap();
    }

    #[test]
    fn a_mapped_graph_reads_back_and_grows_without_changing_the_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("snapshot");
        saved(&path);
        for _ in 0..2 {
            let mut graph = Snapshot::open(&path).unwrap().graph().unwrap();
            assert!(graph.verify_texts());
            let id = graph.producer(graph.find(b"out").unwrap()).unwrap();
            assert_eq!(graph.action(id).text().command, b"cp in out");
            assert_eq!(graph.action(id).inputs().len(), 1);

            let added: Vec<_> = (0..500).map(|n| graph.file(format!("h{n}").as_bytes())).collect();
            graph.amend(id, &added[..1], &added[1..], Flags::RESTAT).unwrap();
            assert_eq!(graph.action(id).inputs().len(), 500);
            assert_eq!(graph.find(b"h499"), Some(added[499]));
            assert!(graph.is_declared(graph.find(b"in").unwrap()) && !graph.is_declared(added[0]));
        }
    }

    #[test]
    fn no_damage_changes_what_is_read() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("snapshot");
        saved(&path);
        let original = std::fs::read(&path).unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(&path, bytes).unwrap();
            let snapshot = Snapshot::open(&path)?;
            let (origin, mut graph) = (snapshot.origin()?.to_vec(), snapshot.graph()?);
            graph.verify_texts().then_some(())?;
            let action = graph.action(graph.producer(graph.find(b"out")?)?);
            Some((origin, action.text().command.to_vec(), graph.path(action.inputs()[0]).to_vec()))
        };
        let expected = read(&original).unwrap();
        for index in 0..original.len() {
            let mut damaged = original.clone();
            damaged[index] ^= 0x10;
            assert!(read(&damaged).is_none_or(|found| found == expected), "byte {index}");
            assert_eq!(read(&original[..index]), None);
        }
    }
}
