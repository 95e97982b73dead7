//! Reads a module's block into a graph: its types, attributes and global values.

use super::graph::{Draft, Fingerprints, Graph, NodeId, fingerprint};
use super::merging::Merging;
use super::{Offer, Offers};
use crate::bitcode::stream::{Block, Entry, Skipped};
use crate::bitcode::{
    ALIAS_RECORD as ALIAS, CONSTANTS_BLOCK, FUNCTION_BLOCK, FUNCTION_RECORD as FUNCTION,
    IFUNC_RECORD as IFUNC, METADATA_BLOCK, THIN_SUMMARY_BLOCK, VARIABLE_RECORD as VARIABLE,
};
use foldhash::{HashMap, HashSet};
use md5::{Digest, Md5};
use std::ops::Range;

const ATTRIBUTE_LISTS_BLOCK: u64 = 9;
const ATTRIBUTE_GROUPS_BLOCK: u64 = 10;
pub const NAMES_BLOCK: u64 = 14;
const TYPES_BLOCK: u64 = 17;
const KINDS_BLOCK: u64 = 22;
/// Operand bundle tags, metadata kinds and synchronisation scopes, which records name by number.
const TABLE_BLOCKS: [u64; 3] = [21, KINDS_BLOCK, 26];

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

/// A variable, function, alias or ifunc. Its number is its place among them. Its value's node is
/// all that a module that only refers to it learns of it.
#[derive(Default)]
struct Global<'a> {
    code: u64,
    /// Zero for a function that is only declared, which nothing looks up.
    id: u64,
    own_type: u64,
    /// One more than a variable's value; an alias's target; zero for a function that has a body.
    content: u64,
    /// A function's prologue data, prefix data and personality: zero, or one more than a value.
    extras: [u64; 3],
    body: Option<NodeId>,
    assembly_places: Range<usize>,
    /// Most functions are only declared, and their nodes stay empty until something leads there.
    unread: Option<Skipped<'a>>,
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
    strings: &'a [u8],
    /// The ids of the only definitions to read, in order.
    wanted: Option<&'a [u64]>,
    source_name: Vec<u8>,
    attribute_groups: HashMap<u64, NodeId>,
    attribute_lists: Vec<NodeId>,
    sections: Vec<NodeId>,
    comdats: Vec<NodeId>,
    globals: Vec<Global<'a>>,
    /// Kept for their memory.
    spare: (Vec<u64>, Draft),
}

pub fn read<'a>(
    mut module: Block<'a>,
    strings: &'a [u8],
    wanted: Option<&'a [u64]>,
) -> Option<Offers> {
    let graph = Graph::with_room_for(module.body.len());
    let mut reader = Reader { graph, strings, wanted, ..Reader::default() };
    let (mut next_function, mut draft) = (0, Draft::default());
    loop {
        match module.next_heeding(|code| code != FUNCTION)? {
            Entry::End => return reader.finish(),
            Entry::Record(FUNCTION) => reader.function_record(&mut module, &mut draft)?,
            Entry::Record(code) => reader.module_record(code, &module, &mut draft)?,
            Entry::Block(TYPES_BLOCK, block) => reader.read_types(*block)?,
            Entry::Block(ATTRIBUTE_GROUPS_BLOCK, block) => reader.read_attribute_groups(*block)?,
            Entry::Block(ATTRIBUTE_LISTS_BLOCK, block) => reader.read_attribute_lists(*block)?,
            Entry::Block(CONSTANTS_BLOCK, block) => reader.read_constants(*block)?,
            Entry::Block(METADATA_BLOCK, block) => reader.read_metadata(*block)?,
            Entry::Block(FUNCTION_BLOCK, block) => {
                let is_defined =
                    |global: &Global<'_>| global.code == FUNCTION && global.content == 0;
                next_function += reader.globals[next_function..].iter().position(is_defined)?;
                let Global { id, own_type, .. } = reader.globals[next_function];
                if reader.is_wanted(id) {
                    let first_place = reader.assembly_places.len();
                    let body = reader.read_function(*block, id, own_type)?;
                    let global = &mut reader.globals[next_function];
                    global.body = Some(body);
                    global.assembly_places = first_place..reader.assembly_places.len();
                }
                next_function += 1;
            }
            Entry::Block(id, block) if TABLE_BLOCKS.contains(&id) => {
                reader.shared.bytes(&block.file()[block.body.clone()]);
                if id == KINDS_BLOCK {
                    reader.read_kinds(*block)?;
                    // The module's own backend has all of its assembly.
                    reader.wanted = reader.wanted.filter(|_| reader.assembly_place_kind.is_none());
                }
            }
            // The shard has what the summary comes to, and the names block only offsets.
            Entry::Block(THIN_SUMMARY_BLOCK | NAMES_BLOCK, _) => {}
            Entry::Block(..) => return None,
        }
    }
}

impl<'a> Reader<'a> {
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

    fn is_wanted(&self, id: u64) -> bool {
        self.wanted.is_none_or(|wanted| wanted.binary_search(&id).is_ok())
    }

