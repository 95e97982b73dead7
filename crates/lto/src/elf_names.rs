//! Renaming the symbols and sections of an object that LLVM wrote.

use crate::elf::{ENDIAN, Header, Object, Section};
use object::elf::SHT_NOBITS;
use object::read::elf::{FileHeader, SectionHeader};
use std::borrow::Cow;
use std::mem::offset_of;

/// The bytes that LLVM would have written with the new names. `None` if `rename` gives none, or
/// the file does not end as LLVM's do: with one table for all names, and the sections' headers.
pub fn renamed(
    object: &Object<'_>,
    rename: &dyn Fn(&[u8]) -> Option<Vec<u8>>,
) -> object::Result<Option<Vec<u8>>> {
    let header = Header::parse(object.bytes)?;
    let index = object.symbols.string_section();
    let table = object.sections.section(index)?;
    let (start, old_headers) = (table.sh_offset(ENDIAN), header.e_shoff(ENDIAN) as usize);
    let is_before = |section: &Section| {
        let size = if section.sh_type(ENDIAN) == SHT_NOBITS { 0 } else { section.sh_size(ENDIAN) };
        std::ptr::eq(section, table) || section.sh_offset(ENDIAN).saturating_add(size) <= start
    };
    if table.data(ENDIAN, object.bytes)?.is_ascii()
        || header.shstrndx(ENDIAN, object.bytes)? as usize != index.0
        || start as usize > old_headers
        || !object.sections.iter().all(is_before)
    {
        return Ok(None);
    }

    // Each entry starts with the offset of its name.
    let mut names = Vec::new();
    for section in object.sections.iter() {
        names.push((object.sections.section_name(ENDIAN, section)?, object.offset_of(section)));
    }
    for symbol in object.symbols.iter() {
        names.push((object.symbols.symbol_name(ENDIAN, symbol)?, object.offset_of(symbol)));
    }
    let new = |(name, entry)| (rename(name).map_or(Cow::Borrowed(name), Cow::Owned), entry);
    let mut names: Vec<_> = names.into_iter().map(new).collect();
    if names.iter().all(|(name, _)| matches!(name, Cow::Borrowed(_))) {
        return Ok(None);
    }
    names.retain(|(name, _)| !name.is_empty());
    let (strings, offsets) = string_table(&mut names);

    let mut bytes = [&object.bytes[..start as usize], &strings].concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    let new_headers = bytes.len();
    bytes.extend(&object.bytes[old_headers..]);
    let mut write = |old: usize, value: &[u8]| {
        let new = old.checked_sub(old_headers).map_or(old, |within| new_headers + within);
        bytes[new..][..value.len()].copy_from_slice(value);
    };
    for ((_, entry), offset) in names.iter().zip(offsets) {
        write(*entry, &offset.to_le_bytes());
    }
    write(offset_of!(Header, e_shoff), &(new_headers as u64).to_le_bytes());
    let size = object.offset_of(table) + offset_of!(Section, sh_size);
    write(size, &(strings.len() as u64).to_le_bytes());
    Ok(Some(bytes))
}

/// Sorts `names` as LLVM does, so that each comes after any that ends with it and shares its bytes.
/// Returns the table, and where each name is in it.
fn string_table(names: &mut [(Cow<'_, [u8]>, usize)]) -> (Vec<u8>, Vec<u32>) {
    names.sort_unstable_by(|(one, _), (other, _)| other.iter().rev().cmp(one.iter().rev()));
    let (mut table, mut offsets) = (vec![0], Vec::new());
    for (name, _) in names {
        if !table[..table.len() - 1].ends_with(name) {
            table.extend_from_slice(name);
            table.push(0);
        }
        offsets.push((table.len() - 1 - name.len()) as u32);
    }
    (table, offsets)
}
