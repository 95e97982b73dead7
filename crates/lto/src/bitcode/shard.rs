//! A module's shard of the thin link's index, and whether early cutoff is sound for it.

use super::stream::{Block, Entry};
use super::{MODULE_BLOCK, THIN_SUMMARY_BLOCK};

const FLAGS_RECORD: u64 = 20;

/// The summary records that are spent once the imports are done: functions, variables, aliases,
/// their names and ids, the version, the flags and the block count. Those for devirtualisation,
/// CFI, memory profiles and stack safety are read by later passes, as any new kind may be.
const SPENT_BY_IMPORT: [u64; 9] = [4, 5, 6, 8, 9, 10, 16, FLAGS_RECORD, 24];

pub struct Shard {
    /// The object follows from the module as it is after importing, and from `flags`.
    pub allows_cutoff: bool,
    pub flags: u64,
}

impl Shard {
    /// `None` if it is damaged or holds no summary.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (_, mut module) =
            Block::top_level(bytes)?.into_iter().find(|(id, _)| *id == MODULE_BLOCK)?;
        let mut summary = loop {
            match module.next()? {
                Entry::Block(THIN_SUMMARY_BLOCK, summary) => break summary,
                Entry::End => return None,
                _ => {}
            }
        };
        let mut shard = Self { allows_cutoff: true, flags: 0 };
        loop {
            match summary.next()? {
                Entry::End => return Some(shard),
                Entry::Record(FLAGS_RECORD) => shard.flags = *summary.operands.first()?,
                Entry::Record(code) if SPENT_BY_IMPORT.contains(&code) => {}
                _ => shard.allows_cutoff = false,
            }
        }
    }
}
