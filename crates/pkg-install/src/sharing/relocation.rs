//! Moves a package from one directory of packages to another, if that is sure to be right.
//!
//! Paths are replaced in text, in links and in run paths. A prefix's hash, or a piece of it, that is
//! found anywhere else means that the package knows its place in a way that cannot be changed.

use aho_corasick::AhoCorasick;
use bstr::ByteSlice;
use hone_base::{is_compressed, path, publish_link, publish_with};
use hone_cc::{DynamicSection, debug_sections};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A compiler may copy a constant string by storing pieces of this size, which are then not together.
const PIECE: usize = 8;
const BITCODE: &[u8] = b"BC\xc0\xde";
/// GCC compresses the sections of this name.
const GCC_LTO: &[u8] = b".gnu.lto_";
const FOR_READERS: [&str; 3] = ["share/man", "share/doc", "share/info"];

pub struct PrefixMove {
    old_root: Vec<u8>,
    /// The directories of the package and of all that it needs.
    names: Vec<String>,
    hashes: Vec<Vec<u8>>,
    /// The pieces of the hashes, also as wide characters, and the start of any prefix.
    traces: AhoCorasick,
}

impl PrefixMove {
    /// `None` if no package can be moved from `old_root`.
    pub fn from_root(old_root: &[u8], names: Vec<&str>) -> Option<Self> {
        let hashes: Vec<_> =
            names.iter().filter_map(|it| it.rsplit('-').next()).map(Vec::from).collect();
        let widen = |piece: &[u8], width: usize| -> Vec<u8> {
            piece.iter().flat_map(|&it| [it, 0, 0, 0].into_iter().take(width)).collect()
        };
        let pieces = hashes.iter().flat_map(|it| it.windows(PIECE));
        let patterns = pieces.flat_map(|piece| [1, 2, 4].map(|width| widen(piece, width)));
        let traces = AhoCorasick::new(patterns.chain([[old_root, b"/prefixes"].concat()])).ok()?;
        let names = names.into_iter().map(String::from).collect();
        is_plain(old_root).then(|| Self { old_root: old_root.into(), names, hashes, traces })
    }

    /// The error names a file that cannot be moved.
    pub fn check(&self, image: &Path) -> io::Result<()> {
        files_in(image)?
            .iter()
            .try_for_each(|file| self.moved(image, file, &self.old_root).map(drop))
    }

    /// After an error, the image is of no use.
    pub fn apply(&self, image: &Path, new_root: &[u8]) -> io::Result<()> {
        is_plain(new_root).then_some(()).ok_or(io::ErrorKind::InvalidInput)?;
        for file in files_in(image)? {
            match self.moved(image, &file, new_root)? {
                None => {}
                Some(target) if file.is_symlink() => {
                    publish_link(&file, path::from_bytes(&target))?
                }
                Some(bytes) => {
                    let permissions = file.metadata()?.permissions();
                    publish_with(&file, |it| {
                        it.write_all(&bytes).and(it.set_permissions(permissions))
                    })?
                }
            }
        }
        Ok(())
    }

    /// The content or the target that a file is to get, if that is another.
    fn moved(&self, image: &Path, file: &Path, new_root: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let old = match file.is_symlink() {
            true => path::to_bytes(&fs::read_link(file)?).to_vec(),
            false => fs::read(file)?,
        };
        let inner = file.strip_prefix(image).unwrap_or(file);
        let new = match old.contains(&0) || old.starts_with(b"!<") {
            _ if is_compressed(&old) => {
                FOR_READERS.iter().any(|it| inner.starts_with(it)).then(|| old.clone())
            }
            true => self.moved_binary(old.clone(), inner, new_root),
            false => self.moved_text(&old, new_root),
        };
        let new = new
            .ok_or_else(|| io::Error::other(format!("{} may hold its prefix", inner.display())))?;
        Ok((new != old).then_some(new))
    }

    fn moved_text(&self, text: &[u8], new_root: &[u8]) -> Option<Vec<u8>> {
        let (mut moved, mut rest) = (text.to_vec(), text.to_vec());
        for kind in ["prefixes", "work"] {
            let old = self.directories(&self.old_root, kind);
            for (old, new) in old.zip(self.directories(new_root, kind)) {
                (moved, rest) = (moved.replace(&old, new), rest.replace(&old, "\0"));
            }
        }
        (!self.traces.is_match(&rest)).then_some(moved)
    }

    fn directories(&self, root: &[u8], kind: &str) -> impl Iterator<Item = Vec<u8>> {
        self.names.iter().map(move |name| [root, kind.as_bytes(), name.as_bytes()].join(&b'/'))
    }

