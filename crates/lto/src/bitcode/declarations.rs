//! Tells a backend which of the symbols that it only refers to are local to the output, so that it
//! addresses them directly, as the linker's own backends do.
//!
//! With `-import-declaration` a shard says so, by their summaries. But a backend then loads every
//! module that has one, and any edit of such a function changes the shard. So each summary is cut
//! down to its flags and given to the importing module, where it costs neither.

use super::codes::{MODULE_BLOCK, THIN_SUMMARY_BLOCK};
use super::shard::{
    ALIAS_RECORD, FUNCTION_RECORD, IS_DECLARATION, PATH_RECORD, PATHS_BLOCK, VARIABLE_RECORD,
    is_declaration, summary,
};
use super::stream::{BitWriter, Block, Entry};
use foldhash::HashSet;

const CODE_WIDTH: u32 = 2;

type Records = Vec<(u64, Vec<u64>)>;

/// The shard of the module at `own_path`, with its declarations moved there. `None` if it is damaged.
pub fn adopt(shard: &[u8], own_path: &[u8]) -> Option<Vec<u8>> {
    let (_, mut module) = Block::top_level(shard)?.into_iter().find(|it| it.0 == MODULE_BLOCK)?;
    let (mut records, mut paths, mut summaries) = (Records::new(), Records::new(), Records::new());
    loop {
        match module.next()? {
            Entry::Record(code) => records.push((code, module.operands.clone())),
            Entry::Block(PATHS_BLOCK, block) => paths = read(*block)?,
            Entry::Block(THIN_SUMMARY_BLOCK, block) => summaries = read(*block)?,
            Entry::Block(..) => return None,
            Entry::End => break,
        }
    }
    let is_own = |text: &[u64]| text.iter().copied().eq(own_path.iter().map(|&it| u64::from(it)));
    let own = paths.iter().find_map(|(code, operands)| match operands.split_first() {
        Some((&id, text)) if *code == PATH_RECORD && is_own(text) => Some(id),
        _ => None,
    })?;
    let sources = move_declarations(&mut summaries, own);
    // A hash follows its path.
    let mut is_kept = true;
    paths.retain(|(code, operands)| {
        if *code == PATH_RECORD {
            is_kept = operands.first().is_some_and(|id| sources.contains(id));
        }
        is_kept
    });

    let mut writer = write(&records, module.code_width);
    for (id, inner) in [(PATHS_BLOCK, &paths), (THIN_SUMMARY_BLOCK, &summaries)] {
        let body = write(inner, CODE_WIDTH).end_block(CODE_WIDTH);
        writer.block(module.code_width, id, CODE_WIDTH, &body);
    }
    let body = writer.end_block(module.code_width);
    let (start, len) = (&shard[..module.body.start - 4], (body.len() as u32 / 4).to_le_bytes());
    Some([start, &len, &body, &shard[module.body.end..]].concat())
}

/// Moves the declarations to the module `own`. Returns the modules that the shard still names.
fn move_declarations(records: &mut Records, own: u64) -> HashSet<u64> {
    let definitions = records.iter().filter(|it| !is_declaration(it.0, &it.1));
    let (mut subjects, mut sources): (HashSet<_>, HashSet<_>) =
        definitions.filter_map(|it| summary(it.0, &it.1)).map(|it| (it[0], it[1])).unzip();
    records.retain_mut(|(code, operands)| {
        let Some([subject, _, flags]) =
            summary(*code, operands).filter(|_| is_declaration(*code, operands))
        else {
            return true;
        };
        // A function has no instructions, attributes or references, and a variable no flags of its own.
        let zeros = if *code == VARIABLE_RECORD { 1 } else { 6 };
        *code = if *code == ALIAS_RECORD { FUNCTION_RECORD } else { *code };
        *operands = [vec![subject, own, flags & !IS_DECLARATION], vec![0; zeros]].concat();
        subjects.insert(subject)
    });
    sources.insert(own);
    sources
}

fn read(mut block: Block<'_>) -> Option<Records> {
    let mut records = Vec::new();
    while let Some(code) = block.record()? {
        records.push((code, block.operands.clone()));
    }
    Some(records)
}

fn write(records: &Records, code_width: u32) -> BitWriter {
    let mut writer = BitWriter::default();
    records.iter().for_each(|(code, operands)| writer.record(code_width, *code, operands));
    writer
}
