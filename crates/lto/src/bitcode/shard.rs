//! A module's shard of the thin link's index.

use super::stream::{Block, Entry};
use super::{MODULE_BLOCK, THIN_SUMMARY_BLOCK};
use foldhash::HashMap;
use hone_graph::Digest;

const PATHS_BLOCK: u64 = 19;
const PATH_RECORD: u64 = 1;
const ID_RECORD: u64 = 16;
const FLAGS_RECORD: u64 = 20;
/// Functions, variables and aliases. Each starts with its number and its module's.
const SUMMARY_RECORDS: [u64; 4] = [4, 5, 6, 8];

/// With the summaries, the records that are spent once the imports are done: names and ids, the
/// version, the flags and the block count. Those for devirtualisation, CFI, memory profiles and
/// stack safety are read by later passes, as any new kind may be.
const SPENT_BY_IMPORT: [u64; 5] = [9, 10, ID_RECORD, FLAGS_RECORD, 24];

#[derive(Default)]
pub struct Shard {
    /// The module itself and those that it imports from, in the order of importing.
    pub modules: Vec<u32>,
    /// What it summarises: a place in `modules`, and LLVM's id for a function or variable there.
    pub summaries: Vec<(u32, u64)>,
    /// Of all that it says, less the paths of the modules.
    pub digest: Digest,
    /// The object follows from the module as it is after importing, and from `flags`.
    pub is_spent_by_import: bool,
    pub flags: u64,
}

impl Shard {
    /// `number` gives the caller's number for the module at a path. `None` if that fails, or the
    /// shard is damaged or holds no summary.
    pub fn parse(bytes: &[u8], number: &dyn Fn(&[u8]) -> Option<u32>) -> Option<Self> {
        let (_, mut module) =
            Block::top_level(bytes)?.into_iter().find(|(id, _)| *id == MODULE_BLOCK)?;
        let (mut shard, mut said) = (Self::default(), Vec::new());
        let (mut places, mut path) = (HashMap::default(), Vec::new());
        loop {
            match module.next()? {
                Entry::Block(PATHS_BLOCK, mut block) => {
                    while let Some(code) = block.record()? {
                        let (&id, name) = block.operands.split_first()?;
                        if code == PATH_RECORD {
                            path.clear();
                            path.extend(name.iter().map(|&byte| byte as u8));
                            places.insert(id, shard.modules.len() as u32);
                            shard.modules.push(number(&path)?);
                            said.extend(id.to_le_bytes());
                        } else {
                            said.extend(block.operands.iter().flat_map(|word| word.to_le_bytes()));
                        }
                    }
                }
                Entry::Block(THIN_SUMMARY_BLOCK, block) => {
                    // The names of types are in the string table, which follows the module.
                    said.extend(&bytes[block.body.start..]);
                    shard.digest = Digest::of(&said);
                    return shard.read_summaries(block, &places).map(|()| shard);
                }
                Entry::End => return None,
                _ => {}
            }
        }
    }

    fn read_summaries(&mut self, mut block: Block<'_>, places: &HashMap<u64, u32>) -> Option<()> {
        let mut ids = HashMap::default();
        self.is_spent_by_import = true;
        while let Some(code) = block.record()? {
            match (code, &block.operands[..]) {
                (ID_RECORD, &[number, id]) => drop(ids.insert(number, id)),
                (ID_RECORD, &[number, high, low]) => drop(ids.insert(number, high << 32 | low)),
                (FLAGS_RECORD, &[flags]) => self.flags = flags,
                (_, [number, module, ..]) if SUMMARY_RECORDS.contains(&code) => {
                    self.summaries.push((*places.get(module)?, *ids.get(number)?));
                }
                _ => self.is_spent_by_import &= SPENT_BY_IMPORT.contains(&code),
            }
        }
        Some(())
    }
}
