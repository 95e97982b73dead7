//! Reads a module's block into a graph: its own records here, and each inner block by its reader.

use super::graph::{Draft, Graph};
use super::reader::{Global, Reader};
use super::table::Exports;
use super::{constants, definitions, instructions, metadata, types};
use crate::bitcode::codes::{
    ALIAS_RECORD as ALIAS, CONSTANTS_BLOCK, FUNCTION_BLOCK, FUNCTION_RECORD as FUNCTION,
    IFUNC_RECORD as IFUNC, METADATA_BLOCK, NAMES_BLOCK, THIN_SUMMARY_BLOCK,
    VARIABLE_RECORD as VARIABLE,
};
use crate::bitcode::stream::{Block, Entry};
use md5::{Digest, Md5};

const ATTRIBUTE_LISTS_BLOCK: u64 = 9;
const ATTRIBUTE_GROUPS_BLOCK: u64 = 10;
const TYPES_BLOCK: u64 = 17;
const KINDS_BLOCK: u64 = 22;
/// Operand bundle tags, metadata kinds and synchronisation scopes, which records name by number.
const TABLE_BLOCKS: [u64; 3] = [21, KINDS_BLOCK, 26];

pub fn read<'a>(
    mut module: Block<'a>,
    strings: &'a [u8],
    wanted: Option<&'a [u64]>,
) -> Option<Exports> {
    let graph = Graph::with_room_for(module.body.len());
    let mut reader = Reader { graph, strings, wanted, ..Reader::default() };
    let (mut next_function, mut draft) = (0, Draft::default());
    loop {
        match module.next_decoding(|code| code != FUNCTION)? {
            Entry::End => return definitions::fingerprint_all(reader),
            Entry::Record(FUNCTION) => function_record(&mut reader, &mut module, &mut draft)?,
            Entry::Record(code) => module_record(&mut reader, code, &module, &mut draft)?,
            Entry::Block(TYPES_BLOCK, block) => types::read_types(&mut reader, *block)?,
            Entry::Block(ATTRIBUTE_GROUPS_BLOCK, block) => {
                types::read_attribute_groups(&mut reader, *block)?
            }
            Entry::Block(ATTRIBUTE_LISTS_BLOCK, block) => {
                types::read_attribute_lists(&mut reader, *block)?
            }
            Entry::Block(CONSTANTS_BLOCK, block) => constants::read(&mut reader, *block)?,
            Entry::Block(METADATA_BLOCK, block) => metadata::read(&mut reader, *block)?,
            Entry::Block(FUNCTION_BLOCK, block) => {
                let is_defined =
                    |global: &Global<'_>| global.code == FUNCTION && global.content == 0;
                next_function += reader.globals[next_function..].iter().position(is_defined)?;
                let Global { id, own_type, .. } = reader.globals[next_function];
                if is_wanted(&reader, id) {
                    let first_place = reader.assembly_places.len();
                    let body = instructions::read(&mut reader, *block, id, own_type)?;
                    let global = &mut reader.globals[next_function];
                    global.body = Some(body);
                    global.assembly_places = first_place..reader.assembly_places.len();
                }
                next_function += 1;
            }
            Entry::Block(id, block) if TABLE_BLOCKS.contains(&id) => {
                reader.shared.bytes(&block.file()[block.body.clone()]);
                if id == KINDS_BLOCK {
                    metadata::read_kinds(&mut reader, *block)?;
                    // The module's own key needs the locations of all its assembly, so read every
                    // function.
                    reader.wanted = reader.wanted.filter(|_| reader.assembly_place_kind.is_none());
                }
            }
            // The shard covers the summary, and the names block holds only offsets.
            Entry::Block(THIN_SUMMARY_BLOCK | NAMES_BLOCK, _) => {}
            Entry::Block(..) => return None,
        }
    }
}

fn is_wanted(reader: &Reader<'_>, id: u64) -> bool {
    reader.wanted.is_none_or(|wanted| wanted.binary_search(&id).is_ok())
}

fn module_record(
    reader: &mut Reader<'_>,
    code: u64,
    block: &Block<'_>,
    draft: &mut Draft,
) -> Option<()> {
    let operands = &block.operands[..];
    match code {
        // The version that has a string table and relative operands.
        1 => (operands == [2]).then_some(())?,
        // The triple, the data layout, assembly and the source's name.
        2..=4 | 16 => {
            reader.shared.word(code);
            reader.shared.words(operands);
            if code == 16 {
                reader.source_name = block.text(0);
            }
        }
        5 => {
            draft.words(operands);
            reader.sections.push(reader.graph.add(draft));
        }
        12 => {
            draft.bytes(reader.string(operands)?);
            draft.words(&operands[2..]);
            reader.comdats.push(reader.graph.add(draft));
        }
        VARIABLE | ALIAS | IFUNC => read_global(reader, code, operands, draft)?,
        // An offset, and the hash.
        13 | 17 => {}
        _ => return None,
    }
    Some(())
}

fn function_record<'a>(
    reader: &mut Reader<'a>,
    block: &mut Block<'a>,
    draft: &mut Draft,
) -> Option<()> {
    let record = block.skipped.filter(|_| block.operands.is_empty())?;
    record.read(5, &mut block.operands)?;
    if let content @ 1.. = *block.operands.get(4)? {
        let global = Global { code: FUNCTION, content, unread: Some(record), ..Global::default() };
        return add_global(reader, global, draft);
    }
    block.operands.clear();
    record.read(usize::MAX, &mut block.operands)?;
    read_global(reader, FUNCTION, &block.operands, draft)
}

fn read_global(
    reader: &mut Reader<'_>,
    code: u64,
    operands: &[u64],
    draft: &mut Draft,
) -> Option<()> {
    let is_local = reader.declare(code, operands, draft)?;
    let id = id_of(reader, reader.string(operands)?, is_local);
    // A wanted alias needs its function's body, so read every function.
    reader.wanted = reader.wanted.filter(|_| code != ALIAS || !is_wanted(reader, id));
    let (own_type, content) = (operands[2], operands[4]);
    let extras = [12, 15, 16].map(|place| operands.get(place).copied().unwrap_or_default());
    add_global(reader, Global { code, id, own_type, content, extras, ..Global::default() }, draft)
}

fn add_global<'a>(reader: &mut Reader<'a>, global: Global<'a>, draft: &mut Draft) -> Option<()> {
    (reader.values.len() == reader.globals.len()).then_some(())?;
    reader.values.push(Some(reader.graph.add(draft)));
    reader.globals.push(global);
    Some(())
}

/// The id (GUID) by which LLVM's summaries know a global.
fn id_of(reader: &Reader<'_>, name: &[u8], is_local: bool) -> u64 {
    let mut hash = Md5::new();
    if is_local {
        let source = &reader.source_name[..];
        hash.update(if source.is_empty() { b"<unknown>" } else { source });
        hash.update(";");
    }
    let hash = hash.chain_update(name.strip_prefix(b"\x01").unwrap_or(name)).finalize();
    u64::from_le_bytes(hash.as_chunks().0[0])
}
