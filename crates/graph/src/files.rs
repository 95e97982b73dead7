//! Interns paths as dense ids, in arrays that a snapshot can hold.

use crate::column::Column;
use hone_base::checksum;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct FileId(pub(crate) u32);

impl FileId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Stands for no file or no action in a stored record.
pub(crate) const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct FileRecord {
    path_start: u64,
    path_len: u32,
    pub producer: u32,
}

/// An entry of an open-addressed table. The hash spares most probes a look at the path.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Slot {
    hash: u32,
    file: u32,
}

#[derive(Default)]
pub(crate) struct FileTable {
    pub paths: Column<u8>,
    pub records: Column<FileRecord>,
    /// A power of two in length, and at most three quarters full.
    pub slots: Column<Slot>,
}

impl FileTable {
    #[inline]
    pub fn path(&self, file: FileId) -> &[u8] {
        let record = self.records.get(file.index());
        let start = record.path_start as usize;
        self.paths.slice(start..start + record.path_len as usize)
    }

    pub fn find(&self, path: &[u8]) -> Option<FileId> {
        if self.slots.len() == 0 { None } else { self.query(checksum(path) as u32, path).ok() }
    }

    pub fn intern(&mut self, path: &[u8]) -> FileId {
        if self.records.len() * 4 >= self.slots.len() * 3 {
            self.grow();
        }
        let hash = checksum(path) as u32;
        self.query(hash, path).unwrap_or_else(|vacant| {
            let path_start = self.paths.extend(path) as u64;
            let record = FileRecord { path_start, path_len: path.len() as u32, producer: NONE };
            let file = self.records.extend(&[record]) as u32;
            *self.slots.get_mut(vacant) = Slot { hash, file };
            FileId(file)
        })
    }

    /// The file with this path, or else the slot where it belongs.
    fn query(&self, hash: u32, path: &[u8]) -> Result<FileId, usize> {
        let slots = self.slots.slice(0..self.slots.len());
        let mut index = hash as usize & (slots.len() - 1);
        loop {
            let slot = slots[index];
            if slot.file == NONE {
                return Err(index);
            }
            if slot.hash == hash && self.path(FileId(slot.file)) == path {
                return Ok(FileId(slot.file));
            }
            index = (index + 1) & (slots.len() - 1);
        }
    }

    fn grow(&mut self) {
        let mut slots = vec![Slot { hash: 0, file: NONE }; (self.slots.len() * 2).max(64)];
        let mask = slots.len() - 1;
        for slot in self.slots.slice(0..self.slots.len()).iter().filter(|slot| slot.file != NONE) {
            let mut index = slot.hash as usize & mask;
            while slots[index].file != NONE {
                index = (index + 1) & mask;
            }
            slots[index] = *slot;
        }
        self.slots = slots.into();
    }
}
