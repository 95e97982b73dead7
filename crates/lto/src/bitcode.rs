//! What staging needs to know of LLVM bitcode, and the changes that it makes to its copies.

mod checksums;
mod codes;
mod declarations;
mod exports;
mod literals;
mod mentions;
mod shard;
mod stream;
mod thin_module;

pub use checksums::{Checksum, Md5};
pub use declarations::adopt as adopt_declarations;
pub use exports::{ExportError, Exports, Fingerprint};
pub use literals::{Label, Literal};
pub use mentions::Mention;
pub use shard::Shard;

use bstr::ByteSlice;
use codes::{
    ALIAS_RECORD, ASSEMBLY_RECORD, CONSTANTS_BLOCK, FUNCTION_BLOCK, FUNCTION_RECORD, HASH_RECORD,
    IDENTIFICATION_BLOCK, IFUNC_RECORD, MAGIC, METADATA_BLOCK, MODULE_BLOCK, STRING_TABLE_BLOCK,
    SYMBOL_TABLE_BLOCK, THIN_SUMMARY_BLOCK, TRIPLE_RECORD, VARIABLE_RECORD, WRAPPER_MAGIC,
};
use hone_base::Digest;
use stream::{BitWriter, Block, Entry};
use thin_module::{ThinModule, private_constant};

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
    thin_module: Option<ThinModule<'a>>,
    strings: &'a [u8],
    symbols: &'a [u8],
}

impl<'a> Bitcode<'a> {
    /// `None` if it is damaged.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut file = Self { bytes: unwrapped(bytes)?, ..Self::default() };
        for (id, mut block) in Block::top_level(file.bytes)? {
            match id {
                IDENTIFICATION_BLOCK => {
                    block.record()?;
                    let name = block.text(0);
                    file.producer = name.starts_with(b"LLVM").then_some(&name).and_then(|name| {
                        name[4..].split_str(".").next()?.to_str().ok()?.parse().ok()
                    });
                }
                MODULE_BLOCK => file.read_module(block)?,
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

    /// The checksums of the ThinLTO module's sources. `None` if it is damaged.
    pub fn checksums(&self) -> Option<Vec<Checksum>> {
        self.thin_module.as_ref().map_or(Some(Vec::new()), checksums::find)
    }

    /// Its string literals, sorted by label. `None` if it is damaged.
    pub fn literals(&self) -> Option<Vec<Literal>> {
        match &self.thin_module {
            // Two modules in one file share the bytes of their names, so neither can be renamed.
            Some(module) if !self.has_regular_module => {
                literals::find(module, self.bytes, self.strings, self.symbols)
            }
            _ => Some(Vec::new()),
        }
    }

    pub fn mentions(&self) -> Vec<Mention> {
        let module = self.thin_module.as_ref().map(|module| &self.bytes[module.block.body.clone()]);
        mentions::find(module.unwrap_or(self.bytes))
    }

    /// With `wanted`, a sorted list of ids, other definitions may be left out.
    pub fn exports(&self, wanted: Option<&[u64]>) -> Result<Exports, ExportError> {
        let module = self.thin_module.as_ref().ok_or(ExportError::Unknown)?;
        exports::read(&module.block, self.producer, self.strings, wanted)
    }

    /// A copy in which an edit to the source changes as few bytes as possible. `replaced` gives the
    /// offset and placeholder of each checksum, and `literals` get their labels. The module's hash
    /// comes from `identity`, not from its content, because promoted locals are named after it.
    pub fn stable_copy(
        &self,
        identity: Digest,
        replaced: &[(usize, Md5)],
        literals: &[Literal],
    ) -> Vec<u8> {
        let mut bytes = self.with_hash(identity).unwrap_or_else(|| self.bytes.to_vec());
        // The hash ends the module, so nothing in the module has moved.
        for (offset, value) in replaced {
            checksums::write_hex(value, &mut bytes[*offset..]);
        }
        literals.iter().for_each(|literal| literal.rename(&mut bytes));
        bytes
    }

    /// Whether it may have a flag for its code model. The names of flags are plain bytes.
    pub fn names_code_model(&self) -> bool {
        self.bytes.contains_str("Code Model")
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

    fn with_hash(&self, identity: Digest) -> Option<Vec<u8>> {
        let ThinModule { block, hash_bit, .. } = self.thin_module.as_ref()?;
        let (body, code_width) = (&block.body, block.code_width);
        let mut writer = BitWriter::continuing(self.bytes, (*hash_bit)?);
        writer.record(code_width, HASH_RECORD, &hash_words(identity));
        let mut bytes = writer.end_block(code_width);
        let len_in_words = (bytes.len() - body.start) as u32 / 4;
        bytes[body.start - 4..body.start].copy_from_slice(&len_in_words.to_le_bytes());
        bytes.extend(&self.bytes[body.end..]);
        Some(bytes)
    }

    fn read_module(&mut self, mut block: Block<'a>) -> Option<()> {
        let (inner, globals, private_constants, hash_bit) = Default::default();
        let mut module =
            ThinModule { block: block.clone(), inner, globals, private_constants, hash_bit };
        let mut is_thin = false;
        loop {
            let start_bit = block.position();
            match block.next_decoding(|code| matches!(code, TRIPLE_RECORD | VARIABLE_RECORD))? {
                Entry::End => break,
                Entry::Block(id, inner) => {
                    (is_thin, module.hash_bit) = (is_thin || id == THIN_SUMMARY_BLOCK, None);
                    if matches!(id, CONSTANTS_BLOCK | METADATA_BLOCK | FUNCTION_BLOCK) {
                        module.inner.push((id, *inner));
                    }
                }
                Entry::Record(code) => {
                    module.hash_bit = (code == HASH_RECORD).then_some(start_bit);
                    match code {
                        ASSEMBLY_RECORD => self.has_assembly = true,
                        TRIPLE_RECORD => self.triple = block.text(0).to_str_lossy().into_owned(),
                        VARIABLE_RECORD => {
                            module.globals += 1;
                            module.private_constants.extend(private_constant(&block));
                        }
                        FUNCTION_RECORD | ALIAS_RECORD | IFUNC_RECORD => module.globals += 1,
                        _ => {}
                    }
                }
            }
        }
        if is_thin {
            self.thin_module = Some(module);
        }
        self.has_regular_module |= !is_thin;
        Some(())
    }
}

/// The number after `.llvm.` in the names of the promoted locals of a copy.
pub fn promotion_number(identity: Digest) -> u64 {
    let [high, low, ..] = hash_words(identity);
    high << 32 | low
}

fn hash_words(identity: Digest) -> [u64; 5] {
    std::array::from_fn(|place| u32::from_le_bytes(identity.0.as_chunks().0[place]).into())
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
