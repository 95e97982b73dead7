//! Memory maps of files.
#![allow(unsafe_code)]

use memmap2::{MmapMut, MmapOptions};
use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut, Range};

/// A private view of a file. Writes to it stay in this process.
pub struct Mapping(MmapMut);

impl Mapping {
    /// The caller keeps `range` within the file.
    pub fn new(file: &File, range: Range<u64>) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        options.offset(range.start).len((range.end - range.start) as usize);
        // SAFETY: the mapped bytes must not change underneath. hone maps its own state, which it
        // replaces by rename or extends at the end, and a link's inputs, which the linker maps too.
        unsafe { options.map_copy(file) }.map(Self)
    }

    pub fn whole(file: &File) -> io::Result<Self> {
        Self::new(file, 0..file.metadata()?.len())
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Mapping {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
