//! A module's string literals, and labels for them that no edit elsewhere changes.
//!
//! Clang numbers them in order (`.str`, `.str.1`), so a new one renames all that follow, in every
//! module that imports a function with one.

use super::stream::{self, Block};
use super::{Bitcode, CONSTANTS_BLOCK};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_graph::checksum;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const PRIVATE: u64 = 9;
const SET_TYPE_RECORD: u64 = 1;
/// No text in UTF-8 has a byte from here on.
const FIRST_MARK: u8 = 0xf8;
/// Half of all labels, so that a free one is soon found.
const MOST: usize = 1 << 16;

/// No longer than any name that it replaces, so that nothing in the file moves.
pub type Label = [u8; 3];

#[derive(Serialize, Deserialize)]
pub struct Literal {
    pub label: Label,
    pub name: Vec<u8>,
    /// From the start of its name to the end of the file, which a new hash leaves as it is.
    from_end: usize,
    len_bit: usize,
}

impl Literal {
    pub fn may_start_label(byte: u8) -> bool {
        byte >= FIRST_MARK
    }

    pub(super) fn rename(&self, copy: &mut [u8]) {
        let start = copy.len() - self.from_end;
        copy[start..][..self.label.len()].copy_from_slice(&self.label);
        stream::overwrite_small(copy, self.len_bit, self.label.len() as u8);
    }
}

pub(super) struct PrivateConstant {
    /// In the string table.
    name: Range<usize>,
    len_bit: usize,
    /// The number of its value.
    content: u64,
}

/// From a variable's record, if nothing can go by its name: it has no section and no comdat.
pub(super) fn private_constant(record: &Block<'_>) -> Option<PrivateConstant> {
    let [start, len @ ..32, _, flags, content, PRIVATE, _, 0, _, _, _, _, _, _, 0, ..] =
        record.operands[..]
    else {
        return None;
    };
    let name = start as usize..start.checked_add(len)? as usize;
    let len_bit = record.position_of(1).filter(|_| flags & 1 != 0)?;
    Some(PrivateConstant { name, len_bit, content: content.checked_sub(1)? })
}

impl Bitcode<'_> {
    /// In the order of their labels, which come from their content. `None` if it is damaged.
    pub fn literals(&self) -> Option<Vec<Literal>> {
        // Two modules in one file share the bytes of their names.
        let module = self.thin_module.as_ref().filter(|_| !self.has_regular_module);
        // A label is traced back to its module by the hash.
        let module = module.filter(|module| module.hash_bit.is_some());
        let Some(module) = module.filter(|module| !module.private_constants.is_empty()) else {
            return Some(Vec::new());
        };
        let table = self.strings.as_ptr().addr().checked_sub(self.bytes.as_ptr().addr());
        let table =
            table.filter(|&start| start >= module.block.body.end && !self.strings.is_empty())?;
        let mut contents = Vec::new();
        for (_, block) in module.inner.iter().filter(|(id, _)| *id == CONSTANTS_BLOCK) {
            let mut block = block.clone();
            while let Some(code) = block.record()? {
                if code != SET_TYPE_RECORD {
                    contents.push(checksum_of(&block.operands));
                }
            }
        }

        // Equal strings share their bytes, so a name may also be that of a section or a file.
        let mut uses: HashMap<_, _> =
            module.private_constants.iter().map(|it| (it.name.clone(), 0)).collect();
        for pair in self.symbols.as_chunks().0.windows(2) {
            let [start, len] = [pair[0], pair[1]].map(|it| u32::from_le_bytes(it) as usize);
            uses.entry(start..start + len).and_modify(|count| *count += 1);
        }

        let (mut literals, mut taken) = (Vec::new(), HashSet::default());
        for constant in module.private_constants.iter().take(MOST) {
            let name = self.strings.get(constant.name.clone())?;
            let place = constant.content.checked_sub(module.globals);
            let content = place.and_then(|place| contents.get(place as usize));
            if let Some(&content) =
                content.filter(|_| is_numbered_string(name) && uses[&constant.name] <= 1)
            {
                let mut labels = (0..).map(|serial| label([content, serial]));
                literals.push(Literal {
                    label: labels.find(|&label| taken.insert(label))?,
                    name: name.to_vec(),
                    from_end: self.bytes.len() - table - constant.name.start,
                    len_bit: constant.len_bit,
                });
            }
        }
        literals.sort_unstable_by_key(|literal| literal.label);
        Some(literals)
    }
}

/// Those without the dot are made by LLVM, when it turns `printf` into `puts`.
fn is_numbered_string(name: &[u8]) -> bool {
    let name = name.strip_prefix(b".").unwrap_or(name);
    let mut parts = name.split_str(".");
    parts.next() == Some(b"str") && parts.all(|part| part.iter().all(u8::is_ascii_digit))
}

/// It has no byte of ASCII, so it cannot end a name or be taken for a part of one.
fn label(seed: [u64; 2]) -> Label {
    let [first, second, third, ..] = checksum_of(&seed).to_le_bytes();
    [first | FIRST_MARK, second | 0x80, third | 0x80]
}

fn checksum_of(words: &[u64]) -> u64 {
    checksum(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}
