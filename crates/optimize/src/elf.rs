//! What has to be known of ELF programs, libraries and objects.

use anyhow::Result;
use hone_base::OrCannot;
use object::elf::{DT_NEEDED, DT_SONAME, PF_X, PT_GNU_STACK, PT_LOAD, PT_NOTE};
use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{
    Architecture, Endianness, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind,
};
use std::path::Path;

/// What lld's `-z wxneeded` adds, and Linux ignores.
const PT_OPENBSD_WXNEEDED: u32 = 0x65a3_dbe7;
const PROGRAM_HEADER_SIZE: usize = 56;

/// A file of any format. Unless it is 64-bit ELF, the queries below find nothing.
pub struct Binary(pub Vec<u8>);

impl Binary {
    pub fn read(file: &Path) -> Result<Self> {
        Ok(Self(std::fs::read(file).or_cannot("read", file)?))
    }

    fn elf(&self) -> Option<ElfFile64<'_, Endianness>> {
        ElfFile64::parse(&self.0[..]).ok()
    }

    /// The format's name, unless it is ELF.
    pub fn foreign_format(&self) -> Option<&'static str> {
        match self.0[..] {
            [0x7f, b'E', b'L', b'F', ..] => None,
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => Some("Mach-O"),
            [b'M', b'Z', ..] => Some("PE"),
            _ => Some("of another format"),
        }
    }

    pub fn is_for_this_machine(&self) -> bool {
        matches!(
            (self.elf().map(|it| it.architecture()), std::env::consts::ARCH),
            (Some(Architecture::X86_64), "x86_64") | (Some(Architecture::Aarch64), "aarch64")
        )
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.elf().is_some_and(|it| it.section_by_name(name).is_some())
    }

    pub fn code_size(&self) -> u64 {
        let Some(elf) = self.elf() else { return 0 };
        elf.sections().filter(|it| it.kind() == SectionKind::Text).map(|it| it.size()).sum()
    }

    /// The address of the end of each, with its name, in that order.
    pub fn exported_functions(&self) -> Vec<(u64, String)> {
        let Some(elf) = self.elf() else { return Vec::new() };
        let functions =
            elf.dynamic_symbols().filter(|it| it.kind() == SymbolKind::Text && it.is_definition());
        let mut ends: Vec<_> = functions
            .filter_map(|it| Some((it.address() + it.size(), it.name().ok()?.to_owned())))
            .collect();
        ends.sort();
        ends
    }

    /// The names by which it asks for shared libraries.
    pub fn needed(&self) -> Vec<String> {
        self.dynamic_names(DT_NEEDED).unwrap_or_default()
    }

    pub fn soname(&self) -> Option<String> {
        self.dynamic_names(DT_SONAME)?.pop()
    }

    fn dynamic_names(&self, tag: u32) -> Option<Vec<String>> {
        let (elf, data) = (self.elf()?, &self.0[..]);
        let (sections, endian) = (elf.elf_section_table(), elf.endian());
        let (entries, index) = sections.dynamic(endian, data).ok()??;
        let strings = sections.strings(endian, data, index).ok()?;
        let names = entries.iter().filter(|it| it.tag32(endian) == Some(tag));
        names
            .map(|it| Some(String::from_utf8_lossy(it.string(endian, strings).ok()?).into()))
            .collect()
    }

    /// Each record of an instrumented function starts with a hash of its name and one of its
    /// branches. Records grow from release to release, so every pair of words is given.
    pub fn counted_functions(&self) -> Vec<(u64, u64)> {
        let Some(elf) = self.elf() else { return Vec::new() };
        let sections = elf.sections().filter(|it| it.name() == Ok("__llvm_prf_data"));
        let pairs = |data: &[u8]| {
            let words: Vec<_> =
                data.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
            words.iter().copied().zip(words.iter().copied().skip(1)).collect::<Vec<_>>()
        };
        sections.flat_map(|it| pairs(it.data().unwrap_or_default())).collect()
    }

    /// The link-time address of the code at this offset in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let elf = self.elf()?;
        let endian = elf.endian();
        elf.elf_program_headers().iter().find_map(|header| {
            let inner = offset.checked_sub(header.p_offset(endian))?;
            let is_code = header.p_type(endian) == PT_LOAD && header.p_flags(endian) & PF_X != 0;
            (is_code && inner < header.p_filesz(endian)).then(|| header.p_vaddr(endian) + inner)
        })
    }

    /// BOLT's output survives GNU `strip` only if its new code takes the header that keeps the
    /// stack from being executable. This writes that header again, over one that can be spared.
    pub fn restore_stack_header(&mut self, original: &Self) -> Option<()> {
        let (Some(from), None) = (original.header(PT_GNU_STACK), self.header(PT_GNU_STACK)) else {
            return Some(());
        };
        let to = self.header(PT_OPENBSD_WXNEEDED).or_else(|| self.header(PT_NOTE))?;
        self.0[to..][..PROGRAM_HEADER_SIZE]
            .copy_from_slice(&original.0[from..][..PROGRAM_HEADER_SIZE]);
        Some(())
    }

    /// The place in the file of the first program header of this type.
    fn header(&self, kind: u32) -> Option<usize> {
        let elf = self.elf()?;
        let index =
            elf.elf_program_headers().iter().position(|it| it.p_type(elf.endian()) == kind)?;
        Some(elf.elf_header().e_phoff.get(elf.endian()) as usize + index * PROGRAM_HEADER_SIZE)
    }
}
