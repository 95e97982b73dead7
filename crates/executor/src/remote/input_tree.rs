//! Lays out files of this machine as a worker is to see them.
//!
//! Links are followed, so the tree has none. A file with an absolute path is put at that path from
//! the tree's root, which serves only on workers that mount the tree as `/`.

use crate::FactReader;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Digest, is_device, is_installed, path};
use hone_remote::{Blob, DeferredOutput, Input, InputFile};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;

/// Stands for any build directory, with room above it for relative paths to climb.
pub const ANYWHERE: &str = "hone-work/_/_/_/build";
const MAX_ENTRIES: usize = 1_000_000;

pub struct InputTree<'a> {
    facts: &'a FactReader,
    /// From the root of the tree.
    pub directory: String,
    takes_absolute_paths: bool,
    entries: BTreeMap<String, Option<InputFile>>,
    /// By content and then by inode.
    duplicates: HashMap<Digest, Vec<(u64, Vec<String>)>>,
    /// Some input is itself a link.
    pub link: Option<Vec<u8>>,
}

impl<'a> InputTree<'a> {
    pub fn new(facts: &'a FactReader, directory: &str, takes_absolute_paths: bool) -> Self {
        let (entries, duplicates, link) = Default::default();
        Self { facts, directory: directory.into(), takes_absolute_paths, entries, duplicates, link }
    }

    /// A directory is added without what it holds.
    pub fn add(&mut self, name: &[u8]) {
        // The kernel passes through a directory even to leave it again.
        for end in name.find_iter("/../") {
            self.place(&name[..end])
                .into_iter()
                .for_each(|it| _ = self.entries.entry(it).or_default());
        }
        let Some(place) = self.place(name).filter(|it| !self.entries.contains_key(it)) else {
            return;
        };
        let file = path::from_bytes(name);
        let Ok(own) = file.symlink_metadata() else { return };
        let is_link = own.is_symlink();
        let (input, inode) = match if is_link { file.metadata() } else { Ok(own) } {
            Ok(metadata) if metadata.is_dir() => return drop(self.entries.insert(place, None)),
            Ok(metadata) if metadata.is_file() => {
                let Ok((digest, _)) = self.facts.digests.given(file, &metadata) else { return };
                // The loader only follows a library's link.
                let is_only_followed =
                    name.starts_with(b"/etc/") || path::split(name).1.contains_str(".so");
                if self.link.is_none() && is_link && !is_only_followed {
                    self.link = Some(name.into());
                }
                let blob = Blob { digest, size: metadata.len() };
                let is_executable = metadata.mode() & 0o100 != 0;
                (InputFile { blob, is_executable, source: Some(file.into()) }, metadata.ino())
            }
            _ => {
                let Some(DeferredOutput(blob)) = DeferredOutput::at(file) else { return };
                (InputFile { blob, is_executable: false, source: None }, self.entries.len() as u64)
            }
        };
        let duplicates = self.duplicates.entry(input.blob.digest).or_default();
        match duplicates.iter_mut().find(|duplicate| duplicate.0 == inode) {
            Some((_, names)) => names.push(place.clone()),
            None => duplicates.push((inode, vec![place.clone()])),
        }
        self.entries.insert(place, Some(input));
    }

    pub fn add_with_contents(&mut self, name: &[u8]) {
        self.add(name);
        let is_directory =
            self.place(name).is_some_and(|it| matches!(self.entries.get(&it), Some(None)));
        for entry in is_directory.then(|| entries(name)).into_iter().flatten() {
            match self.entries.len() {
                MAX_ENTRIES.. => return,
                _ if path::from_bytes(&entry).is_symlink() => self.add(&entry),
                _ => self.add_with_contents(&entry),
            }
        }
    }

    /// `Some(None)` for a directory.
    pub fn given(&self, name: &[u8]) -> Option<Option<Digest>> {
        let entry = self.entries.get(&self.place(name)?)?;
        Some(entry.as_ref().map(|file| file.blob.digest))
    }

    /// For [`hone_remote::Request`], by paths from the directory.
    pub fn duplicates(&self) -> Vec<Vec<Vec<String>>> {
        let climb = "../".repeat(self.directory.split('/').count());
        let relative =
            |place: &String| match path::within(place.as_bytes(), self.directory.as_bytes()) {
                Some(inner) => inner.to_str_lossy().into_owned(),
                None => format!("{climb}{place}"),
            };
        let groups = self.duplicates.values().filter(|it| it.len() > 1 || it[0].1.len() > 1);
        let names = |(_, places): &(u64, Vec<String>)| places.iter().map(relative).collect();
        let mut groups: Vec<Vec<_>> =
            groups.map(|group| group.iter().map(names).collect()).collect();
        groups.sort();
        groups
    }

    pub fn to_list(&self) -> Vec<Input> {
        let entries = self.entries.iter();
        entries.map(|(path, file)| Input { path: path.clone(), file: file.clone() }).collect()
    }

    pub fn can_hold(&self, name: &[u8]) -> bool {
        self.place(name).is_some()
    }

    fn place(&self, name: &[u8]) -> Option<String> {
        let whole = match name.starts_with(b"/") {
            true => path::canonical(self.takes_absolute_paths.then_some(name)?),
            false => path::canonical(&[b"/", self.directory.as_bytes(), b"/", name].concat()),
        };
        let has_left = self.directory == ANYWHERE
            && !name.starts_with(b"/")
            && !whole.starts_with(b"/hone-work");
        let is_usable =
            !has_left && !is_installed(&whole) && !is_device(&whole) && !whole.starts_with(b"/..");
        String::from_utf8(whole.get(1..).filter(|it| is_usable && !it.is_empty())?.to_vec()).ok()
    }
}

/// The paths of what a directory holds.
pub fn entries(directory: &[u8]) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(path::from_bytes(directory)).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        entries.map(|entry| entry.path().into_os_string().into_vec()).collect();
    entries.sort();
    entries
}
