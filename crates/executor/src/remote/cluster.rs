//! The server of a build, and what the build has learned of its workers.

use super::semaphore::Semaphore;
use foldhash::{HashMap, HashSet};
use hone_base::{Digest, Time, lock, path};
use hone_graph::Value;
use hone_os::machine;
use hone_remote::{Remote, quick_digest};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

pub struct Cluster {
    pub remote: Arc<dyn Remote>,
    /// A thousand actions may be in flight, but only a few need compete for cores and descriptors.
    pub local_work: Semaphore,
    /// Held while deferred outputs are downloaded, so that none is replaced under a reader.
    /// It has the content of each that has been, and the time of its arrival.
    pub downloaded: Mutex<HashSet<(Digest, Time)>>,
    knowledge: Mutex<WorkerKnowledge>,
    /// By SHA-256, for the large files of the toolchain.
    quick_digests: Mutex<HashMap<Digest, Value>>,
}

/// What this build has found out about the workers, so that later actions need fewer tries.
#[derive(Default)]
pub struct WorkerKnowledge {
    /// Paths that some command wanted, and that its input scan had missed.
    pub wanted: BTreeSet<Vec<u8>>,
    pub missing_programs: HashSet<Vec<u8>>,
    /// The workers do not mount the tree of inputs as `/`, so nothing can be put at an absolute path.
    pub root_is_elsewhere: bool,
    pub agreements: usize,
    pub differences: usize,
}

impl Cluster {
    pub fn new(remote: Arc<dyn Remote>) -> Self {
        let (knowledge, quick_digests, downloaded) = Default::default();
        let local_work = Semaphore::new(2 * machine::cores());
        Self { remote, local_work, downloaded, knowledge, quick_digests }
    }

    pub fn knowledge(&self) -> MutexGuard<'_, WorkerKnowledge> {
        lock(&self.knowledge)
    }

    /// The value that a worker would report for the large file `name`, which has this digest here.
    pub fn quick_digest(&self, name: &[u8], digest: Digest) -> Option<Value> {
        let mut known = lock(&self.quick_digests);
        if let Some(&quick) = known.get(&digest) {
            return Some(quick);
        }
        let quick = quick_digest(path::from_bytes(name)).ok()?;
        Some(*known.entry(digest).or_insert(quick))
    }
}
