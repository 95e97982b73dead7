//! What staging needs to know of LLVM bitcode, and the changes that it makes to its copies.

mod checksums;
mod offers;
mod shard;
mod stream;

pub use checksums::{Checksum, Md5};
pub use offers::{Offer, Offers, Unread};
pub use shard::Shard;

use bstr::ByteSlice;
use hone_graph::Digest;
use memchr::memmem::Finder;
use std::ops::Range;
use std::sync::LazyLock;
use stream::{BitWriter, Block, Entry};

const MAGIC: &[u8] = b"BC\xc0\xde";
/// Bitcode for Apple's targets comes inside a header with this magic number.
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";

const MODULE_BLOCK: u64 = 8;
const CONSTANTS_BLOCK: u64 = 11;
const FUNCTION_BLOCK: u64 = 12;
const IDENTIFICATION_BLOCK: u64 = 13;
const METADATA_BLOCK: u64 = 15;
const THIN_SUMMARY_BLOCK: u64 = 20;
const STRING_TABLE_BLOCK: u64 = 23;
const SYMBOL_TABLE_BLOCK: u64 = 25;
const TRIPLE_RECORD: u64 = 2;
const ASSEMBLY_RECORD: u64 = 4;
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
    /// The linker sees it.
    pub is_global: bool,
}

pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

/// A bitcode file. It holds one module, or two if a part was split off for regular LTO.
#[derive(Default)]
pub struct Bitcode<'a> {
    /// Without any wrapper.
    bytes: &'a [u8],
    pub triple: String,
    /// The major version of the LLVM that wrote it, unless a vendor numbers its releases otherwise.
    pub producer: Option<u32>,
    pub has_regular_module: bool,
    pub has_assembly: bool,
    /// Its place among the file's blocks.
    thin_module: Option<usize>,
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
        let mut file = Self { bytes: unwrapped(bytes)?, ..Self::default() };
        for (place, (id, mut block)) in Block::top_level(file.bytes)?.into_iter().enumerate() {
            match id {
                IDENTIFICATION_BLOCK => {
                    block.record()?;
                    let name = block.text(0);
                    file.producer = name.starts_with(b"LLVM").then_some(&name).and_then(|name| {
                        name[4..].split_str(".").next()?.to_str().ok()?.parse().ok()
                    });
                }
                MODULE_BLOCK => file.read_module(block, place)?,
                STRING_TABLE_BLOCK => file.strings = block.first_blob()?,
                SYMBOL_TABLE_BLOCK => file.symbols = block.first_blob()?,
                _ => {}
            }
        }
        (file.has_thin_module() || file.has_regular_module).then_some(file)
    }

    pub fn has_thin_module(&self) -> bool {
        self.thin_module.is_some()
    }

    /// A copy that an edit changes no more than it must. Each of `replaced` stands where a checksum
    /// did. The module's hash comes from `identity`, not from its content, because a local symbol
    /// that other modules use is renamed after it.
    pub fn stable_copy(&self, identity: Digest, replaced: &[(usize, Md5)]) -> Vec<u8> {
        let mut bytes = self.with_hash(identity).unwrap_or_else(|| self.bytes.to_vec());
        // The hash ends the module, so nothing in the module has moved.
        for (offset, value) in replaced {
            checksums::write_hex(value, &mut bytes[*offset..]);
        }
        bytes
    }

    /// Whether its assembly may read a file during code generation, which no plan could name.
    /// Looking for the bits of a directive is far quicker than decoding every function.
    pub fn includes_files(&self) -> bool {
        static DIRECTIVES: LazyLock<Vec<Finder<'static>>> = LazyLock::new(|| {
            let names = [".incbin", ".include", ".INCBIN", ".INCLUDE"];
            let forms = names.into_iter().flat_map(stream::unabbreviated_forms);
            forms.map(|form| Finder::new(&form).into_owned()).collect()
        });
        DIRECTIVES.iter().any(|directive| directive.find(self.bytes).is_some())
    }

    /// `None` if it lacks the symbol table that LLVM writes for linkers.
    pub fn symbols(&self) -> Option<Vec<Symbol<'a>>> {
        const SYMBOL_RANGE: usize = 7;
        const WORDS_PER_SYMBOL: usize = 6;
        let word = |index: usize| word(self.symbols, index);
        let (first, count) = (word(SYMBOL_RANGE)? / 4, word(SYMBOL_RANGE + 1)?);
        let symbol = |start: usize| {
            let flags = word(start + 5)?;
            Some(Symbol {
                name: self.strings.get(word(start)?..)?.get(..word(start + 1)?)?,
                visibility: [None, Some(Visibility::Hidden), Some(Visibility::Protected), None]
                    [flags & 3],
                is_undefined: flags & 1 << 3 != 0,
                is_weak: flags & 1 << 4 != 0,
                // The next bit marks LLVM's own names.
                is_global: flags >> 10 & 3 == 1,
            })
        };
        (0..count).map(|index| symbol(first + index * WORDS_PER_SYMBOL)).collect()
    }

    fn thin_block(&self) -> Option<Block<'a>> {
        Some(Block::top_level(self.bytes)?.swap_remove(self.thin_module?).1)
    }

    fn with_hash(&self, identity: Digest) -> Option<Vec<u8>> {
        let HashRecord { block, code_width, start_bit } = self.hash.as_ref()?;
        let words = identity.0.as_chunks().0[..5].iter();
        let words: Vec<_> = words.map(|&word| u32::from_le_bytes(word).into()).collect();
        let mut writer = BitWriter::continuing(self.bytes, *start_bit);
        writer.record(*code_width, HASH_RECORD, &words);
        let mut bytes = writer.end_block(*code_width);
        let len_in_words = (bytes.len() - block.start) as u32 / 4;
        bytes[block.start - 4..block.start].copy_from_slice(&len_in_words.to_le_bytes());
        bytes.extend(&self.bytes[block.end..]);
        Some(bytes)
    }

    fn read_module(&mut self, mut block: Block<'a>, place: usize) -> Option<()> {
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
                    self.has_assembly |= code == ASSEMBLY_RECORD;
                    if code == TRIPLE_RECORD {
                        self.triple = block.text(0).to_str_lossy().into_owned();
                    }
                }
            }
        }
        if is_thin {
            self.thin_module = Some(place);
            self.hash = hash_bit.map(|start_bit| HashRecord {
                block: block.body.clone(),
                code_width: block.code_width,
                start_bit,
            });
        }
        self.has_regular_module |= !is_thin;
        Some(())
    }
}

fn unwrapped(bytes: &[u8]) -> Option<&[u8]> {
    if !bytes.starts_with(WRAPPER_MAGIC) {
        return Some(bytes);
    }
    bytes.get(word(bytes, 2)?..)?.get(..word(bytes, 3)?)
}

fn word(bytes: &[u8], index: usize) -> Option<usize> {
    bytes.as_chunks().0.get(index).map(|&word| u32::from_le_bytes(word) as usize)
}
