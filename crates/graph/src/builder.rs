//! How a front end has work done, knowing nothing of scheduling or the store.

use crate::Query;
use crate::{FileId, Graph, Prepared};
use hone_base::Digest;
use hone_base::{Error, MessageSink};
use std::path::Path;
use std::sync::Arc;

pub trait Builder {
    /// Brings `targets` up to date.
    fn build(&mut self, graph: &mut Graph, targets: &[FileId]) -> Result<(), Error>;
}

/// Actions that are all to run, and that name no files, such as tests or the builds of packages.
pub struct ActionList<'a> {
    /// For each action, the indexes of the actions that must succeed before it.
    pub needs: Vec<Vec<usize>>,
    /// Called with an action's index when the action is about to start.
    pub prepare: &'a mut dyn FnMut(usize) -> Prepared,
    pub max_jobs: usize,
    /// Whether the rest still run after one has failed.
    pub keeps_going: bool,
    /// Whether the processes of the actions may take further job slots.
    pub shares_job_slots: bool,
}

pub trait ListRunner {
    /// Whether there will be job slots for a list to share.
    fn has_job_slots(&self) -> bool;

    fn file_cache(&self) -> Arc<dyn FileCache>;

    /// Returns false if the user has interrupted. The failure of an action is no error.
    fn run_all(&self, list: ActionList<'_>, messages: &mut dyn MessageSink) -> Result<bool, Error>;
}

/// The store and the shared cache, for a file that no action makes. A fault is only a miss.
pub trait FileCache: Send + Sync {
    /// Makes `to` from an entry whose facts hold, and returns that entry's note.
    fn restore(&self, key: Digest, to: &Path) -> Option<Vec<u8>>;

    /// The file serves wherever `queries` have the answers that they have here.
    fn keep(&self, key: Digest, queries: Vec<Query>, file: &Path, note: Vec<u8>);

    /// Starts to add what the store has under `key` to the shared cache.
    fn share(&self, key: Digest);

    /// Waits for uploads, and returns whether they are over.
    fn settle(&self, patience: std::time::Duration) -> bool;

    /// Whether there is a store or a shared cache at all.
    fn is_in_use(&self) -> bool;

    fn take_warning(&self) -> Option<String>;
}
