//! Reads a block of constants into the graph.

use super::graph::Draft;
use super::reader::Reader;
use super::types::range_len;
use crate::bitcode::stream::Block;

const SET_TYPE: u64 = 1;

pub fn read(reader: &mut Reader<'_>, mut block: Block<'_>) -> Option<()> {
    // A constant may name a later one, so each record's node is known before it is read.
    let (first_value, first_node) = (reader.values.len() as u64, reader.graph.next_id());
    let (mut draft, mut own_type, mut furthest) = (Draft::default(), None, 0);
    while let Some(code) = block.record()? {
        let operands = &block.operands[..];
        if code == SET_TYPE {
            own_type = Some(reader.type_node(*operands.first()?)?);
            continue;
        }
        // Each letter is an operand: `t` a type, `v` a value, `n` a number. The letters of the
        // second part repeat.
        let in_range;
        let (start, rest) = match code {
            // Null, undef, integers, floats, strings, arrays of numbers, poison.
            2..=6 | 8 | 9 | 22 | 26 => ("", "n"),
            // Aggregates; inserting into and shuffling vectors; signed pointers.
            7 | 16 | 33 | 34 => ("", "v"),
            15 => ("vvtv", ""),
            19 => ("tvvv", ""),
            // A binary operation; a cast; a negation.
            10 => ("nvvn", ""),
            11 => ("ntv", ""),
            25 => ("nvn", ""),
            // Extracting from a vector; a block's address; two ways to name a function.
            14 | 27 | 29 => ("", "tv"),
            21 => ("tvn", ""),
            // Inline assembly.
            30 => ("t", "n"),
            // The address of an element, with a range and without.
            31 => {
                let len = range_len(*operands.get(2)?, operands.get(3..)?)?;
                in_range = format!("tnn{}", "n".repeat(len.min(operands.len())));
                (&in_range[..], "tv")
            }
            32 => ("tn", "tv"),
            _ => return None,
        };
        draft.word(code);
        draft.edge(own_type?);
        let mut letters = start.bytes().chain(rest.bytes().cycle());
        for &operand in operands {
            match letters.next()? {
                b't' => draft.edge(reader.type_node(operand)?),
                b'v' if operand < first_value => draft.edge(reader.values[operand as usize]?),
                b'v' => {
                    furthest = furthest.max(operand.saturating_add(1));
                    draft.edge(first_node.checked_add((operand - first_value) as u32)?);
                }
                _ => draft.word(operand),
            }
        }
        let node = reader.graph.add(&mut draft);
        reader.values.push(Some(node));
        reader.constants.extend((rest != "n").then_some(node));
    }
    (furthest <= reader.values.len() as u64).then_some(())
}
