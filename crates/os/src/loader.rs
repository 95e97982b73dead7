//! The file that the kernel opens to run a program.

use bstr::ByteSlice;
use hone_base::path;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Linkers put the name of the dynamic loader in the first page.
const HEAD: u64 = 4096;
const PT_INTERP: u64 = 3;

/// A script's interpreter and `true`, or a program's dynamic loader and `false`.
pub fn program_loader(program: &Path) -> Option<(Vec<u8>, bool)> {
    let mut head = Vec::with_capacity(HEAD as usize);
    File::open(program).ok()?.take(HEAD).read_to_end(&mut head).ok()?;
    if let Some(line) = head.strip_prefix(b"#!") {
        let interpreter = line.lines().next()?.fields_with(char::is_whitespace).next()?;
        return Some((interpreter.to_vec(), true));
    }
    // Only 64-bit, little-endian programs can be traced.
    head.starts_with(b"\x7fELF\x02\x01").then_some(())?;
    let number = |offset: u64, len: usize| {
        let bytes = head.get(usize::try_from(offset).ok()?..)?.get(..len)?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    };
    let (table, size, count) = (number(32, 8)?.min(HEAD), number(54, 2)?, number(56, 2)?);
    let header = (0..count)
        .map(|index| table + index * size)
        .find(|&it| number(it, 4) == Some(PT_INTERP))?;
    let name = head.get(number(header + 8, 8)? as usize..)?.split_once_str("\0")?.0;
    Some((name.to_vec(), false))
}

pub const LOADER_CACHE: &[u8] = b"/etc/ld.so.cache";

/// The paths in the dynamic loader's cache, sorted. Every format of it holds them as plain strings.
pub fn cached_libraries() -> Vec<Vec<u8>> {
    let cache = std::fs::read(path::from_bytes(LOADER_CACHE)).unwrap_or_default();
    let is_library = |text: &&[u8]| text.starts_with(b"/") && text.contains_str(".so");
    let mut paths: Vec<_> = cache.split_str("\0").filter(is_library).map(Vec::from).collect();
    paths.sort();
    paths
}
