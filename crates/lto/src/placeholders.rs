//! Placeholders for the checksums of source files.
//!
//! With `-g`, the checksum of a source reaches the line table of every module that imports from it,
//! so any edit would change them all. In its copies of the modules, hone puts a value that depends
//! only on the file's path in place of each checksum. Code generation passes the value through
//! unread, and the real one is put back in the objects.

use crate::bitcode::{Checksum, Md5};
use foldhash::HashMap;
use hone_base::KeyBuilder;

/// Starts every placeholder, so that one search finds them all.
const MARK: [u8; 5] = *b"\xc5\x9d\x1e\xf3\xa7";

/// The placeholders of one link. They correspond one to one with checksums, so a backend merges
/// file descriptions as it would have, even if two modules saw different versions of a header.
#[derive(Default)]
pub struct Placeholders {
    by_checksum: HashMap<Md5, Md5>,
    checksums: HashMap<Md5, Md5>,
}

impl Placeholders {
    /// Returns the placeholder for each offset. Also returns the placeholders that are not their
    /// files' defaults, since they make this copy of the module differ from that of other links.
    pub fn assign(&mut self, checksums: &[Checksum]) -> (Vec<(usize, Md5)>, Vec<u8>) {
        let (mut replaced, mut unusual) = (Vec::new(), Vec::new());
        for &Checksum { offset, value, file } in checksums {
            let placeholder = *self.by_checksum.entry(value).or_insert_with(|| {
                let mut all = (0..).map(|serial| placeholder(file, serial));
                let free = all.find(|other| !self.checksums.contains_key(other)).unwrap_or(value);
                self.checksums.insert(free, value);
                free
            });
            if placeholder != self::placeholder(file, 0) {
                unusual.extend(file.to_le_bytes().into_iter().chain(placeholder));
            }
            replaced.push((offset, placeholder));
        }
        (replaced, unusual)
    }

    /// A copy with the real checksums. `None` if it has no placeholder.
    pub fn restore(&self, object: &[u8]) -> Option<Vec<u8>> {
        let mut copy = None;
        for offset in memchr::memmem::find_iter(object, &MARK) {
            if let Some(real) = object[offset..].first_chunk().and_then(|at| self.checksums.get(at))
            {
                copy.get_or_insert_with(|| object.to_vec())[offset..][..real.len()]
                    .copy_from_slice(real);
            }
        }
        copy
    }

    pub fn is_empty(&self) -> bool {
        self.checksums.is_empty()
    }
}

fn placeholder(file: u64, serial: u64) -> Md5 {
    let digest = KeyBuilder::new("").with(file.to_le_bytes()).with(serial.to_le_bytes()).finish();
    let mut value: Md5 = digest.0.as_chunks().0[0];
    value[..MARK.len()].copy_from_slice(&MARK);
    value
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn every_checksum_comes_back_whatever_files_share_paths_or_contents(
            pairs in prop::collection::vec((0..4u64, 0..4u8), 1..10),
        ) {
            let checksum = |&(file, content)| Checksum { offset: 0, value: [content; 16], file };
            let checksums: Vec<_> = pairs.iter().map(checksum).collect();
            let mut placeholders = Placeholders::default();
            let object: Vec<_> = placeholders.assign(&checksums).0.iter().flat_map(|at| at.1).collect();
            let expected: Vec<_> = checksums.iter().flat_map(|checksum| checksum.value).collect();
            prop_assert_eq!(placeholders.restore(&object), Some(expected));
        }
    }
}
