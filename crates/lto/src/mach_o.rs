//! Universal files, and reading and patching the symbols of a 64-bit Mach-O object.

use foldhash::HashMap;
use object::macho::{self, MachHeader64, Nlist64, Relocation, SymtabCommand};
use object::read::macho::{FatArch, MachHeader, MachOFatFile32, Nlist, Section, Segment};
use object::{LittleEndian, U16, U32, U64Bytes, bytes_of, bytes_of_slice};
use std::ops::Range;

type Header = MachHeader64<LittleEndian>;
type Entry = Nlist64<LittleEndian>;
const ENDIAN: LittleEndian = LittleEndian;

/// A processor's type and subtype.
type Processor = (u32, u32);
type Part = (Option<Processor>, Range<usize>);

fn processor(architecture: &str) -> Option<Processor> {
    match architecture {
        "arm64" => Some((macho::CPU_TYPE_ARM64, macho::CPU_SUBTYPE_ARM64_ALL)),
        "x86_64" => Some((macho::CPU_TYPE_X86_64, macho::CPU_SUBTYPE_X86_64_ALL)),
        _ => None,
    }
}

pub fn is_staged(architecture: &str) -> bool {
    processor(architecture).is_some()
}

pub fn is_object(bytes: &[u8]) -> bool {
    Header::parse(bytes, 0)
        .is_ok_and(|header| header.endian().is_ok() && header.filetype(ENDIAN) == macho::MH_OBJECT)
}

/// The parts of a universal file. Any other file is one part, for no processor.
pub fn parts(bytes: &[u8]) -> Result<Vec<Part>, &'static str> {
    const DAMAGED: &str = "the universal file is damaged";
    if !bytes.starts_with(&macho::FAT_MAGIC.to_be_bytes()) {
        return Ok(vec![(None, 0..bytes.len())]);
    }
    let part = |part: &macho::FatArch32| {
        let (start, len) = part.file_range();
        let range = start as usize..(start + len) as usize;
        let processor = (part.cputype(), part.cpusubtype() & !macho::CPU_SUBTYPE_MASK);
        (range.end <= bytes.len()).then_some((Some(processor), range)).ok_or(DAMAGED)
    };
    MachOFatFile32::parse(bytes).or(Err(DAMAGED))?.arches().iter().map(part).collect()
}

/// The part for `architecture`. A file without one is returned whole, for the linker to warn of.
pub fn part_for(bytes: &[u8], architecture: &str) -> Result<Range<usize>, &'static str> {
    let found = parts(bytes)?.into_iter().find(|(own, _)| *own == processor(architecture));
    Ok(found.map_or(0..bytes.len(), |(_, range)| range))
}

/// An object with nothing but references to symbols, each of them weak or not.
pub(crate) fn references(architecture: &str, symbols: &[(&[u8], bool)]) -> Vec<u8> {
    let (mut entries, mut names) = (Vec::new(), vec![0]);
    for &(name, is_weak) in symbols {
        entries.push(reference(names.len() as u32, if is_weak { macho::N_WEAK_REF } else { 0 }));
        names.extend([name, b"\0"].concat());
    }
    let (processor, subtype) = processor(architecture).unwrap_or_default();
    let command_len = size_of::<SymtabCommand<LittleEndian>>() as u32;
    let start = size_of::<Header>() as u32 + command_len;
    let (table, count) = (bytes_of_slice(&entries), entries.len() as u32);
    let header = [macho::MH_MAGIC_64, processor, subtype, macho::MH_OBJECT, 1, command_len, 0, 0];
    let names_start = start + table.len() as u32;
    let command = [macho::LC_SYMTAB, command_len, start, count, names_start, names.len() as u32];
    let words: Vec<_> = header.into_iter().chain(command).flat_map(u32::to_le_bytes).collect();
    [&words, table, &names].concat()
}

fn reference(name: u32, flags: u16) -> Entry {
    Entry {
        n_strx: U32::new(ENDIAN, name),
        n_type: macho::N_UNDF | macho::N_EXT,
        n_sect: 0,
        n_desc: U16::new(ENDIAN, flags),
        n_value: U64Bytes::new(ENDIAN, 0),
    }
}

