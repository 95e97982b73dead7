//! A module's exports: a fingerprint of each definition that other modules may import.
//!
//! Bitcode refers to types, values and metadata by numbers, which any edit shifts. Here each number
//! is replaced by the fingerprint of what it stands for, so a definition keeps its fingerprint
//! unless something that the importer would copy has changed. That needs the meaning of every
//! operand, so anything that is not listed in these modules makes the whole module unknown.

mod constants;
mod definitions;
mod graph;
mod instructions;
mod merging;
mod metadata;
mod module;
mod reader;
mod table;
mod types;

pub use graph::{Draft, Fingerprint};
pub use table::Exports;

use super::stream::{Block, Entry};
use serde::{Deserialize, Serialize};

/// Deep enough for a function and its constants or metadata. It bounds the recursion of `skim`.
const MAX_BLOCK_DEPTH: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExportError {
    Damaged,
    /// The module is valid, but holds something that this reader does not know.
    Unknown,
}

pub fn read(
    module: &Block<'_>,
    producer: Option<u32>,
    strings: &[u8],
    wanted: Option<&[u64]>,
) -> Result<Exports, ExportError> {
    if producer.is_some_and(Exports::knows_release)
        && let Some(exports) = module::read(module.clone(), strings, wanted)
    {
        return Ok(exports);
    }
    Err(skim(module.clone(), MAX_BLOCK_DEPTH)
        .map_or(ExportError::Damaged, |()| ExportError::Unknown))
}

/// Decodes every record, only to find out whether the block is damaged.
fn skim(mut block: Block<'_>, depth: usize) -> Option<()> {
    loop {
        match block.next()? {
            Entry::End => return Some(()),
            Entry::Block(_, inner) if depth > 0 => skim(*inner, depth - 1)?,
            _ => {}
        }
    }
}
