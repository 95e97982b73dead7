//! Why each backend differs from that of the link's last plan, for `hone report`.
//!
//! It compares marks, which are short checksums. No build decision depends on them.

use crate::files::update;
use crate::keys::{Backend, Keying};
use crate::layout;
use crate::part::Part;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{Digest, checksum, path};
use hone_graph::Change;
use std::sync::Arc;

const MAGIC: &[u8] = b"hone marks 1\n";

/// A module's number, and the mark of what is imported from it.
type Import = [u8; 8];

/// One backend, as it is stored.
struct Marks<'a> {
    module: &'a [u8; 8],
    key: &'a [u8; 8],
    imports: &'a [Import],
}

/// Explains each backend's change, and saves the marks for the next plan. `flags` is a digest of
/// the options that all backends share.
pub fn since_last_plan(part: &Part, flags: Digest, backends: &[Backend]) -> Vec<Change> {
    // Unlike its place in the link, a module's number is the same from one plan to the next.
    let (mut numbers, mut names) = (vec![0; part.unpacked.objects.len()], HashMap::default());
    for backend in backends {
        let number = checksum(path::to_bytes(&backend.module.file)) as u32;
        numbers[backend.object] = number;
        names.insert(number, part.unpacked.objects[backend.object].name.to_str_lossy().into());
    }
    let mut new = [MAGIC, &flags.0].concat();
    for Backend { object, module, key, imports, marks, .. } in backends {
        new.extend(numbers[*object].to_le_bytes());
        new.extend((imports.len().min(marks.len()) as u32).to_le_bytes());
        new.extend_from_slice(&module.digest.0[..8]);
        new.extend_from_slice(&key.0[..8]);
        for (&source, mark) in imports.iter().zip(marks) {
            new.extend_from_slice(&numbers[source as usize].to_le_bytes());
            new.extend_from_slice(&mark.to_le_bytes());
        }
    }
    let file = part.layout.file(layout::MARKS);
    let old = std::fs::read(&file).unwrap_or_default();
    let _ = update(&file, &new);

    let (has_same_flags, before, now) =
        (old.starts_with(&new[..MAGIC.len() + 32]), parse(&old), parse(&new));
    let name = |number: u32| {
        names.get(&number).cloned().unwrap_or_else(|| Arc::from("a module that has left the link"))
    };
    let change = |backend: &Backend| {
        let (number, mut sources) = (numbers[backend.object], Vec::new());
        let reason = match (before.get(&number), now.get(&number)) {
            _ if backend.keying == Keying::Never => {
                "its assembly may include a file, so it is never cached"
            }
            _ if before.is_empty() => "the link had not been staged here before",
            (None, _) | (_, None) => "the module is new to the link",
            _ if !has_same_flags => "the link's options changed",
            (Some(old), Some(new)) if old.module != new.module => "the module itself changed",
            (Some(old), Some(new)) if old.key == new.key => {
                "the compiler or a profile changed, or its object was missing"
            }
            (Some(old), Some(new)) => {
                sources = differing(old.imports, new.imports).into_iter().map(name).collect();
                match sources.is_empty() {
                    true => {
                        "the thin link decided otherwise about its symbols, or those that it imports"
                    }
                    false => "what it imports changed",
                }
            }
        };
        Change { subject: name(number), reason, sources }
    };
    backends.iter().map(change).collect()
}

/// The marks by module number. Parsing stops at the first damaged record.
fn parse(bytes: &[u8]) -> HashMap<u32, Marks<'_>> {
    let body = bytes.strip_prefix(MAGIC).and_then(|rest| rest.get(32..)).unwrap_or_default();
    let (mut words, mut all) = (body.as_chunks::<8>().0, HashMap::default());
    while let [head, module, key, rest @ ..] = words {
        let head = u64::from_le_bytes(*head);
        let Some((imports, rest)) = rest.split_at_checked((head >> 32) as usize) else { break };
        all.insert(head as u32, Marks { module, key, imports });
        words = rest;
    }
    all
}

/// The numbers of the modules from which `old` and `new` import different things.
fn differing(old: &[Import], new: &[Import]) -> Vec<u32> {
    let [old, new] = [old, new].map(|imports| imports.iter().collect::<HashSet<_>>());
    let number = |import: &&Import| u64::from_le_bytes(**import) as u32;
    let mut numbers: Vec<_> = old.symmetric_difference(&new).map(number).collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}
