//! The checksums of source files in a module's debug information.

use super::codes::{CONSTANTS_BLOCK, FUNCTION_BLOCK, METADATA_BLOCK};
use super::stream::{Bits, Block, Entry};
use super::thin_module::ThinModule;
use hone_base::path;
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub type Md5 = [u8; 16];

pub const FILE_RECORD: u64 = 16;
pub const STRINGS_RECORD: u64 = 35;
const MD5_KIND: u64 = 1;
const DECLARE_BLOCKS_RECORD: u64 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Checksum {
    /// Where its 32 hexadecimal digits are.
    pub offset: usize,
    pub value: Md5,
    /// A hash of the source file's path.
    pub file: u64,
}

/// Whether a metadata record defines a node, and so takes the next number. The others are names,
/// kinds, attachments and the index.
pub fn is_node(code: u64) -> bool {
    !matches!(code, 4 | 6 | 10 | 11 | 36 | 38 | 39)
}

/// The byte ranges of the strings in the block's last record.
pub fn strings(block: &Block<'_>) -> Option<Vec<Range<usize>>> {
    let [count, lengths] = block.operands[..] else { return None };
    let mut start = block.blob.start.checked_add(usize::try_from(lengths).ok()?)?;
    let mut lengths = Bits::over(block.file(), &(block.blob.start..start))?;
    let next = |_| {
        let string = start..start.checked_add(usize::try_from(lengths.variable(6)?).ok()?)?;
        start = string.end;
        (start <= block.blob.end).then_some(string)
    };
    (0..count).map(next).collect()
}

pub fn write_hex(value: &Md5, to: &mut [u8]) {
    let digits = format!("{:032x}", u128::from_be_bytes(*value));
    to[..digits.len()].copy_from_slice(digits.as_bytes());
}

/// `None` if it is damaged.
pub fn find(module: &ThinModule<'_>) -> Option<Vec<Checksum>> {
    let mut search = Search::default();
    for (id, block) in &module.inner {
        match *id {
            METADATA_BLOCK => search.metadata(block.clone())?,
            // If the unit's own file has no checksum, the format has no place for any.
            FUNCTION_BLOCK if search.found.is_empty() => break,
            FUNCTION_BLOCK => search.function(block.clone())?,
            _ => {}
        }
    }
    search.found.sort_by_key(|checksum| (checksum.offset, checksum.file));
    search.found.dedup_by_key(|checksum| checksum.offset);
    Some(search.found)
}

#[derive(Default)]
struct Search {
    /// By the number of the node. Empty for one that is no string.
    strings: Vec<Range<usize>>,
    found: Vec<Checksum>,
}

impl Search {
    /// What only one function uses is in that function's block, before its instructions.
    fn function(&mut self, mut function: Block<'_>) -> Option<()> {
        let shared = self.strings.len();
        loop {
            match function.next()? {
                Entry::Record(DECLARE_BLOCKS_RECORD) | Entry::Block(CONSTANTS_BLOCK, _) => {}
                Entry::Block(METADATA_BLOCK, block) => self.metadata(*block)?,
                _ => break,
            }
        }
        self.strings.truncate(shared);
        Some(())
    }

    fn metadata(&mut self, mut block: Block<'_>) -> Option<()> {
        while let Some(code) = block.record()? {
            match code {
                STRINGS_RECORD => self.strings.extend(strings(&block)?),
                _ if is_node(code) => self.strings.push(0..0),
                _ => {}
            }
            if code == FILE_RECORD {
                self.found.extend(self.checksum(&block));
            }
        }
        Some(())
    }

    fn checksum(&self, block: &Block<'_>) -> Option<Checksum> {
        let [_, name, directory, MD5_KIND, digits, ..] = block.operands[..] else { return None };
        let place = |id: u64| self.strings.get((id as usize).checked_sub(1)?).cloned();
        let text = |id| place(id).and_then(|place| block.file().get(place)).unwrap_or_default();
        let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let hex = Some(text(digits)).filter(|hex| hex.len() == 32 && hex.iter().all(is_digit))?;
        let file = path::from_bytes(text(directory)).join(path::from_bytes(text(name)));
        Some(Checksum {
            offset: place(digits)?.start,
            value: u128::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()?.to_be_bytes(),
            file: hone_base::checksum(&path::canonical(path::to_bytes(&file))),
        })
    }
}
