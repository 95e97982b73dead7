//! Removes the files of modules and archives that no link has any more.
//!
//! All files that belong to one of them, shared or a link's own, have the same id in their names.
//! What cannot be removed only takes space, so errors are ignored.

use crate::declined::Staged;
use crate::files::update;
use crate::layout::{self, Layout};
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_base::{lock, path};
use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

/// What follows the last dash of a name that `layout::file_name` gave.
pub type Id = [u8; 16];

pub fn id_of(file: &Path) -> Option<Id> {
    let name = path::split(path::to_bytes(file)).1;
    name.rsplit_once_str("-")?.1.first_chunk().copied()
}

/// The shared files of one link.
#[derive(Default)]
pub struct Used(Mutex<HashSet<Id>>);

impl Used {
    pub fn note(&self, file: &Path) {
        self.ids().extend(id_of(file));
    }

    /// Saves the list of shared files that the link uses, and removes the link's own files for ids
    /// that have left the list. Returns those ids.
    pub fn record<'a>(
        &self,
        link: &Layout,
        parts: impl Iterator<Item = &'a Layout>,
    ) -> Staged<HashSet<Id>> {
        let (file, ids) = (link.file(layout::USED), self.ids());
        let dropped: HashSet<_> =
            listed(&file).into_iter().filter(|id| !ids.contains(id)).collect();
        for part in parts {
            let own = [layout::INDEX, layout::NATIVE, layout::FINISHED, layout::MERGED];
            own.iter().for_each(|directory| remove(&part.file(directory), &dropped));
        }
        let mut lines: Vec<_> = ids.iter().collect();
        lines.sort_unstable();
        update(&file, &bstr::join("\n", lines)).map(|_| dropped)
    }

    fn ids(&self) -> MutexGuard<'_, HashSet<Id>> {
        lock(&self.0)
    }
}

/// Removes the shared files of `dropped` that no link under `root` lists, and returns their ids.
/// No link may be between its first stage and its list.
pub fn sweep(root: &Path, mut dropped: HashSet<Id>) -> HashSet<Id> {
    for link in fs::read_dir(root).into_iter().flatten().flatten() {
        listed(&link.path().join(layout::USED)).iter().for_each(|id| _ = dropped.remove(id));
    }
    remove(&root.join(layout::MODULES), &dropped);
    dropped
}

fn listed(file: &Path) -> Vec<Id> {
    let text = fs::read(file).unwrap_or_default();
    text.lines().filter_map(|line| line.try_into().ok()).collect()
}

fn remove(directory: &Path, ids: &HashSet<Id>) {
    if ids.is_empty() {
        return;
    }
    for file in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if id_of(&file).is_some_and(|id| ids.contains(&id)) {
            let _ = fs::remove_file(&file).or_else(|_| fs::remove_dir_all(&file));
        }
    }
}
