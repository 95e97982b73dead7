//! Reading and patching the symbols of a 64-bit little-endian ELF object.

use crate::bitcode::Visibility;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian, SectionIndex, SymbolIndex};
use std::mem::offset_of;

pub type Header = FileHeader64<LittleEndian>;
pub type Section = SectionHeader64<LittleEndian>;
type Entry = Sym64<LittleEndian>;
pub const ENDIAN: LittleEndian = LittleEndian;

pub fn is_object(bytes: &[u8]) -> bool {
    has_type(bytes, elf::ET_REL)
}

pub fn is_shared_library(bytes: &[u8]) -> bool {
    has_type(bytes, elf::ET_DYN)
}

fn has_type(bytes: &[u8], wanted: u16) -> bool {
    Header::parse(bytes)
        .is_ok_and(|header| header.endian().is_ok() && header.e_type(ENDIAN) == wanted)
}

pub struct Object<'a> {
    pub bytes: &'a [u8],
    pub sections: SectionTable<'a, Header>,
    pub symbols: SymbolTable<'a, Header>,
}

/// A global symbol. Common symbols merge, and count as neither defined nor undefined.
pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// The index of the section that defines it.
    pub section: Option<usize>,
    entry: &'a Entry,
}

/// A COMDAT group: sections that are kept only from the first object that has their signature.
pub struct Group<'a> {
    pub signature: &'a [u8],
    header: &'a Section,
    members: Vec<SectionIndex>,
}

impl Group<'_> {
    pub fn sections(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.0)
    }
}

impl Symbol<'_> {
    pub fn is_undefined(&self) -> bool {
        self.entry.is_undefined(ENDIAN)
    }

    pub fn is_defined(&self) -> bool {
        !self.is_undefined() && !self.entry.is_common(ENDIAN)
    }

    pub fn is_weak(&self) -> bool {
        self.entry.is_weak()
    }
}

impl<'a> Object<'a> {
    /// Of a shared library, the dynamic symbols are read.
    pub fn parse(bytes: &'a [u8]) -> object::Result<Self> {
        let sections = Header::parse(bytes)?.sections(ENDIAN, bytes)?;
        let table = if is_shared_library(bytes) { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB };
        Ok(Self { bytes, symbols: sections.symbols(ENDIAN, bytes, table)?, sections })
    }

    pub fn symbols(&self) -> object::Result<Vec<Symbol<'a>>> {
        let symbol = |(index, entry)| {
            let section =
                self.symbols.symbol_section(ENDIAN, entry, index)?.map(|section| section.0);
            Ok(Symbol { name: self.symbols.symbol_name(ENDIAN, entry)?, section, entry })
        };
        self.symbols.enumerate().filter(|(_, entry)| !entry.is_local()).map(symbol).collect()
    }

    pub fn groups(&self) -> object::Result<Vec<Group<'a>>> {
        let mut groups = Vec::new();
        for header in self.sections.iter() {
            if let Some((elf::GRP_COMDAT, members)) = header.group(ENDIAN, self.bytes)? {
                let symbol = self.symbols.symbol(SymbolIndex(header.sh_info(ENDIAN) as usize))?;
                let signature = self.symbols.symbol_name(ENDIAN, symbol)?;
                let members = members.iter().map(|it| SectionIndex(it.get(ENDIAN) as usize));
                groups.push(Group { signature, header, members: members.collect() });
            }
        }
        Ok(groups)
    }

    pub fn patch(&self) -> Patch<'_, 'a> {
        Patch { object: self, copy: None }
    }

    pub fn offset_of<T>(&self, entry: &T) -> usize {
        std::ptr::from_ref(entry).addr() - self.bytes.as_ptr().addr()
    }
}

/// Changes to an object, made in a copy.
pub struct Patch<'o, 'a> {
    object: &'o Object<'a>,
    copy: Option<Vec<u8>>,
}

impl Patch<'_, '_> {
    /// Turns a definition into a reference.
    pub fn undefine(&mut self, symbol: &Symbol<'_>) {
        self.bind(symbol, symbol.is_weak());
        // The section, value and size end the entry.
        let section = offset_of!(Entry, st_shndx);
        self.write_field(symbol.entry, section, &[0; size_of::<Entry>()][section..]);
    }

    pub fn bind(&mut self, symbol: &Symbol<'_>, weakly: bool) {
        let binding = if weakly { elf::STB_WEAK } else { elf::STB_GLOBAL };
        let info = binding << 4 | symbol.entry.st_type();
        self.write_field(symbol.entry, offset_of!(Entry, st_info), &[info]);
    }

    /// Makes the linker drop the group's sections, and leave its signature to another object.
    pub fn discard(&mut self, group: &Group<'_>) -> object::Result<()> {
        self.write(group.header.sh_offset(ENDIAN) as usize, &[0; 4]);
        for &member in &group.members {
            let header = self.object.sections.section(member)?;
            let flags = header.sh_flags(ENDIAN) | u64::from(elf::SHF_EXCLUDE);
            self.write_field(header, offset_of!(Section, sh_flags), &flags.to_le_bytes());
        }
        Ok(())
    }

    pub fn restrict(&mut self, symbol: &Symbol<'_>, visibility: Visibility) {
        let entry = symbol.entry;
        let wanted =
            if visibility == Visibility::Hidden { elf::STV_HIDDEN } else { elf::STV_PROTECTED };
        if entry.st_visibility() == elf::STV_DEFAULT || entry.st_visibility() > wanted {
            self.write_field(entry, offset_of!(Entry, st_other), &[entry.st_other & !3 | wanted]);
        }
    }

    /// `None` if nothing was changed.
    pub fn finish(self) -> Option<Vec<u8>> {
        self.copy
    }

    fn write_field<T>(&mut self, entry: &T, field: usize, bytes: &[u8]) {
        self.write(self.object.offset_of(entry) + field, bytes);
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.copy.get_or_insert_with(|| self.object.bytes.to_vec())[offset..offset + bytes.len()]
            .copy_from_slice(bytes);
    }
}
