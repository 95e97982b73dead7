//! One build: `plan` finds what may have to run, and `run` runs it.
//!
//! Planning predicts which actions are out of date. Each is judged again once its inputs are
//! ready, which is how an unchanged output spares all that depends on it.

mod by_content;
mod declared;
mod errands;
mod finish;
mod launch;
mod placeholders;
mod progress;
mod rescan;
mod scan;
mod schedule;
mod stages;
mod staleness;
#[cfg(test)]
mod tests;
mod tracing;

use crate::file_states::{FileStates, Status};
use crate::queue::Queue;
use crate::reason::Reason;
use crate::{BuildError, Journal, Limits, Lookahead, Sink};
use by_content::Checks;
use foldhash::{HashMap, HashSet};
use hone_exec::remote::Remote;
use hone_exec::{Disk, Observer, Runner};
use hone_graph::{ActionId, FileId, FrontEnd, Graph};
use hone_store::Store;
use placeholders::Placeholders;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Settings {
    /// Report each command as if it had succeeded, and run none.
    pub dry_run: bool,
    pub explain: bool,
    /// Run every pure action, and compare what it gives with what it gave before.
    pub check: bool,
    /// Start nothing more once this many actions have failed.
    pub failures_allowed: usize,
    pub keep_response_files: bool,
    /// Let compilers and linkers believe that they print to a terminal.
    pub colour: bool,
    /// Give every command but a stage's hone's own streams, as if it were in the console pool.
    pub shares_streams: bool,
    /// Record the content of every source, since another tool has built from them.
    pub adopts_sources: bool,
    /// Order actions by recorded durations, not only by the shape of the graph.
    pub use_durations: bool,
    /// Leave no output on a server, and take one that is there for missing.
    pub downloads_all: bool,
    /// The instant from which the times of events are counted.
    pub epoch: Instant,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            dry_run: false,
            explain: false,
            check: false,
            failures_allowed: 1,
            keep_response_files: false,
            colour: false,
            shares_streams: false,
            adopts_sources: false,
            use_durations: true,
            downloads_all: false,
            epoch: Instant::now(),
        }
    }
}

/// What is needed only if there is something to run.
pub struct Resources {
    pub runner: Arc<dyn Runner>,
    pub store: Option<Arc<Store>>,
    pub remote: Option<Arc<dyn Remote>>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Unvisited,
    /// On the scan's stack.
    Visiting,
    /// Nothing to do, and nothing to wait for.
    Current,
    Waiting,
    Queued,
    Running,
    /// Has begun, and waits for its stages or is queued again after them.
    Staged,
    Done,
    Failed,
}

#[derive(Clone, Copy, Default)]
struct Node {
    state: State,
    /// Announced as an action that will run.
    expected: bool,
    /// What it discovered last time is not to be trusted. `Build::distrusted` says why.
    distrusted: bool,
    /// Its inputs are in `Build::readers`.
    indexed: bool,
    /// Counts its scans. A wait from an earlier scan is void.
    generation: u32,
    waits: u32,
    /// One more than the index in `Build::waits` of the latest wait for this action, or zero.
    last_wait: u32,
    /// The length of the longest path from here to a target.
    priority: u64,
}

/// A link in the list of those who wait for one action.
#[derive(Clone, Copy)]
struct Wait {
    waiter: ActionId,
    generation: u32,
    previous: u32,
}

pub struct Build<'a> {
    graph: &'a mut Graph,
    journal: &'a mut Journal,
    front_end: &'a mut dyn FrontEnd,
    disk: &'a dyn Disk,
    observer: Arc<Observer>,
    sink: &'a mut dyn Sink,
    settings: Settings,
    checks: Checks,
    placeholders: Placeholders,
    files: FileStates<'a>,
    nodes: Vec<Node>,
    waits: Vec<Wait>,
    /// The targets, and the validations met on the way to them.
    roots: Vec<FileId>,
    /// Actions that wait for nothing any longer, and have yet to be judged again.
    unblocked: VecDeque<ActionId>,
    queue: Queue,
    /// How many actions are neither current nor over.
    unfinished: usize,
    /// How many of those are expected to run a command.
    expected: usize,
    distrusted: HashMap<ActionId, Reason>,
    /// The inputs read from depfiles that stay on disk.
    listed: HashMap<ActionId, Vec<FileId>>,
    /// Files to expand as soon as they are up to date.
    awaited_expansions: HashSet<FileId>,
    expanded: HashSet<FileId>,
    /// Files that were taken for sources, and have since gained a producer.
    misjudged: Vec<FileId>,
    /// By file, the actions that read it. Empty until a running build has misjudged a file.
    readers: Vec<Vec<ActionId>>,
}

impl<'a> Build<'a> {
    pub fn new(
        graph: &'a mut Graph,
        journal: &'a mut Journal,
        front_end: &'a mut dyn FrontEnd,
        disk: &'a dyn Disk,
        observer: Arc<Observer>,
        sink: &'a mut dyn Sink,
        settings: Settings,
    ) -> Self {
        Self {
            queue: Queue::new(graph),
            nodes: vec![Node::default(); graph.action_count()],
            files: FileStates::new(disk, settings.adopts_sources),
            graph,
            journal,
            front_end,
            disk,
            observer,
            sink,
            settings,
            checks: Checks::default(),
            placeholders: Placeholders::default(),
            waits: Vec::new(),
            roots: Vec::new(),
            unblocked: VecDeque::new(),
            unfinished: 0,
            expected: 0,
            distrusted: HashMap::default(),
            listed: HashMap::default(),
            awaited_expansions: HashSet::default(),
            expanded: HashSet::default(),
            misjudged: Vec::new(),
            readers: Vec::new(),
        }
    }

    pub fn graph(&self) -> &Graph {
        self.graph
    }

    /// Returns whether any command is expected to run.
    pub fn plan(
        &mut self,
        targets: &[FileId],
        lookahead: Option<Lookahead>,
    ) -> Result<bool, BuildError> {
        self.stat_all_reachable(targets, lookahead);
        self.roots = targets.to_vec();
        let scanned = self.scan_roots();
        self.journal.save_witnesses(self.graph);
        if (scanned.is_err() || self.expected > 0) && !self.graph.verify_recipes() {
            return Err(BuildError::DamagedSnapshot);
        }
        scanned.map(|()| self.expected > 0)
    }

    /// After `plan`, whether `file` is expected to change; after `run`, whether it did.
    pub fn changes(&self, file: FileId) -> bool {
        self.files.status[file.index()] == Status::Dirty
    }

    /// After `plan`, why `file` is expected to change, traced back to the first cause.
    pub fn first_cause(&self, mut file: FileId) -> Option<String> {
        loop {
            match self.staleness(self.graph.producer(file)?).err()? {
                Reason::InputDirty(input) => file = input,
                reason => return Some(reason.describe(self.graph)),
            }
        }
    }

    /// Makes room for the files and actions that the graph has gained.
    fn grow(&mut self) {
        self.files.grow(self.graph);
        self.nodes.resize(self.graph.action_count(), Node::default());
    }

    fn node(&mut self, action: ActionId) -> &mut Node {
        &mut self.nodes[action.index()]
    }

    fn now_ms(&self) -> u64 {
        self.settings.epoch.elapsed().as_millis() as u64
    }
}
