//! Reads a block of metadata into the graph, leaving out what an importer leaves out.

use super::graph::Draft;
use super::reader::Reader;
use crate::bitcode::checksums::{FILE_RECORD, STRINGS_RECORD, is_node, strings};
use crate::bitcode::stream::Block;
use bstr::ByteSlice;

const VALUE: u64 = 2;
const TUPLE: u64 = 3;
const NAME: u64 = 4;
const DISTINCT_TUPLE: u64 = 5;
const NAMED: u64 = 10;
const COMPOSITE_TYPE: u64 = 18;
const COMPILE_UNIT: u64 = 20;
const GLOBAL_ATTACHMENT: u64 = 36;
const ARGUMENT_LIST: u64 = 46;
const ASSIGNMENT: u64 = 47;

/// The operands of a record. Each letter is one: `m` a node or none, `M` a node, `n` a number, `-`
/// what is not imported. The letters of the second part repeat.
fn layout(code: u64, operands: &[u64]) -> Option<(&'static str, &'static str)> {
    // Since LLVM 21 a flag says that the size and offset of a type are nodes.
    let sized = |flag: u64, new, old| if operands[0] & flag != 0 { new } else { old };
    let fixed = match code {
        TUPLE | DISTINCT_TUPLE => return Some(("", "m")),
        ARGUMENT_LIST => return Some(("", "M")),
        _ if operands.is_empty() => return None,
        // An enumerator with a value of any width; an expression.
        14 if operands[0] & 4 != 0 => return Some(("nnm", "n")),
        29 => return Some(("", "n")),
        // A location; a subrange; basic and derived types; a function's type.
        7 => "nnnMmnnn",
        13 if operands[0] >> 1 == 2 => "nmmmm",
        15 => sized(2, "nnmmnnnnn", "nnmnnnnn"),
        17 => sized(2, "nnmmnmmmnmnmnmn", "nnmmnmmnnnnmnmn"),
        19 => "nnmn",
        FILE_RECORD => "nmmnmm",
        COMPOSITE_TYPE => sized(4, "nnmmnmmmnmnmnmmmmmmmmmnmnm", "nnmmnmmnnnnmnmmmmmmmmmnmnm"),
        // A compile unit comes without its lists of enums, types, variables, imports and macros.
        COMPILE_UNIT => "nnmmnmnmn--n--n-nnnnmmn",
        // A function; two kinds of block; a namespace.
        21 if operands[0] & 6 == 6 => "nmmmmnmnmnnnmmmmnmmmn",
        22 => "nmmnn",
        23 => "nmmn",
        24 => "nmm",
        // Template parameters; global and local variables.
        25 => "nmmn",
        26 => "nnmmnm",
        27 if operands[0] >> 1 == 2 => "nmmmmnmnnmmnm",
        28 if operands[0] & 2 != 0 => "nmmmnmnnnm",
        // A property; an import; a module; macros; a variable with its place; a label.
        30 => "nmmnmmnm",
        31 => "nnmmnmmm",
        32 if operands.len() == 9 => "nmmmmmmnn",
        33 | 34 => "nnnmm",
        37 => "nmm",
        40 => "nmmmnnn",
        ASSIGNMENT => "n",
        _ => return None,
    };
    Some((fixed, ""))
}

pub fn read_kinds(reader: &mut Reader<'_>, mut block: Block<'_>) -> Option<()> {
    while block.record()?.is_some() {
        let (&kind, name) = block.operands.split_first()?;
        if *name == b"srcloc".map(u64::from) {
            reader.assembly_place_kind = Some(kind);
        }
    }
    Some(())
}

