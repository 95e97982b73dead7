//! A module's string literals, and labels for them that no edit elsewhere changes.
//!
//! Clang numbers them in order (`.str`, `.str.1`), so a new one renames all that follow, in every
//! module that imports a function with one.

use super::codes::CONSTANTS_BLOCK;
use super::stream;
use super::thin_module::ThinModule;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::checksum;
use serde::{Deserialize, Serialize};

const SET_TYPE_RECORD: u64 = 1;
/// No text in UTF-8 has a byte from here on.
const FIRST_MARK: u8 = 0xf8;
/// At most half of all labels are used, so that a free one is soon found.
const MAX_LITERALS: usize = 1 << 16;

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

/// Sorted by label. `strings` and `symbols` are tables within `file`. `None` if it is damaged.
pub fn find(
    module: &ThinModule<'_>,
    file: &[u8],
    strings: &[u8],
    symbols: &[u8],
) -> Option<Vec<Literal>> {
    // A label is traced back to its module by the hash.
    if module.hash_bit.is_none() || module.private_constants.is_empty() {
        return Some(Vec::new());
    }
    let table = strings.as_ptr().addr().checked_sub(file.as_ptr().addr());
    let table = table.filter(|&start| start >= module.block.body.end && !strings.is_empty())?;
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
    for pair in symbols.as_chunks().0.windows(2) {
        let [start, len] = [pair[0], pair[1]].map(|it| u32::from_le_bytes(it) as usize);
        uses.entry(start..start + len).and_modify(|count| *count += 1);
    }

    let (mut literals, mut taken) = (Vec::new(), HashSet::default());
    for constant in module.private_constants.iter().take(MAX_LITERALS) {
        let name = strings.get(constant.name.clone())?;
        let place = constant.content.checked_sub(module.globals);
        let content = place.and_then(|place| contents.get(place as usize));
        if let Some(&content) =
            content.filter(|_| is_numbered_string(name) && uses[&constant.name] <= 1)
        {
            let mut labels = (0..).map(|serial| label([content, serial]));
            literals.push(Literal {
                label: labels.find(|&label| taken.insert(label))?,
                name: name.to_vec(),
                from_end: file.len() - table - constant.name.start,
                len_bit: constant.len_bit,
            });
        }
    }
    literals.sort_unstable_by_key(|literal| literal.label);
    Some(literals)
}

/// Matches `.str.1`, and the `str.1` that LLVM makes when it turns `printf` into `puts`.
fn is_numbered_string(name: &[u8]) -> bool {
    let name = name.strip_prefix(b".").unwrap_or(name);
    let mut parts = name.split_str(".");
    parts.next() == Some(b"str") && parts.all(|part| part.iter().all(u8::is_ascii_digit))
}

/// A label has no ASCII byte, so it cannot end a name or be mistaken for a part of one.
fn label(seed: [u64; 2]) -> Label {
    let [first, second, third, ..] = checksum_of(&seed).to_le_bytes();
    [first | FIRST_MARK, second | 0x80, third | 0x80]
}

fn checksum_of(words: &[u64]) -> u64 {
    checksum(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}
