//! What has been read of a module so far, and the nodes that its numbers stand for.

use super::graph::{Draft, Graph, NodeId};
use super::merging::Merging;
use crate::bitcode::codes::{
    ALIAS_RECORD as ALIAS, FUNCTION_RECORD as FUNCTION, VARIABLE_RECORD as VARIABLE,
};
use crate::bitcode::stream::Skipped;
use foldhash::{HashMap, HashSet};
use std::ops::Range;

pub struct Type {
    pub node: NodeId,
    pub shape: Shape,
}

/// As much of a type as it takes to read a call.
#[derive(PartialEq)]
pub enum Shape {
    Void,
    Label,
    Metadata,
    Function { result: u64, parameters: Vec<u64> },
    Other,
}

/// A variable, function, alias or ifunc. Its number is its place among them. Its value's node is
/// all that a module that only refers to it learns of it.
#[derive(Default)]
pub struct Global<'a> {
    pub code: u64,
    /// Zero for a function that is only declared, which nothing looks up.
    pub id: u64,
    pub own_type: u64,
    /// One more than a variable's value; an alias's target; zero for a function that has a body.
    pub content: u64,
    /// A function's prologue data, prefix data and personality: zero, or one more than a value.
    pub extras: [u64; 3],
    pub body: Option<NodeId>,
    pub assembly_places: Range<usize>,
    /// Most functions are only declared, and their nodes stay empty until something leads there.
    pub unread: Option<Skipped<'a>>,
}

#[derive(Default)]
pub struct Reader<'a> {
    pub graph: Graph,
    pub types: Vec<Type>,
    /// By number. `None` for a function's arguments.
    pub values: Vec<Option<NodeId>>,
    pub metadata: Vec<NodeId>,
    pub constants: HashSet<NodeId>,
    pub values_in_metadata: Vec<NodeId>,
    pub merging: Merging,
    pub shared: Draft,
    pub assembly_place_kind: Option<u64>,
    pub assembly_places: Vec<NodeId>,
    /// The id of the function that is being read, and the number of its first argument.
    pub function: Option<(u64, usize)>,
    pub strings: &'a [u8],
    /// The ids of the only definitions to read, in order.
    pub wanted: Option<&'a [u64]>,
    pub source_name: Vec<u8>,
    pub attribute_groups: HashMap<u64, NodeId>,
    pub attribute_lists: Vec<NodeId>,
    pub sections: Vec<NodeId>,
    pub comdats: Vec<NodeId>,
    pub globals: Vec<Global<'a>>,
    /// Buffers that are reused to save allocations.
    pub spare: (Vec<u64>, Draft),
}

impl Reader<'_> {
    pub fn type_node(&self, number: u64) -> Option<NodeId> {
        Some(self.types.get(number as usize)?.node)
    }

    pub fn shape(&self, number: u64) -> Option<&Shape> {
        Some(&self.types.get(number as usize)?.shape)
    }

    pub fn attributes(&self, draft: &mut Draft, number: u64) -> Option<()> {
        optional(draft, &self.attribute_lists, number)
    }

    /// A constant or global is an edge. An argument or instruction is its place in its function.
    pub fn value(&self, draft: &mut Draft, number: u64) -> Option<()> {
        match self.values.get(number as usize) {
            Some(&Some(node)) => draft.edge(node),
            Some(None) => draft.words(&[0, number - self.function?.1 as u64]),
            None => draft.words(&[self.function.map(|_| 1)?, number - self.values.len() as u64]),
        }
        Some(())
    }

    pub fn metadata_node(&self, number: u64) -> Option<NodeId> {
        self.metadata.get(number as usize).copied()
    }

    /// Pairs of a kind and a node.
    pub fn attachments(&mut self, draft: &mut Draft, operands: &[u64]) -> Option<()> {
        let (pairs, []) = operands.as_chunks() else { return None };
        draft.word(pairs.len() as u64);
        for &[kind, node] in pairs {
            draft.word(kind);
            let node = self.metadata_node(node)?;
            match self.function.is_some() && Some(kind) == self.assembly_place_kind {
                true => self.assembly_places.push(node),
                false => draft.edge(node),
            }
        }
        Some(())
    }

    /// The node of a global, with its content.
    pub fn declaration(&mut self, number: u64) -> Option<NodeId> {
        let unread = self.globals.get_mut(number as usize)?.unread.take();
        let node = self.values[number as usize]?;
        if let Some(record) = unread {
            let (mut operands, mut draft) = std::mem::take(&mut self.spare);
            operands.clear();
            record.read(usize::MAX, &mut operands)?;
            self.declare(FUNCTION, &operands, &mut draft)?;
            self.graph.set(node, &mut draft);
            self.spare = (operands, draft);
        }
        Some(node)
    }

    /// After the name, each letter is an operand: `t` a type, `a` attributes, `s` a section, `c` a
    /// comdat, `l` the linkage, `d` a value that belongs to the definition, `-` an offset in the
    /// string table, `0` what must be zero, and `n` a number.
    /// Returns whether it is local.
    pub fn declare(&self, code: u64, operands: &[u64], draft: &mut Draft) -> Option<bool> {
        let (layout, least) = match code {
            VARIABLE => ("tndlnsnnnnncan-0nn", 8),
            FUNCTION => ("tnnlansn0ndncddnn-0", 21),
            ALIAS => ("tndlnnnnn-0", 13),
            _ => ("tndlnn-0", 10),
        };
        (least..=layout.len() + 2).contains(&operands.len()).then_some(())?;
        let (name, mut is_local) = (self.string(operands)?, false);
        draft.word(code);
        draft.bytes(name);
        for (letter, &operand) in layout.bytes().zip(&operands[2..]) {
            match letter {
                b't' => draft.edge(self.type_node(operand)?),
                b'a' => self.attributes(draft, operand)?,
                b's' => optional(draft, &self.sections, operand)?,
                b'c' => optional(draft, &self.comdats, operand)?,
                b'd' => draft.word((code == VARIABLE && operand != 0).into()),
                b'0' => (operand == 0).then_some(())?,
                b'-' => {}
                _ => draft.word(operand),
            }
            // Internal or private.
            is_local |= letter == b'l' && matches!(operand, 3 | 9);
        }
        // Only their places tell apart globals that have no names.
        draft.is_distinct = name.is_empty();
        Some(is_local)
    }

    pub fn string(&self, operands: &[u64]) -> Option<&[u8]> {
        let [offset, len, ..] = *operands else { return None };
        self.strings.get(offset as usize..)?.get(..len as usize)
    }
}

/// For an operand that is zero, or one more than a place in `table`.
fn optional(draft: &mut Draft, table: &[NodeId], operand: u64) -> Option<()> {
    match operand.checked_sub(1) {
        Some(place) => draft.edge(*table.get(place as usize)?),
        None => draft.word(0),
    }
    Some(())
}
