//! Looks at files on a spare core while the journal is read, which takes only one.

use crate::freshness::links;
use hone_graph::Graph;
use hone_os::{Disk, Found, LocalDisk, machine};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

/// How many files to examine between two checks for cancellation.
const STRIDE: usize = 512;

/// Its results are valid only until something is built.
pub struct Lookahead {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<Vec<Option<Found>>>>,
}

impl Lookahead {
    /// `copy` gives the thread a graph of its own, with the same files as `graph`.
    pub fn start(graph: &Graph, copy: impl FnOnce() -> Option<Graph>) -> Option<Self> {
        let graph = (graph.file_count() > 4 * STRIDE && machine::cores() > 1).then(copy)??;
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let work = move || {
            let (disk, files) = (LocalDisk::new(None), graph.file_ids().collect::<Vec<_>>());
            // Room for the files that the journal will add, so that the result need not be moved.
            let mut found = Vec::with_capacity(2 * files.len());
            for files in files.chunks(STRIDE).take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let request =
                    |index: usize| (graph.path(files[index]), links(&graph, files[index]));
                found.extend(disk.stat_all(files.len(), &request).into_iter().map(Some));
            }
            found
        };
        Some(Self { stop, thread: Some(thread::Builder::new().spawn(work).ok()?) })
    }

    /// Stops the thread, and returns by file id what it has found so far.
    pub(crate) fn finish(mut self) -> Vec<Option<Found>> {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().and_then(|thread| thread.join().ok()).unwrap_or_default()
    }
}

impl Drop for Lookahead {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}
