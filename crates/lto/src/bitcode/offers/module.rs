//! Reads a module's block into a graph: its types, attributes and global values.

use super::graph::{Draft, Fingerprints, Graph, NodeId, fingerprint};
use super::{Offer, Offers};
use crate::bitcode::stream::{Block, Entry};
use crate::bitcode::{CONSTANTS_BLOCK, FUNCTION_BLOCK, METADATA_BLOCK, THIN_SUMMARY_BLOCK};
use foldhash::{HashMap, HashSet};
use md5::{Digest, Md5};

const ATTRIBUTE_LISTS_BLOCK: u64 = 9;
const ATTRIBUTE_GROUPS_BLOCK: u64 = 10;
pub const NAMES_BLOCK: u64 = 14;
const TYPES_BLOCK: u64 = 17;
/// Operand bundle tags, metadata kinds and synchronisation scopes, which records name by number.
const TABLE_BLOCKS: [u64; 3] = [21, 22, 26];

const VARIABLE: u64 = 7;
const FUNCTION: u64 = 8;
const ALIAS: u64 = 14;
const IFUNC: u64 = 18;

pub struct Type {
    node: NodeId,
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

/// A variable, function, alias or ifunc. Its number is its place among them.
struct Global {
    code: u64,
    /// Zero for a function that is only declared, which nothing looks up.
    id: u64,
    /// All that a module that only refers to it learns of it. Its node is the global's value.
    declaration: Draft,
    operands: Vec<u64>,
    body: Option<NodeId>,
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
    /// Types that are merged by name as modules are loaded, whether or not they are imported.
    pub merged_types: Vec<NodeId>,
    pub shared: Draft,
    /// The id of the function that is being read, and the number of its first argument.
    pub function: Option<(u64, usize)>,
    strings: &'a [u8],
    source_name: Vec<u8>,
    attribute_groups: HashMap<u64, NodeId>,
    attribute_lists: Vec<NodeId>,
    sections: Vec<NodeId>,
    comdats: Vec<NodeId>,
    globals: Vec<Global>,
}

pub fn read(mut module: Block<'_>, strings: &[u8]) -> Option<Offers> {
    let mut reader = Reader { strings, ..Reader::default() };
    let mut next_function = 0;
    loop {
        match module.next()? {
            Entry::End => return reader.finish(),
            Entry::Record(code) => reader.module_record(code, &module)?,
            Entry::Block(TYPES_BLOCK, block) => reader.read_types(block)?,
            Entry::Block(ATTRIBUTE_GROUPS_BLOCK, block) => reader.read_attribute_groups(block)?,
            Entry::Block(ATTRIBUTE_LISTS_BLOCK, block) => reader.read_attribute_lists(block)?,
            Entry::Block(CONSTANTS_BLOCK, block) => reader.read_constants(block)?,
            Entry::Block(METADATA_BLOCK, block) => reader.read_metadata(block)?,
            Entry::Block(FUNCTION_BLOCK, block) => {
                let is_defined =
                    |global: &Global| global.code == FUNCTION && global.operands[4] == 0;
                next_function += reader.globals[next_function..].iter().position(is_defined)?;
                let Global { id, ref operands, .. } = reader.globals[next_function];
                reader.globals[next_function].body =
                    Some(reader.read_function(block, id, operands[2])?);
                next_function += 1;
            }
            Entry::Block(id, block) if TABLE_BLOCKS.contains(&id) => {
                reader.shared.bytes(&block.file()[block.body]);
            }
            // The shard has what the summary comes to, and the names block only offsets.
            Entry::Block(THIN_SUMMARY_BLOCK | NAMES_BLOCK, _) => {}
            Entry::Block(..) => return None,
        }
    }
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

    pub fn declaration(&mut self, number: u64) -> Option<&mut Draft> {
        Some(&mut self.globals.get_mut(number as usize)?.declaration)
    }

    fn module_record(&mut self, code: u64, block: &Block<'_>) -> Option<()> {
        let (mut draft, operands) = (Draft::default(), &block.operands[..]);
        match code {
            // The version that has a string table and relative operands.
            1 => (operands == [2]).then_some(())?,
            // The triple, the data layout, assembly and the source's name.
            2..=4 | 16 => {
                self.shared.word(code);
                self.shared.words(operands);
                if code == 16 {
                    self.source_name = block.text(0);
                }
            }
            5 => {
                draft.words(operands);
                self.sections.push(self.graph.add(&mut draft));
            }
            12 => {
                draft.bytes(self.string(operands)?);
                draft.words(&operands[2..]);
                self.comdats.push(self.graph.add(&mut draft));
            }
            VARIABLE | FUNCTION | ALIAS | IFUNC => self.read_global(code, operands)?,
            // An offset, and the hash.
            13 | 17 => {}
            _ => return None,
        }
        Some(())
    }

    /// After the name, each letter is an operand: `t` a type, `a` attributes, `s` a section, `c` a
    /// comdat, `l` the linkage, `d` a value that belongs to the definition, `-` an offset in the
    /// string table, `0` what must be zero, and `n` a number.
    fn read_global(&mut self, code: u64, operands: &[u64]) -> Option<()> {
        let (layout, least) = match code {
            VARIABLE => ("tndlnsnnnnncan-0nn", 8),
            FUNCTION => ("tnnlansn0ndncddnn-0", 21),
            ALIAS => ("tndlnnnnn-0", 13),
            _ => ("tndlnn-0", 10),
        };
        let is_in_order = self.values.len() == self.globals.len();
        (is_in_order && (least..=layout.len() + 2).contains(&operands.len())).then_some(())?;
        let (name, mut draft, mut is_local) = (self.string(operands)?, Draft::roomy(), false);
        draft.word(code);
        draft.bytes(name);
        for (letter, &operand) in layout.bytes().zip(&operands[2..]) {
            match letter {
                b't' => draft.edge(self.type_node(operand)?),
                b'a' => self.attributes(&mut draft, operand)?,
                b's' => optional(&mut draft, &self.sections, operand)?,
                b'c' => optional(&mut draft, &self.comdats, operand)?,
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
        let is_only_called = code == FUNCTION && operands[4] != 0;
        let id = if is_only_called { 0 } else { self.id_of(name, is_local) };
        self.values.push(Some(self.graph.add(&mut Draft::default())));
        let operands = operands.to_vec();
        self.globals.push(Global { code, id, declaration: draft, operands, body: None });
        Some(())
    }

    /// As LLVM's summaries know a global.
    fn id_of(&self, name: &[u8], is_local: bool) -> u64 {
        let mut hash = Md5::new();
        if is_local {
            hash.update(if self.source_name.is_empty() {
                b"<unknown>"
            } else {
                &self.source_name[..]
            });
            hash.update(";");
        }
        let hash = hash.chain_update(name.strip_prefix(b"\x01").unwrap_or(name)).finalize();
        u64::from_le_bytes(hash.as_chunks().0[0])
    }

    fn string(&self, operands: &[u64]) -> Option<&[u8]> {
        let [offset, len, ..] = *operands else { return None };
        self.strings.get(offset as usize..)?.get(..len as usize)
    }

    fn read_types(&mut self, mut block: Block<'_>) -> Option<()> {
        let mut draft = Draft::default();
        while let Some(code) = block.record()? {
            let operands = &block.operands[..];
            let mut shape = Shape::Other;
            // The operands that are types.
            let inner = match (code, operands) {
                // The count of types.
                (1, _) => continue,
                // The name of the next.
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
                    true => draft.edge(self.type_node(operand)?),
                    false => draft.word(operand),
                }
            }
            self.types.push(Type { node: self.graph.add(&mut draft), shape });
        }
        Some(())
    }

    fn read_attribute_groups(&mut self, mut block: Block<'_>) -> Option<()> {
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
                    draft.edge(self.type_node(*rest.split_off_first()?)?);
                }
            }
            self.attribute_groups.insert(number, self.graph.add(&mut draft));
        }
        Some(())
    }

    fn read_attribute_lists(&mut self, mut block: Block<'_>) -> Option<()> {
        let mut draft = Draft::default();
        while let Some(code) = block.record()? {
            (code == 2).then_some(())?;
            for group in &block.operands {
                draft.edge(*self.attribute_groups.get(group)?);
            }
            self.attribute_lists.push(self.graph.add(&mut draft));
        }
        Some(())
    }

    /// What importing a global copies. `Some(None)` for one that cannot be imported.
    fn definition(&self, number: usize) -> Option<Option<Draft>> {
        let (Global { code, operands, body, .. }, mut draft) =
            (&self.globals[number], Draft::default());
        if *code == FUNCTION && body.is_none() {
            return Some(None);
        }
        self.value(&mut draft, number as u64)?;
        match (*code, body) {
            (VARIABLE, _) if operands[4] != 0 => self.value(&mut draft, operands[4] - 1)?,
            (FUNCTION, &Some(body)) => {
                draft.edge(body);
                // Prologue data, prefix data and the personality function.
                for operand in [operands[12], operands[15], operands[16]] {
                    draft.word((operand != 0).into());
                    operand
                        .checked_sub(1)
                        .map_or(Some(()), |value| self.value(&mut draft, value))?;
                }
            }
            // An alias is imported as a copy of its function.
            (ALIAS, _) => {
                let target = operands[4] as usize;
                if self.globals.get(target).is_none_or(|global| global.code != FUNCTION) {
                    return Some(None);
                }
                let Some(mut copy) = self.definition(target)? else { return Some(None) };
                self.value(&mut copy, number as u64)?;
                return Some(Some(copy));
            }
            _ => return Some(None),
        }
        Some(Some(draft))
    }

    fn finish(mut self) -> Option<Offers> {
        let (mut offers, mut variables, mut roots) =
            (Offers::default(), HashMap::default(), Vec::new());
        for number in 0..self.globals.len() {
            if let Some(mut definition) = self.definition(number)? {
                roots.push((number, self.graph.add(&mut definition)));
            }
            let (global, node) = (&mut self.globals[number], self.values[number]?);
            self.graph.set(node, &mut global.declaration);
            if global.code == VARIABLE {
                variables.insert(node, global.id);
                offers.variables.push(global.id);
            }
            // Like a constant, a body is looked through for the variables that it mentions.
            self.constants.extend(global.body);
        }
        let shared = self.graph.add(&mut self.shared);
        let mut prints = Fingerprints::new(&self.graph)?;
        let mut merged: Vec<_> = self.merged_types.iter().map(|&node| prints.of(node)).collect();
        merged.sort_unstable();
        merged.push(prints.of(shared));
        offers.shared = fingerprint(merged.as_flattened());

        offers.variables_in_metadata = self.mentioned(&self.values_in_metadata, &variables);
        for (number, root) in roots {
            let start = offers.mentions.len();
            offers.mentions.extend(self.mentioned(self.graph.edges(root), &variables));
            offers.definitions.push(Offer {
                id: self.globals[number].id,
                place: number as u32,
                fingerprint: prints.of(root),
                mentions: start..offers.mentions.len(),
            });
        }
        offers.definitions.sort_unstable_by_key(|offer| offer.id);
        let mut pairs = offers.definitions.windows(2);
        pairs.all(|pair| pair[0].id != pair[1].id).then_some(offers)
    }

    /// The ids of the variables that are among `nodes`, or that the constants among them hold.
    fn mentioned(&self, nodes: &[NodeId], variables: &HashMap<NodeId, u64>) -> Vec<u64> {
        let (mut pending, mut seen, mut found) = (nodes.to_vec(), HashSet::default(), Vec::new());
        while let Some(node) = pending.pop() {
            if self.constants.contains(&node) && seen.insert(node) {
                pending.extend(self.graph.edges(node));
            } else if let Some(&id) = variables.get(&node).filter(|_| seen.insert(node)) {
                found.push(id);
            }
        }
        found
    }
}

/// How many operands a range of integers of this width takes.
pub fn range_len(width: u64, operands: &[u64]) -> Option<usize> {
    let words = *operands.first()?;
    Some(if width <= 64 { 2 } else { 1 + (words >> 32) as usize + words as u32 as usize })
}

/// For an operand that is zero, or one more than a place in `table`.
fn optional(draft: &mut Draft, table: &[NodeId], operand: u64) -> Option<()> {
    match operand.checked_sub(1) {
        Some(place) => draft.edge(*table.get(place as usize)?),
        None => draft.word(0),
    }
    Some(())
}
