//! How a front end has work done, knowing nothing of scheduling or the store.

use crate::{FileId, Graph, Prepared};
use hone_base::{Error, MessageSink};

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

    /// Returns false if the user has interrupted. The failure of an action is no error.
    fn run_all(&self, list: ActionList<'_>, messages: &mut dyn MessageSink) -> Result<bool, Error>;
}
