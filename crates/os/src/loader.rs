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

/// The dynamic loader's cache. Every format of it holds its paths as plain strings.
pub struct LoaderCache(Vec<u8>);

impl LoaderCache {
    pub fn read() -> Self {
        Self(std::fs::read(path::from_bytes(LOADER_CACHE)).unwrap_or_default())
    }

    /// Its paths for a library's name, sorted.
    pub fn paths_of(&self, name: &[u8]) -> Vec<&[u8]> {
        let ending = [b"/", name, b"\0"].concat();
        let whole = |at: usize| {
            &self.0[self.0[..at].rfind_byte(0).map_or(0, |it| it + 1)..at + ending.len() - 1]
        };
        let mut paths: Vec<_> =
            self.0.find_iter(&ending).map(whole).filter(|it| it.starts_with(b"/")).collect();
        paths.sort();
        paths
    }
}
