//! The outline of a ThinLTO module, from one quick pass over its block.

use super::stream::Block;
use std::ops::Range;

/// What one quick pass over a module's block finds.
pub struct ThinModule<'a> {
    /// The module's block, positioned at its start, as the blocks in `inner` are.
    pub block: Block<'a>,
    /// Its constants, metadata and functions, each with its id.
    pub inner: Vec<(u64, Block<'a>)>,
    /// How many variables, functions, aliases and ifuncs it has.
    pub globals: u64,
    pub private_constants: Vec<PrivateConstant>,
    /// Where its hash starts, which is its last record.
    pub hash_bit: Option<usize>,
}

pub struct PrivateConstant {
    /// In the string table.
    pub name: Range<usize>,
    pub len_bit: usize,
    /// The number of its value.
    pub content: u64,
}

const PRIVATE: u64 = 9;

/// Reads a variable's record. `None` unless it is a private constant with no section and no comdat,
/// which makes it safe to rename.
pub fn private_constant(record: &Block<'_>) -> Option<PrivateConstant> {
    let [start, len @ ..32, _, flags, content, PRIVATE, _, 0, _, _, _, _, _, _, 0, ..] =
        record.operands[..]
    else {
        return None;
    };
    let name = start as usize..start.checked_add(len)? as usize;
    let len_bit = record.position_of(1).filter(|_| flags & 1 != 0)?;
    Some(PrivateConstant { name, len_bit, content: content.checked_sub(1)? })
}