    fn moved_binary(&self, mut bytes: Vec<u8>, inner: &Path, new_root: &[u8]) -> Option<Vec<u8>> {
        // The build's own directory is gone on either machine, so its path may stay.
        let mut rest = bytes.clone();
        self.directories(&self.old_root, "work").for_each(|work| blank(&mut rest, &work));
        for range in debug_sections(&bytes) {
            rest.get_mut(range)?.fill(0);
        }
        for run_path in DynamicSection::of(&bytes).into_iter().flat_map(|it| it.run_paths) {
            let (start, len) = (run_path.text_offset, run_path.text.len());
            let text = self.moved_run_path(&run_path.text, inner, new_root)?;
            run_path.replace(&mut bytes, &text)?;
            rest[start..start + len].fill(0);
        }
        let is_in_bitcode = || rest.contains_str(BITCODE) && self.is_packed_in(rest.clone());
        (!self.traces.is_match(&rest) && !rest.contains_str(GCC_LTO) && !is_in_bitcode())
            .then_some(bytes)
    }

    /// It is relative to the file if the new one is too long for the room that the old one had.
    fn moved_run_path(&self, old: &[u8], inner: &Path, new_root: &[u8]) -> Option<Vec<u8>> {
        let moved = self.moved_text(old, new_root)?;
        let relative = format!("$ORIGIN{}", "/..".repeat(inner.components().count()));
        let relative = old.replace([&self.old_root[..], b"/prefixes"].concat(), relative);
        [moved, relative].into_iter().find(|it| it.len() <= old.len())
    }

    fn is_packed_in(&self, mut bitcode: Vec<u8>) -> bool {
        for work in self.directories(&self.old_root, "work") {
            packings(&work).for_each(|it| blank(&mut bitcode, &it));
        }
        let pieces = self.hashes.iter().flat_map(|it| it.windows(PIECE));
        AhoCorasick::new(pieces.flat_map(packings)).map_or(true, |it| it.is_match(&bitcode))
    }
}

/// Bitcode packs a string's characters in seven or eight bits, or else in two groups of six, from
/// any bit on. These are the whole bytes that each way gives.
fn packings(text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let ways = [7, 8, 12].into_iter().flat_map(|width| (0..8).map(move |skipped| (width, skipped)));
    ways.map(move |(width, skipped)| {
        // The top bit of a group says that another follows.
        let code = |byte: u16| if width == 12 { byte & 31 | 32 | (byte >> 5) << 6 } else { byte };
        let codes = text.iter().map(|&it| code(it.into()));
        let bits = codes.flat_map(|code| (0..width).map(move |bit| (code >> bit & 1) as u8));
        let bits: Vec<_> = bits.skip(skipped).collect();
        bits.chunks_exact(8)
            .map(|it| it.iter().rev().fold(0, |byte, bit| byte << 1 | bit))
            .collect()
    })
}

fn blank(bytes: &mut [u8], text: &[u8]) {
    let starts: Vec<_> = bytes.find_iter(text).collect();
    starts.into_iter().for_each(|start| bytes[start..start + text.len()].fill(0));
}

/// Whether a path means the same in any kind of text, with no quoting.
fn is_plain(root: &[u8]) -> bool {
    root.starts_with(b"/")
        && root
            .iter()
            .all(|it| it.is_ascii_alphanumeric() || !it.is_ascii() || b"/._-".contains(it))
}

/// All that is under a directory and is no directory itself.
pub fn files_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut pending, mut files) = (vec![directory.to_owned()], Vec::new());
    while let Some(directory) = pending.pop() {
        for entry in directory.read_dir()? {
            let entry = entry?;
            match entry.file_type()? {
                kind if kind.is_dir() => pending.push(entry.path()),
                kind if kind.is_file() || kind.is_symlink() => files.push(entry.path()),
                _ => return Err(io::Error::other("it has a special file")),
            }
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const NAME: &str = "zlib-1.3-0123456789abcdef";

    fn relocation() -> PrefixMove {
        PrefixMove::from_root(b"/old", vec![NAME]).unwrap()
    }

    #[test]
    fn text_is_moved_only_if_it_has_each_path_whole() {
        let moved = |text: String| relocation().moved_text(text.as_bytes(), b"/new/er");
        let expected = format!("-I/new/er/prefixes/{NAME}/include /older");
        assert_eq!(moved(format!("-I/old/prefixes/{NAME}/include /older")), Some(expected.into()));
        assert_eq!(moved(format!("\\/old\\/prefixes\\/{NAME}")), None);
        assert_eq!(moved("/old/prefixes/zlib-1.3-0123456\\\n789abcdef".into()), None);
        assert!(PrefixMove::from_root(b"/my packages", vec![NAME]).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn a_prefix_is_found_in_a_binary_however_it_is_cut_into_pieces(skipped in 0..PIECE, filler in 1..5usize) {
            let prefix = format!("/old/prefixes/{NAME}/share");
            let pieces: Vec<_> = prefix.as_bytes()[skipped..].chunks(PIECE).collect();
            let moved = |bytes| relocation().moved_binary(bytes, "bin/a".as_ref(), b"/new");
            prop_assert_eq!(moved(pieces.join(&vec![0; filler][..])), None);
            prop_assert!(moved(format!("\0/old/work/{NAME}/source/a.c").into_bytes()).is_some(), "work");
        }
    }
}