    fn module_record(&mut self, code: u64, block: &Block<'_>, draft: &mut Draft) -> Option<()> {
        let operands = &block.operands[..];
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
                self.sections.push(self.graph.add(draft));
            }
            12 => {
                draft.bytes(self.string(operands)?);
                draft.words(&operands[2..]);
                self.comdats.push(self.graph.add(draft));
            }
            VARIABLE | ALIAS | IFUNC => self.read_global(code, operands, draft)?,
            // An offset, and the hash.
            13 | 17 => {}
            _ => return None,
        }
        Some(())
    }

    fn function_record(&mut self, block: &mut Block<'a>, draft: &mut Draft) -> Option<()> {
        let record = block.skipped.filter(|_| block.operands.is_empty())?;
        record.read(5, &mut block.operands)?;
        if let content @ 1.. = *block.operands.get(4)? {
            let global =
                Global { code: FUNCTION, content, unread: Some(record), ..Global::default() };
            return self.add_global(global, draft);
        }
        block.operands.clear();
        record.read(usize::MAX, &mut block.operands)?;
        self.read_global(FUNCTION, &block.operands, draft)
    }

    fn read_global(&mut self, code: u64, operands: &[u64], draft: &mut Draft) -> Option<()> {
        let is_local = self.declare(code, operands, draft)?;
        let id = self.id_of(self.string(operands)?, is_local);
        // Its function is wanted too.
        self.wanted = self.wanted.filter(|_| code != ALIAS || !self.is_wanted(id));
        let (own_type, content) = (operands[2], operands[4]);
        let extras = [12, 15, 16].map(|place| operands.get(place).copied().unwrap_or_default());
        self.add_global(Global { code, id, own_type, content, extras, ..Global::default() }, draft)
    }

    fn add_global(&mut self, global: Global<'a>, draft: &mut Draft) -> Option<()> {
        (self.values.len() == self.globals.len()).then_some(())?;
        self.values.push(Some(self.graph.add(draft)));
        self.globals.push(global);
        Some(())
    }

    /// After the name, each letter is an operand: `t` a type, `a` attributes, `s` a section, `c` a
    /// comdat, `l` the linkage, `d` a value that belongs to the definition, `-` an offset in the
    /// string table, `0` what must be zero, and `n` a number.
    /// Returns whether it is local.
    fn declare(&self, code: u64, operands: &[u64], draft: &mut Draft) -> Option<bool> {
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
        let (Global { code, content, extras, body, .. }, mut draft) =
            (&self.globals[number], Draft::default());
        if *code == FUNCTION && body.is_none() {
            return Some(None);
        }
        self.value(&mut draft, number as u64)?;
        match (*code, body) {
            (VARIABLE, _) if *content != 0 => self.value(&mut draft, content - 1)?,
            (FUNCTION, &Some(body)) => {
                draft.edge(body);
                for &operand in extras {
                    draft.word((operand != 0).into());
                    operand
                        .checked_sub(1)
                        .map_or(Some(()), |value| self.value(&mut draft, value))?;
                }
            }
            // An alias is imported as a copy of its function.
            (ALIAS, _) => {
                let target = *content as usize;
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
            let (global, node) = (&self.globals[number], self.values[number]?);
            if global.code == VARIABLE {
                variables.insert(node, global.id);
                offers.variables.push(global.id);
            }
            // Like a constant, a body is looked through for the variables that it mentions.
            self.constants.extend(global.body);
        }
        let shared = self.graph.add(&mut self.shared);
        let is_reached = self.graph.targets()?;
        for number in 0..self.globals.len() {
            if is_reached[self.values[number]? as usize] {
                self.declaration(number as u64)?;
            }
        }
        let mut prints = Fingerprints::new(&self.graph)?;
        let mut merged = self.merging.load(&self.graph, &mut prints, &self.metadata, &mut offers);
        merged.push(prints.of(shared));
        offers.shared = fingerprint(merged.as_flattened());

        offers.variables_in_metadata = self.mentioned(&self.values_in_metadata, &variables);
        let places = self.assembly_places.iter().map(|&node| prints.of(node));
        offers.assembly_places =
            places.map(|print| u64::from_le_bytes(print.as_chunks().0[0])).collect();
        for (number, root) in roots {
            let global = &self.globals[number];
            let copied = if global.code == ALIAS { global.content as usize } else { number };
            let start = offers.mentions.len();
            offers.mentions.extend(self.mentioned(self.graph.edges(root), &variables));
            let merged_names = self.merging.reached(&self.graph, &mut prints, root, &mut offers);
            offers.definitions.push(Offer {
                merged_names,
                id: global.id,
                place: number as u32,
                fingerprint: prints.of(root),
                mentions: start..offers.mentions.len(),
                assembly_places: self.globals[copied].assembly_places.clone(),
            });
        }
        offers.definitions.sort_unstable_by_key(|offer| offer.id);
        let mut pairs = offers.definitions.windows(2);
        pairs.all(|pair| pair[0].id != pair[1].id).then_some(offers)
    }

    /// The ids of the variables that are among `nodes`, or that the constants among them hold.
    fn mentioned(&self, nodes: &[NodeId], variables: &HashMap<NodeId, u64>) -> Vec<u64> {
        if variables.is_empty() {
            return Vec::new();
        }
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
