//! Reading and patching the symbols of a 64-bit little-endian ELF object.

use crate::bitcode::Visibility;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian, SectionIndex, SymbolIndex};
use std::mem::offset_of;

type Header = FileHeader64<LittleEndian>;
const ENDIAN: LittleEndian = LittleEndian;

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
    bytes: &'a [u8],
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
}

/// A global symbol that the object defines. Common symbols merge, and are left out.
pub struct Definition<'a> {
    pub name: &'a [u8],
    symbol: &'a Sym64<LittleEndian>,
    section: Option<SectionIndex>,
}

/// A COMDAT group: sections that are kept only from the first object that has their signature.
pub struct Group<'a> {
    pub signature: &'a [u8],
    header: &'a SectionHeader64<LittleEndian>,
    members: Vec<SectionIndex>,
}

impl Group<'_> {
    pub fn sections(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.0)
    }
}

impl Definition<'_> {
    pub fn section(&self) -> Option<usize> {
        self.section.map(|section| section.0)
    }
}

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> object::Result<Self> {
        let sections = Header::parse(bytes)?.sections(ENDIAN, bytes)?;
        Ok(Self { bytes, symbols: sections.symbols(ENDIAN, bytes, elf::SHT_SYMTAB)?, sections })
    }

    pub fn definitions(&self) -> object::Result<Vec<Definition<'a>>> {
        let defined = self.symbols.enumerate().filter(|(_, symbol)| {
            !symbol.is_local() && !symbol.is_undefined(ENDIAN) && !symbol.is_common(ENDIAN)
        });
        let definition = |(index, symbol)| {
            let (name, section) = (
                self.symbols.symbol_name(ENDIAN, symbol)?,
                self.symbols.symbol_section(ENDIAN, symbol, index)?,
            );
            Ok(Definition { name, symbol, section })
        };
        defined.map(definition).collect()
    }

    pub fn groups(&self) -> object::Result<Vec<Group<'a>>> {
        let mut groups = Vec::new();
        for header in self.sections.iter() {
            if let Some((elf::GRP_COMDAT, members)) = header.group(ENDIAN, self.bytes)? {
                let symbol = self.symbols.symbol(SymbolIndex(header.sh_info(ENDIAN) as usize))?;
                let members = members
                    .iter()
                    .map(|member| SectionIndex(member.get(ENDIAN) as usize))
                    .collect();
                groups.push(Group {
                    signature: self.symbols.symbol_name(ENDIAN, symbol)?,
                    header,
                    members,
                });
            }
        }
        Ok(groups)
    }

    pub fn patch(&self) -> Patch<'_, 'a> {
        Patch { object: self, copy: None }
    }
}

/// Changes to an object, made in a copy.
pub struct Patch<'o, 'a> {
    object: &'o Object<'a>,
    copy: Option<Vec<u8>>,
}

impl Patch<'_, '_> {
    /// Turns a definition into a reference.
    pub fn undefine(&mut self, definition: &Definition<'_>) {
        let (symbol, at) = (definition.symbol, self.offset_of(definition.symbol));
        self.bind(symbol, if symbol.is_weak() { elf::STB_WEAK } else { elf::STB_GLOBAL });
        // The section, value and size end the entry.
        let section = offset_of!(Sym64<LittleEndian>, st_shndx);
        self.write(at + section, &[0; size_of::<Sym64<LittleEndian>>()][section..]);
    }

    /// Makes the linker drop the group's sections, and leave its signature to another object.
    pub fn discard(&mut self, group: &Group<'_>) -> object::Result<()> {
        self.write(group.header.sh_offset(ENDIAN) as usize, &[0; 4]);
        for &member in &group.members {
            let header = self.object.sections.section(member)?;
            let flags = header.sh_flags(ENDIAN) | u64::from(elf::SHF_EXCLUDE);
            self.write(
                self.offset_of(header) + offset_of!(SectionHeader64<LittleEndian>, sh_flags),
                &flags.to_le_bytes(),
            );
        }
        Ok(())
    }

    /// Makes the references to these names weak.
    pub fn weaken_references(&mut self, names: &[Vec<u8>]) -> object::Result<()> {
        let symbols = &self.object.symbols;
        for symbol in
            symbols.iter().filter(|symbol| !names.is_empty() && symbol.is_undefined(ENDIAN))
        {
            let name = symbols.symbol_name(ENDIAN, symbol)?;
            if names.iter().any(|weak| weak == name) {
                self.bind(symbol, elf::STB_WEAK);
            }
        }
        Ok(())
    }

    pub fn restrict(&mut self, definition: &Definition<'_>, visibility: Visibility) {
        let (symbol, wanted) = (
            definition.symbol,
            if visibility == Visibility::Hidden { elf::STV_HIDDEN } else { elf::STV_PROTECTED },
        );
        if symbol.st_visibility() == elf::STV_DEFAULT || symbol.st_visibility() > wanted {
            self.write(
                self.offset_of(symbol) + offset_of!(Sym64<LittleEndian>, st_other),
                &[symbol.st_other & !3 | wanted],
            );
        }
    }

    /// `None` if nothing was changed.
    pub fn finish(self) -> Option<Vec<u8>> {
        self.copy
    }

    fn bind(&mut self, symbol: &Sym64<LittleEndian>, binding: u8) {
        self.write(
            self.offset_of(symbol) + offset_of!(Sym64<LittleEndian>, st_info),
            &[binding << 4 | symbol.st_type()],
        );
    }

    fn offset_of<T>(&self, entry: &T) -> usize {
        std::ptr::from_ref(entry).addr() - self.object.bytes.as_ptr().addr()
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.copy.get_or_insert_with(|| self.object.bytes.to_vec())[offset..offset + bytes.len()]
            .copy_from_slice(bytes);
    }
}
