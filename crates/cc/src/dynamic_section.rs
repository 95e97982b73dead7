//! What a program or a shared library says to the dynamic loader.

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, Dyn64, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader};
use object::{LittleEndian, elf};

pub struct DynamicSection {
    /// The libraries, as the loader is to look for them.
    pub needed: Vec<Vec<u8>>,
    pub run_paths: Vec<RunPath>,
}

/// A list of directories, and where it is in the file.
pub struct RunPath {
    pub text: Vec<u8>,
    pub text_offset: usize,
    /// Of the eight bytes that say where the text starts in its table.
    pointer_offset: usize,
}

impl RunPath {
    /// Writes another in its place in the file. `None` if that does not fit.
    pub fn replace(&self, file: &mut [u8], new: &[u8]) -> Option<()> {
        // The linker may have let a symbol's name share the end of the text, so that stays.
        let end = self.text.iter().rposition(|&it| it == b'/').map_or(0, |it| it + 1);
        let (gap, room) = match new.ends_with(&self.text[end..]) {
            true => (self.text.len().checked_sub(new.len())?, self.text.len()),
            false => (0, Some(end).filter(|&it| it > new.len())?),
        };
        let text = file.get_mut(self.text_offset..self.text_offset + room)?;
        text.fill(0);
        text[gap..gap + new.len()].copy_from_slice(new);
        let pointer = file.get_mut(self.pointer_offset..)?.first_chunk_mut()?;
        *pointer = (u64::from_le_bytes(*pointer) + gap as u64).to_le_bytes();
        Some(())
    }
}

impl DynamicSection {
    /// `None` unless the bytes are those of a 64-bit, little-endian ELF file that has one.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let (header, endian) = (FileHeader64::<LittleEndian>::parse(bytes).ok()?, LittleEndian);
        let sections = header.endian().and_then(|it| header.sections(it, bytes)).ok()?;
        let section = sections.iter().find(|it| it.sh_type(endian) == elf::SHT_DYNAMIC)?;
        let (entries, link) = section.dynamic(endian, bytes).ok()??;
        let strings = sections.strings(endian, bytes, link).ok()?;
        let strings_offset = sections.section(link).ok()?.sh_offset(endian);
        let mut found = Self { needed: Vec::new(), run_paths: Vec::new() };
        for (index, entry) in entries.iter().enumerate() {
            match entry.tag32(endian) {
                Some(DT_NEEDED) => found.needed.push(entry.string(endian, strings).ok()?.into()),
                Some(DT_RPATH | DT_RUNPATH) => found.run_paths.push(RunPath {
                    text: entry.string(endian, strings).ok()?.into(),
                    text_offset: (strings_offset + entry.d_val(endian)) as usize,
                    pointer_offset: section.sh_offset(endian) as usize
                        + index * size_of::<Dyn64<LittleEndian>>()
                        + 8,
                }),
                _ => {}
            }
        }
        Some(found)
    }
}
