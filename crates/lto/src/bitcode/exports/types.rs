//! Reads the blocks of types and of attributes into the graph.

use super::graph::Draft;
use super::reader::{Reader, Shape, Type};
use crate::bitcode::stream::Block;

pub fn read_types(reader: &mut Reader<'_>, mut block: Block<'_>) -> Option<()> {
    let mut draft = Draft::default();
    while let Some(code) = block.record()? {
        let operands = &block.operands[..];
        let mut shape = Shape::Other;
        // The operands that are types.
        let inner = match (code, operands) {
            // The count of types.
            (1, _) => continue,
            // The name of the next type.
            (19, _) => {
                draft.words(operands);
                continue;
            }
            // Floating point, opaque, integer, token and pointer types.
            (3 | 4 | 6 | 7 | 10 | 13..=15 | 17 | 22..=25, _) => 0..0,
            (2 | 5 | 16, _) => {
                shape = match code {
                    2 => Shape::Void,
                    5 => Shape::Label,
                    _ => Shape::Metadata,
                };
                0..0
            }
            // Arrays and vectors; structures; functions; a target's own types.
            (11 | 12, _) => 1..2,
            (18 | 20, _) => 1..operands.len(),
            (21, &[_, result, ref parameters @ ..]) => {
                shape = Shape::Function { result, parameters: parameters.to_vec() };
                1..operands.len()
            }
            (26, &[count, ..]) => 1..(count as usize).saturating_add(1),
            _ => return None,
        };
        draft.word(code);
        for (index, &operand) in operands.iter().enumerate() {
            match inner.contains(&index) {
                true => draft.edge(reader.type_node(operand)?),
                false => draft.word(operand),
            }
        }
        reader.types.push(Type { node: reader.graph.add(&mut draft), shape });
    }
    Some(())
}

pub fn read_attribute_groups(reader: &mut Reader<'_>, mut block: Block<'_>) -> Option<()> {
    let mut draft = Draft::default();
    while let Some(code) = block.record()? {
        let (3, &[number, parameter, ref attributes @ ..]) = (code, &block.operands[..]) else {
            return None;
        };
        draft.word(parameter);
        let mut rest = attributes;
        while let Some(&form) = rest.first() {
            let ends = || rest.iter().enumerate().filter(|(_, word)| **word == 0);
            // A flag; a number; one string or two; a type; a range; a list of ranges.
            let len = match form {
                0 | 5 | 6 => 2,
                1 => 3,
                3 | 4 => ends().nth(form as usize - 3)?.0 + 1,
                7 => 3 + range_len(*rest.get(2)?, rest.get(3..)?)?,
                8 if *rest.get(3)? <= 64 => 4 + 2 * usize::from(u16::try_from(rest[2]).ok()?),
                _ => return None,
            };
            draft.words(rest.split_off(..len)?);
            if form == 6 {
                draft.edge(reader.type_node(*rest.split_off_first()?)?);
            }
        }
        reader.attribute_groups.insert(number, reader.graph.add(&mut draft));
    }
    Some(())
}

pub fn read_attribute_lists(reader: &mut Reader<'_>, mut block: Block<'_>) -> Option<()> {
    let mut draft = Draft::default();
    while let Some(code) = block.record()? {
        (code == 2).then_some(())?;
        for group in &block.operands {
            draft.edge(*reader.attribute_groups.get(group)?);
        }
        reader.attribute_lists.push(reader.graph.add(&mut draft));
    }
    Some(())
}

/// How many operands a range of integers of this width takes.
pub fn range_len(width: u64, operands: &[u64]) -> Option<usize> {
    let words = *operands.first()?;
    Some(if width <= 64 { 2 } else { 1 + (words >> 32) as usize + words as u32 as usize })
}
