//! A module's shard of the thin link's index.

use super::codes::{MODULE_BLOCK, THIN_SUMMARY_BLOCK};
use super::exports::Draft;
use super::stream::{Block, Entry};
use foldhash::{HashMap, HashMapExt};
use hone_base::Digest;

pub(super) const PATHS_BLOCK: u64 = 19;
pub(super) const PATH_RECORD: u64 = 1;

// Only importing reads these records. Later passes read those for devirtualisation, CFI, memory
// profiles and stack safety, and may read any new kind.
pub(super) const FUNCTION_RECORD: u64 = 5;
pub(super) const VARIABLE_RECORD: u64 = 6;
pub(super) const ALIAS_RECORD: u64 = 8;
const VERSION_RECORD: u64 = 10;
const ID_RECORD: u64 = 16;
const FLAGS_RECORD: u64 = 20;
const BLOCK_COUNT_RECORD: u64 = 24;

/// Among a summary's flags.
pub const IS_DECLARATION: u64 = 1 << 10;

#[derive(Default)]
pub struct Shard {
    /// The module itself and those that it imports from, in the order of importing.
    pub modules: Vec<u32>,
    /// What it summarises: a place in `modules`, and LLVM's id for a function or variable there.
    pub summaries: Vec<(u32, u64)>,
    /// A digest of the shard's content without the paths of the modules.
    pub digest: Digest,
    /// The object follows from the module as it is after importing, and from `flags`.
    pub is_only_for_import: bool,
    pub flags: u64,
    /// It summarises something that is not imported.
    pub has_declarations: bool,
}

impl Shard {
    /// `number` gives the caller's number for the module at a path. `None` if that fails, or the
    /// shard is damaged or holds no summary.
    pub fn parse(bytes: &[u8], number: &dyn Fn(&[u8]) -> Option<u32>) -> Option<Self> {
        let (_, mut module) =
            Block::top_level(bytes)?.into_iter().find(|(id, _)| *id == MODULE_BLOCK)?;
        let (mut shard, mut hashed) = (Self::default(), Vec::new());
        let (mut places, mut path) = (HashMap::default(), Vec::new());
        loop {
            match module.next()? {
                Entry::Block(PATHS_BLOCK, mut block) => {
                    // Each module's path and hash take more than 48 bytes.
                    let max_paths = block.body.len() / 48;
                    places.reserve(max_paths);
                    shard.modules.reserve(max_paths);
                    hashed.reserve(bytes.len());
                    loop {
                        match block.next_decoding(|code| code != PATH_RECORD)? {
                            Entry::Record(PATH_RECORD) => {
                                // Without an abbreviation, all of it has been skipped.
                                if block.operands.is_empty() {
                                    block.skipped.take()?.read(usize::MAX, &mut block.operands)?;
                                }
                                let (&id, start) = block.operands.split_first()?;
                                path.clear();
                                path.extend(start.iter().map(|&byte| byte as u8));
                                block.skipped.map_or(Some(()), |rest| rest.read_text(&mut path))?;
                                places.insert(id, shard.modules.len() as u32);
                                shard.modules.push(number(&path)?);
                                hashed.extend_from_slice(&(id as u32).to_le_bytes());
                            }
                            Entry::Record(_) => {
                                for &word in &block.operands {
                                    hashed.extend_from_slice(&(word as u32).to_le_bytes());
                                }
                            }
                            Entry::End => break,
                            Entry::Block(..) => return None,
                        }
                    }
                }
                Entry::Block(THIN_SUMMARY_BLOCK, block) => {
                    // The names of types are in the string table, which follows the module.
                    let whole = &bytes[block.body.start..];
                    let of_paths = hashed.len();
                    shard.read_summaries(*block, &places, &mut hashed)?;
                    if !shard.is_only_for_import {
                        hashed.splice(of_paths.., whole.iter().copied());
                    }
                    shard.digest = Digest::of(&hashed);
                    return Some(shard);
                }
                Entry::End => return None,
                _ => {}
            }
        }
    }

    /// Adds the records to `hashed`, with ids in place of their local numbers. They are sorted,
    /// because LLVM writes them in the order of a hash table, which other modules can change.
    fn read_summaries(
        &mut self,
        mut block: Block<'_>,
        places: &HashMap<u64, u32>,
        hashed: &mut Vec<u8>,
    ) -> Option<()> {
        let mut ids = HashMap::with_capacity(2 * places.len());
        let (mut text, mut records) = (Draft::default(), Vec::with_capacity(2 * places.len()));
        self.summaries.reserve(2 * places.len());
        self.is_only_for_import = true;
        while let Some(code) = block.record()? {
            let operands = &block.operands[..];
            match (code, operands) {
                (ID_RECORD, &[number, id]) => drop(ids.insert(number, id)),
                (ID_RECORD, &[number, high, low]) => drop(ids.insert(number, high << 32 | low)),
                (FLAGS_RECORD, &[flags]) => self.flags = flags,
                (FUNCTION_RECORD | VARIABLE_RECORD | ALIAS_RECORD, [number, module, ..]) => {
                    self.has_declarations |= is_declaration(code, operands);
                    self.summaries.push((*places.get(module)?, *ids.get(number)?));
                }
                (VERSION_RECORD | BLOCK_COUNT_RECORD, _) => {}
                // No release that is staged writes this older form of a function's summary.
                (4, _) => return None,
                _ => self.is_only_for_import = false,
            }
            if code == ID_RECORD {
                continue;
            }
            let start = text.text().len();
            text.words(&[code, operands.len() as u64]);
            for (place, operand) in operands.iter().enumerate() {
                // An alias has zero for a function that the shard does not hold.
                let id = is_number(code, operands, place).then(|| ids.get(operand)).flatten();
                text.word(*id.unwrap_or(operand));
            }
            let subject = self.summaries.last().filter(|_| is_number(code, operands, 0));
            records.push((subject.copied(), start..text.text().len()));
        }
        records.sort_by_key(|(subject, _)| *subject);
        records.into_iter().for_each(|(_, at)| hashed.extend_from_slice(&text.text()[at]));
        Some(())
    }
}

/// Whether the operand at `place` stands for a function or variable.
fn is_number(code: u64, operands: &[u64], place: usize) -> bool {
    match (code, place) {
        (FUNCTION_RECORD | VARIABLE_RECORD | ALIAS_RECORD, 0) | (ALIAS_RECORD, 3) => true,
        (VARIABLE_RECORD, 4..) => true,
        // What it refers to, and then what it calls, each with how often.
        (FUNCTION_RECORD, 9..) => {
            (place as u64 - 9).checked_sub(operands[6]).is_none_or(|call| call % 2 == 0)
        }
        _ => false,
    }
}

pub fn is_declaration(code: u64, operands: &[u64]) -> bool {
    summary(code, operands).is_some_and(|[_, _, flags]| flags & IS_DECLARATION != 0)
}

/// The value that a summary describes, its module and its flags.
pub fn summary(code: u64, operands: &[u64]) -> Option<[u64; 3]> {
    let is_summary = matches!(code, FUNCTION_RECORD | VARIABLE_RECORD | ALIAS_RECORD);
    operands.first_chunk().copied().filter(|_| is_summary)
}