pub fn read(reader: &mut Reader<'_>, mut block: Block<'_>) -> Option<()> {
    // A node may name a later one, so each record's node is known before it is read.
    let (first, first_node) = (reader.metadata.len() as u64, reader.graph.next_id());
    let (mut draft, mut furthest, mut texts) = (Draft::default(), 0, Vec::new());
    while let Some(code) = block.record()? {
        let operands = &block.operands[..];
        if code == STRINGS_RECORD {
            (reader.metadata.len() as u64 == first).then_some(())?;
            texts = strings(&block)?.into_iter().map(|place| &block.file()[place]).collect();
            for text in &texts {
                draft.word(code);
                draft.bytes(text);
                reader.metadata.push(reader.graph.add(&mut draft));
            }
            continue;
        }
        if !is_node(code) {
            use_nodes(reader, code, operands)?;
            continue;
        }
        draft.word(code);
        if let (VALUE, &[own_type, value]) = (code, operands) {
            draft.edge(reader.type_node(own_type)?);
            reader.value(&mut draft, value)?;
            reader.values_in_metadata.extend(reader.values.get(value as usize).copied().flatten());
            reader.metadata.push(reader.graph.add(&mut draft));
            continue;
        }
        let (mut start, rest) = layout(code, operands)?;
        let node_at = |number: u64| match number.checked_sub(first) {
            Some(place) => first_node.checked_add(place as u32),
            None => reader.metadata.get(number as usize).copied(),
        };
        let (own, merging) = (reader.graph.next_id(), &mut reader.merging);
        if let Some((name, scope)) = merged_by(code, operands) {
            merging.names.insert(own, node_at(name)?);
            if let Some(scope) = scope {
                merging.scopes.insert(own, node_at(scope)?);
            }
            if code == COMPOSITE_TYPE {
                let name = operands[2].checked_sub(first + 1).and_then(|at| texts.get(at as usize));
                match name.and_then(|name| as_declaration(operands, name)) {
                    Some(shorter) => start = shorter,
                    None => drop(merging.definitions.insert(own)),
                }
            }
        }
        let mut letters = start.bytes().chain(rest.bytes().cycle());
        for &operand in operands {
            let number = match letters.next()? {
                b'-' if code == COMPILE_UNIT && operand != 0 => {
                    merging.roots.push(node_at(operand - 1)?);
                    continue;
                }
                b'-' => continue,
                b'm' if operand != 0 => operand - 1,
                b'M' => operand,
                _ => {
                    draft.word(operand);
                    continue;
                }
            };
            furthest = furthest.max(number.saturating_add(1));
            draft.edge(node_at(number)?);
        }
        draft.is_distinct = match code {
            TUPLE | ARGUMENT_LIST => false,
            DISTINCT_TUPLE => true,
            _ => operands[0] & 1 != 0,
        };
        // Such nodes have little content. Tying them to their function keeps edits in other
        // functions from renumbering them.
        if let (DISTINCT_TUPLE | ASSIGNMENT, Some((function, _))) = (code, reader.function) {
            draft.word(function);
        }
        reader.metadata.push(reader.graph.add(&mut draft));
    }
    (furthest <= reader.metadata.len() as u64).then_some(())
}

fn use_nodes(reader: &mut Reader<'_>, code: u64, operands: &[u64]) -> Option<()> {
    match code {
        NAME => reader.shared.words(operands),
        NAMED => {
            for &number in operands {
                let node = reader.metadata_node(number)?;
                reader.shared.edge(node);
                reader.merging.roots.push(node);
            }
        }
        GLOBAL_ATTACHMENT => {
            let (&global, pairs) = operands.split_first()?;
            let node = reader.declaration(global)?;
            let mut draft = reader.graph.draft(node);
            reader.attachments(&mut draft, pairs)?;
            reader.graph.set(node, &mut draft);
            reader.merging.roots.push(node);
        }
        // The index.
        38 | 39 => reader.merging.has_index = true,
        _ => return None,
    }
    Some(())
}

/// The number of the string by which LLVM may merge a node with another module's: that of a type
/// with a mangled name, or with the number of its scope, that of a function's declaration or a data member.
fn merged_by(code: u64, operands: &[u64]) -> Option<(u64, Option<u64>)> {
    const MEMBER: u64 = 0x0d;
    let number = |place: usize| operands.get(place)?.checked_sub(1);
    match (code, operands) {
        (COMPOSITE_TYPE, _) => Some((number(15)?, None)),
        (21, [flags, ..]) if flags & 1 == 0 => Some((number(3)?, Some(number(1)?))),
        (17, [_, MEMBER, ..]) => Some((number(2)?, Some(number(5)?))),
        _ => None,
    }
}

/// A class, enum, structure or union with a name and a mangled name is imported as a declaration.
/// It keeps its template parameters unless its name spells them.
fn as_declaration(operands: &[u64], name: &[u8]) -> Option<&'static str> {
    let keeps_parameters = !name.contains(&b'<') || name.starts_with_str("_STN|");
    matches!(operands[1], 0x02 | 0x04 | 0x13 | 0x17).then_some(
        match (operands[0] & 4 != 0, keeps_parameters) {
            (true, true) => "nnmmnm-mn-n-n-mm------n-n-",
            (true, false) => "nnmmnm-mn-n-n--m------n-n-",
            (false, true) => "nnmmnm-nn-n-n-mm------n-n-",
            (false, false) => "nnmmnm-nn-n-n--m------n-n-",
        },
    )
}
