//! Reads a function's block into one node of the graph.

use super::graph::{Draft, NodeId};
use super::reader::{Reader, Shape};
use super::{constants, metadata};
use crate::bitcode::codes::NAMES_BLOCK;
use crate::bitcode::codes::{CONSTANTS_BLOCK, METADATA_BLOCK};
use crate::bitcode::stream::{Block, Entry};

const ATTACHMENTS_BLOCK: u64 = 16;
const INVOKE: u64 = 13;
const PHI: u64 = 16;
const CALL: u64 = 34;
const LOCATION: u64 = 35;
const CALL_BRANCH: u64 = 57;
/// In an operand bundle, stands before metadata.
const BUNDLED_METADATA: u64 = 1 << 31;

/// The operands of a record, and whether it has a result. Each letter is one: `v` a value counted
/// back from this one, `V` the same with a type after it if it is defined later, `x` a value by its
/// number, `t` a type, `m` metadata or none, `M` metadata, `n` a number or a basic block, `-` an
/// atom group. The letters of the second part repeat.
fn layout(code: u64) -> Option<(&'static str, &'static str, bool)> {
    Some(match code {
        // Binary operations and comparisons; casts; negation, freeze and extractvalue.
        2 | 28 => ("Vvnn", "", true),
        3 => ("Vtnn", "", true),
        26 | 56 | 58 => ("V", "n", true),
        // Vectors; insertvalue; select; getelementptr.
        6 => ("VV", "", true),
        7 => ("VvV", "", true),
        8 => ("Vvv", "", true),
        27 => ("VV", "n", true),
        29 => ("VvVn", "", true),
        43 => ("nt", "V", true),
        // alloca; loads; stores; cmpxchg; atomicrmw; va_arg; landingpad.
        19 => ("ttxnn", "", true),
        20 | 41 => ("Vt", "n", true),
        44 | 45 => ("VV", "n", false),
        46 => ("VVv", "n", true),
        59 => ("VV", "n", true),
        23 => ("tvt", "", true),
        47 => ("tnn", "nV", true),
        // ret and resume; br; switch; indirectbr.
        10 | 39 => ("V", "", false),
        11 => ("nnv", "", false),
        12 => ("tvn", "xn", false),
        31 => ("tv", "n", false),
        // The count of basic blocks; unreachable; the last location again; fence.
        1 | 15 | 33 | 36 => ("", "n", false),
        // A location; an operand bundle; the functions that take the address of a block.
        LOCATION => ("nnmmn-n", "", false),
        55 => ("n", "V", false),
        60 => ("", "x", false),
        // Debug records.
        61..=63 | 65 | 66 => ("", "M", false),
        64 => ("MMMv", "", false),
        _ => return None,
    })
}

struct Body<'r, 'a> {
    reader: &'r Reader<'a>,
    draft: &'r mut Draft,
    operands: &'r [u64],
    /// The number that the next result gets.
    next_value: u32,
}

pub fn read(
    reader: &mut Reader<'_>,
    mut block: Block<'_>,
    id: u64,
    own_type: u64,
) -> Option<NodeId> {
    let (shared_values, shared_metadata) = (reader.values.len(), reader.metadata.len());
    let Shape::Function { parameters, .. } = reader.shape(own_type)? else { return None };
    reader.values.resize(shared_values + parameters.len(), None);
    reader.function = Some((id, shared_values));
    let (mut draft, mut results, mut atoms) = (Draft::default(), 0, Vec::new());
    loop {
        match block.next()? {
            Entry::End => break,
            Entry::Record(code) => {
                let (operands, next_value) =
                    (&block.operands[..], reader.values.len() as u32 + results);
                draft.words(&[code, operands.len() as u64]);
                atoms.extend(operands.get(5).filter(|_| code == LOCATION));
                let body = Body { reader, draft: &mut draft, operands, next_value };
                results += u32::from(body.instruction(code)?);
            }
            Entry::Block(CONSTANTS_BLOCK, block) if results == 0 => {
                constants::read(reader, *block)?
            }
            Entry::Block(METADATA_BLOCK, block) => metadata::read(reader, *block)?,
            Entry::Block(id @ (ATTACHMENTS_BLOCK | NAMES_BLOCK), block) => {
                read_annotations(reader, id, *block, &mut draft)?
            }
            Entry::Block(..) => return None,
        }
    }
    draft.words(&ranks(&atoms));
    reader.values.truncate(shared_values);
    reader.metadata.truncate(shared_metadata);
    reader.function = None;
    Some(reader.graph.add(&mut draft))
}

