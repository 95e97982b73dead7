//! Gathers the watcher's events into the cause of the next build.

use super::scope::{Relevance, Scope};
use hone_graph::FileId;
use hone_os::Change;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// More than an editor saves at once.
pub const MAX_SAVES: usize = 8;

#[derive(Default)]
pub struct Changes {
    /// The changed files, each with whether its last event was a completed save.
    pub files: BTreeMap<PathBuf, bool>,
    /// The watched directories have to be scanned again.
    pub needs_rescan: bool,
    has_lost_events: bool,
}

impl Changes {
    /// Returns whether the change counts. With `only_sources`, files that hone's own commands may
    /// have written do not.
    pub fn on_event(&mut self, change: Change, scope: &Scope, only_sources: bool) -> bool {
        let (file, is_whole) = match change {
            Change::Unknown => {
                (self.needs_rescan, self.has_lost_events) = (true, true);
                return true;
            }
            Change::Directory(directory) if scope.follows(&directory) => {
                self.needs_rescan = true;
                let counts = !only_sources || scope.has_sources_in(&directory);
                self.files.extend(counts.then_some((directory, false)));
                return counts;
            }
            Change::Directory(_) => return false,
            Change::Saved(file) => (file, true),
            Change::Unsettled(file) => (file, false),
        };
        let counts = match scope.relevance(&file) {
            Relevance::None => false,
            Relevance::Possible => !only_sources,
            Relevance::Source => true,
        };
        // An editor's temporary file has come and gone.
        if !is_whole
            && scope.ids(&file).is_empty()
            && !file.exists()
            && self.files.remove(&file).is_some()
        {
            return counts;
        }
        self.files.extend(counts.then_some((file, is_whole)));
        counts
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && !self.has_lost_events
    }

    /// The files, if they are a few that the graph has, and nothing more is expected.
    pub fn plain_saves(&self, scope: &Scope) -> Option<Vec<FileId>> {
        let is_plain =
            |(file, &is_whole): (&PathBuf, &bool)| is_whole && !scope.ids(file).is_empty();
        let are_plain = (1..=MAX_SAVES).contains(&self.files.len())
            && !self.has_lost_events
            && self.files.iter().all(is_plain)
            && !scope.is_being_switched();
        are_plain.then(|| self.files.keys().flat_map(|file| scope.ids(file)).copied().collect())
    }

    pub fn describe(&self, scope: &Scope) -> String {
        match (self.files.keys().next().map(|it| scope.shown(it).display()), self.files.len()) {
            (Some(first), 1) if !self.has_lost_events => format!("{first} changed"),
            (Some(first), count) if !self.has_lost_events => {
                format!("{first} and {} more changed", count - 1)
            }
            _ => "too much changed to follow, so everything is looked at again".into(),
        }
    }
}
