//! Tells a person's saves from a build's own, which would otherwise start builds for ever.

use super::changes::MAX_SAVES;
use hone_base::Digest;
use hone_os::Change;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// How many builds in a row may be caused only by what the previous build wrote.
const MAX_ECHOES: usize = 2;

#[derive(Default)]
pub struct Echoes {
    /// The files that have been saved while no build ran, with their last content.
    by_hand: HashMap<PathBuf, Option<Digest>>,
    by_builds: HashSet<PathBuf>,
    in_a_row: usize,
}

impl Echoes {
    /// For a change while no build runs, which is one of `count`.
    pub fn note_edit(&mut self, change: Change, count: usize) {
        if let (Change::Saved(file), ..=MAX_SAVES) = (change, count) {
            let digest = Digest::of_file(&file).ok();
            self.by_hand.insert(file, digest);
        }
    }

    /// Whether a save during a build has given new content to a file that a person edits.
    pub fn is_edit(&mut self, file: &Path) -> bool {
        self.by_hand.get_mut(file).is_some_and(|last| {
            let now = Digest::of_file(file).ok();
            std::mem::replace(last, now) != now
        })
    }

    pub fn is_known(&self, change: &Change) -> bool {
        match change {
            Change::Saved(it) | Change::Unsettled(it) | Change::Directory(it) => {
                self.by_builds.contains(it)
            }
            Change::Unknown => false,
        }
    }

    /// Takes what has changed during a build, unless a person has had a part in it.
    pub fn have_gone_on<'a>(&mut self, files: impl Iterator<Item = &'a PathBuf>) -> bool {
        let files: Vec<_> = files.cloned().collect();
        self.in_a_row = if files.is_empty() { 0 } else { self.in_a_row + 1 };
        let have_gone_on = self.in_a_row > MAX_ECHOES;
        self.by_builds.extend(files.into_iter().filter(|_| have_gone_on));
        have_gone_on
    }
}
