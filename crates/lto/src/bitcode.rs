//! What staging needs to know of LLVM bitcode, and the one change that it makes to it.

mod shard;
mod stream;

pub use shard::Shard;

use hone_graph::Digest;
use std::ops::Range;
use stream::{BitWriter, Block, Entry};

pub const MAGIC: &[u8] = b"BC\xc0\xde";
/// Bitcode for Apple's targets comes inside a header with this magic number.
pub const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";

const MODULE_BLOCK: u64 = 8;
const THIN_SUMMARY_BLOCK: u64 = 20;
const STRING_TABLE_BLOCK: u64 = 23;
const SYMBOL_TABLE_BLOCK: u64 = 25;
const TRIPLE_RECORD: u64 = 2;
const HASH_RECORD: u64 = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    Protected,
    Hidden,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// `None` for the default.
    pub visibility: Option<Visibility>,
    pub is_undefined: bool,
    pub is_weak: bool,
    pub is_global: bool,
}

/// A bitcode file. It holds one module, or two if a part was split off for regular LTO.
#[derive(Default)]
pub struct Bitcode<'a> {
    bytes: &'a [u8],
    pub triple: String,
    pub has_thin_module: bool,
    pub has_regular_module: bool,
    hash: Option<HashRecord>,
    strings: &'a [u8],
    symbols: &'a [u8],
}

/// The last record of a module's block.
struct HashRecord {
    block: Range<usize>,
    code_width: u32,
    start_bit: usize,
}

impl<'a> Bitcode<'a> {
    /// `None` if it is damaged.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut file = Self { bytes, ..Self::default() };
        for (id, mut block) in Block::top_level(bytes)? {
            match id {
                MODULE_BLOCK => file.read_module(block)?,
                STRING_TABLE_BLOCK => file.strings = block.blob()?,
                SYMBOL_TABLE_BLOCK => file.symbols = block.blob()?,
                _ => {}
            }
        }
        (file.has_thin_module || file.has_regular_module).then_some(file)
    }

    /// A copy whose module hash comes from `identity`, not from its content. A local symbol that
    /// other modules use is renamed after that hash, so otherwise any edit changes them all.
    pub fn with_stable_hash(&self, identity: Digest) -> Vec<u8> {
        let Some(HashRecord { block, code_width, start_bit }) = &self.hash else {
            return self.bytes.to_vec();
        };
        let words: Vec<_> = identity.0.as_chunks().0[..5]
            .iter()
            .map(|&word| u32::from_le_bytes(word).into())
            .collect();
        let mut writer = BitWriter::continuing(self.bytes, *start_bit);
        writer.record(*code_width, HASH_RECORD, &words);
        let mut bytes = writer.end_block(*code_width);
        let len_in_words = (bytes.len() - block.start) as u32 / 4;
        bytes[block.start - 4..block.start].copy_from_slice(&len_in_words.to_le_bytes());
        bytes.extend(&self.bytes[block.end..]);
        bytes
    }

    /// Whether its assembly may read a file during code generation, which no plan could name.
    pub fn includes_files(&self) -> bool {
        [".incbin", ".include", ".INCBIN", ".INCLUDE"]
            .iter()
            .any(|text| stream::contains_unabbreviated(self.bytes, text))
    }

    /// `None` if it lacks the symbol table that LLVM writes for linkers.
    pub fn symbols(&self) -> Option<Vec<Symbol<'a>>> {
        const SYMBOL_RANGE: usize = 7;
        const WORDS_PER_SYMBOL: usize = 6;
        let word = |index: usize| {
            self.symbols.as_chunks().0.get(index).map(|&word| u32::from_le_bytes(word) as usize)
        };
        let (first, count) = (word(SYMBOL_RANGE)? / 4, word(SYMBOL_RANGE + 1)?);
        let symbol = |start: usize| {
            let flags = word(start + 5)?;
            Some(Symbol {
                name: self.strings.get(word(start)?..)?.get(..word(start + 1)?)?,
                visibility: [None, Some(Visibility::Hidden), Some(Visibility::Protected), None]
                    [flags & 3],
                is_undefined: flags & 1 << 3 != 0,
                is_weak: flags & 1 << 4 != 0,
                is_global: flags & 1 << 10 != 0,
            })
        };
        (0..count).map(|index| symbol(first + index * WORDS_PER_SYMBOL)).collect()
    }

    fn read_module(&mut self, mut block: Block<'a>) -> Option<()> {
        let (mut is_thin, mut hash_bit) = (false, None);
        loop {
            let start_bit = block.position();
            match block.next()? {
                Entry::End => break,
                Entry::Block(id, _) => {
                    (is_thin, hash_bit) = (is_thin || id == THIN_SUMMARY_BLOCK, None)
                }
                Entry::Record(code) => {
                    hash_bit = (code == HASH_RECORD).then_some(start_bit);
                    if code == TRIPLE_RECORD {
                        self.triple =
                            block.operands.iter().map(|&code| char::from(code as u8)).collect();
                    }
                }
            }
        }
        if is_thin {
            self.hash = hash_bit.map(|start_bit| HashRecord {
                block: block.body.clone(),
                code_width: block.code_width,
                start_bit,
            });
        }
        self.has_thin_module |= is_thin;
        self.has_regular_module |= !is_thin;
        Some(())
    }
}