fn read_annotations(
    reader: &mut Reader<'_>,
    id: u64,
    mut block: Block<'_>,
    draft: &mut Draft,
) -> Option<()> {
    while let Some(code) = block.record()? {
        draft.words(&[id, code, 0]);
        match (id, code, &block.operands[..]) {
            // An instruction's attachments start with its index. The function's own have none.
            (ATTACHMENTS_BLOCK, 11, operands) => {
                let (place, pairs) = operands.split_at(operands.len() % 2);
                draft.words(place);
                reader.attachments(draft, pairs)?;
            }
            (NAMES_BLOCK, 1, [value, name @ ..]) => {
                reader.value(draft, *value)?;
                draft.words(name);
            }
            (NAMES_BLOCK, 2, basic_block) => draft.words(basic_block),
            _ => return None,
        }
    }
    Some(())
}

/// An atom group ties together the instructions of one step in the source. Copies of code get their
/// numbers from a counter that all functions share, but only the order of the numbers has any effect.
fn ranks(atoms: &[u64]) -> Vec<u64> {
    let mut sorted = [&[0], atoms].concat();
    sorted.sort_unstable();
    sorted.dedup();
    atoms.iter().map(|atom| sorted.partition_point(|other| other < atom) as u64).collect()
}

impl Body<'_, '_> {
    /// Returns whether it has a result.
    fn instruction(mut self, code: u64) -> Option<bool> {
        match code {
            CALL | INVOKE | CALL_BRANCH => self.call(code),
            PHI => {
                self.operand(b't')?;
                while self.operands.len() >= 2 {
                    // Its distance has a sign, in the lowest bit.
                    let distance = self.take()?;
                    let back = (distance >> 1) as u32;
                    self.value(if distance & 1 == 0 { back } else { back.wrapping_neg() })?;
                    self.operand(b'n')?;
                }
                self.rest("n", "").map(|()| true)
            }
            _ => {
                let (start, rest, has_result) = layout(code)?;
                self.rest(start, rest).map(|()| has_result)
            }
        }
    }

    fn call(mut self, code: u64) -> Option<bool> {
        const HAS_MATH_FLAGS: u64 = 1 << 17;
        let attributes = self.take()?;
        self.reader.attributes(self.draft, attributes)?;
        // The calling convention, and then flags or basic blocks.
        let numbers = match code {
            CALL => 1 + u64::from(self.operands.first()? & HAS_MATH_FLAGS != 0),
            INVOKE => 3,
            _ => self.operands.get(2)?.checked_add(3)?,
        };
        (0..numbers).try_for_each(|_| self.operand(b'n'))?;
        let reader = self.reader;
        let Shape::Function { result, parameters } = reader.shape(*self.operands.first()?)? else {
            return None;
        };
        self.operand(b't')?;
        self.operand(b'V')?;
        for &parameter in parameters {
            match reader.shape(parameter)? {
                Shape::Label => return None,
                Shape::Metadata => {
                    let number = self.next_value.wrapping_sub(self.take()? as u32);
                    self.draft.edge(reader.metadata_node(number.into())?);
                }
                _ => self.operand(b'v')?,
            }
        }
        self.rest("", "V")?;
        Some(*reader.shape(*result)? != Shape::Void)
    }

    fn rest(&mut self, start: &str, rest: &str) -> Option<()> {
        let mut letters = start.bytes().chain(rest.bytes().cycle());
        while !self.operands.is_empty() {
            self.operand(letters.next()?)?;
        }
        Some(())
    }

    fn operand(&mut self, letter: u8) -> Option<()> {
        let operand = self.take()?;
        match letter {
            b'V' if operand == BUNDLED_METADATA => return None,
            b'v' | b'V' => {
                if self.value(operand as u32)? >= self.next_value && letter == b'V' {
                    self.operand(b't')?;
                }
            }
            b'-' => {}
            b'x' => self.reader.value(self.draft, operand)?,
            b't' => self.draft.edge(self.reader.type_node(operand)?),
            b'm' if operand != 0 => self.draft.edge(self.reader.metadata_node(operand - 1)?),
            b'M' => self.draft.edge(self.reader.metadata_node(operand)?),
            _ => self.draft.word(operand),
        }
        Some(())
    }

    /// Returns the value's number.
    fn value(&mut self, back: u32) -> Option<u32> {
        let number = self.next_value.wrapping_sub(back);
        self.reader.value(self.draft, number.into()).map(|()| number)
    }

    fn take(&mut self) -> Option<u64> {
        self.operands.split_off_first().copied()
    }
}