#[derive(Default)]
pub struct Object<'a> {
    bytes: &'a [u8],
    command: Option<&'a SymtabCommand<LittleEndian>>,
    symbols: Vec<(&'a [u8], &'a Entry)>,
    /// The relocations of the unwind tables, which must go on naming the original code.
    unwind_relocations: Vec<&'a Relocation<LittleEndian>>,
}

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> object::Result<Self> {
        let mut object = Self { bytes, ..Self::default() };
        let mut commands = Header::parse(bytes, 0)?.load_commands(ENDIAN, bytes, 0)?;
        while let Some(command) = commands.next()? {
            if let Some(command) = command.symtab()? {
                let table = command.symbols::<Header, _>(ENDIAN, bytes)?;
                let named = |entry: &'a Entry| Ok((entry.name(ENDIAN, table.strings())?, entry));
                object.symbols = table.iter().map(named).collect::<object::Result<_>>()?;
                object.command = Some(command);
            } else if let Some((segment, sections)) = command.segment_64()? {
                for section in segment.sections(ENDIAN, sections)? {
                    if matches!(section.name(), b"__compact_unwind" | b"__eh_frame") {
                        object.unwind_relocations.extend(section.relocations(ENDIAN, bytes)?);
                    }
                }
            }
        }
        Ok(object)
    }

    /// The names that it defines for other objects, and whether it defines each weakly.
    pub fn definitions(&self) -> impl Iterator<Item = (&'a [u8], bool)> {
        let defined = self.symbols.iter().filter(|(_, entry)| is_shared_definition(entry));
        defined.map(|(name, entry)| (*name, is_weak(entry)))
    }

    /// A copy in which each weak definition that has lost is a reference, and with `hides` no
    /// definition is exported. `None` if that changes nothing.
    pub fn patched(&self, has_lost: &dyn Fn(&[u8]) -> bool, hides: bool) -> Option<Vec<u8>> {
        let command = self.command?;
        let mut entries: Vec<_> = self.symbols.iter().map(|(_, entry)| **entry).collect();
        let start = command.stroff.get(ENDIAN) as usize;
        let mut names =
            self.bytes.get(start..)?.get(..command.strsize.get(ENDIAN) as usize)?.to_vec();
        let mut successors = HashMap::default();
        for (number, &(name, entry)) in self.symbols.iter().enumerate() {
            if is_shared_definition(entry) && is_weak(entry) && has_lost(name) {
                // Its code stays, under a private label that the linker leaves out of the output.
                successors.insert(number as u32, entries.len() as u32);
                entries.push(Entry {
                    n_strx: U32::new(ENDIAN, names.len() as u32),
                    n_type: macho::N_SECT,
                    n_desc: U16::new(ENDIAN, entry.n_desc(ENDIAN) & macho::N_ALT_ENTRY),
                    ..*entry
                });
                names.extend([b"l", name, b"\0"].concat());
                entries[number] = reference(entry.n_strx(ENDIAN), 0);
            } else if hides && entry.n_type & macho::N_EXT != 0 && !is_reference(entry) {
                entries[number].n_type |= macho::N_PEXT;
            }
        }
        if successors.is_empty() && !hides {
            return None;
        }

        let mut copy = self.bytes.to_vec();
        for &relocation in &self.unwind_relocations {
            let mut info = relocation.info(ENDIAN);
            if let Some(&successor) = successors.get(&info.r_symbolnum).filter(|_| info.r_extern) {
                info.r_symbolnum = successor;
                self.overwrite(&mut copy, relocation, &info.relocation(ENDIAN));
            }
        }
        copy.resize(copy.len().next_multiple_of(8), 0);
        let (table, word) =
            (bytes_of_slice(&entries), |value: usize| U32::new(ENDIAN, value as u32));
        let moved = SymtabCommand {
            symoff: word(copy.len()),
            nsyms: word(entries.len()),
            stroff: word(copy.len() + table.len()),
            strsize: word(names.len()),
            ..*command
        };
        self.overwrite(&mut copy, command, &moved);
        Some([&copy, table, &names].concat())
    }

    fn overwrite<T: object::Pod>(&self, copy: &mut [u8], old: &T, new: &T) {
        let offset = std::ptr::from_ref(old).addr() - self.bytes.as_ptr().addr();
        copy[offset..offset + size_of::<T>()].copy_from_slice(bytes_of(new));
    }
}

fn is_shared_definition(entry: &Entry) -> bool {
    entry.n_type & (macho::N_STAB | macho::N_TYPE | macho::N_EXT) == macho::N_SECT | macho::N_EXT
}

fn is_weak(entry: &Entry) -> bool {
    entry.n_desc(ENDIAN) & macho::N_WEAK_DEF != 0
}

/// A common symbol also looks undefined, but has a size.
fn is_reference(entry: &Entry) -> bool {
    entry.is_undefined() && entry.n_value(ENDIAN) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_part_beyond_the_end_is_damage() {
        let words = [macho::FAT_MAGIC, 1, macho::CPU_TYPE_ARM64, 0, 4096, 0, 0];
        assert!(parts(words.map(u32::to_be_bytes).as_flattened()).is_err());
    }
}
