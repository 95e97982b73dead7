//! Getting an action's result from a server: out of its cache, or from one of its workers.
//!
//! Nothing touches an action's outputs until the scheduler says so. That lets a core of this machine
//! race a slow server for them.

mod comparison;
mod delivery;
mod execution;
mod gate;
mod inputs;
mod offer;
mod placeholders;

pub use delivery::{Delivery, describe_products};
pub use execution::{Executed, Request};
pub use placeholders::fetch_placeholders;

use crate::job::{Done, Tools};
use foldhash::{HashMap, HashSet};
use gate::Gate;
use hone_exec::machine;
use hone_exec::remote::{Cancel, Fault, Remote};
use hone_graph::Digest;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Puts a result in place. The error completes "it ran here, because …".
pub type Arrival = Box<dyn FnOnce(&Tools) -> Result<Done, String> + Send>;

/// The work of a pure action, which may be done in any of three ways.
pub trait Task: Send + Sync {
    fn run(&self, tools: &Tools) -> Done;

    /// In the store first, and then in the server's cache.
    fn look_up(self: Arc<Self>, trip: &Trip<'_>) -> Result<Option<Arrival>, Fault>;

    fn may_execute(&self) -> bool;

    fn execute(self: Arc<Self>, trip: &Trip<'_>) -> Result<Arrival, Fault>;
}

/// One thread's dealings with the server, for one action.
pub struct Trip<'a> {
    pub tools: &'a Tools,
    pub cluster: &'a Cluster,
    pub cancel: &'a Cancel,
}

pub struct Cluster {
    pub remote: Arc<dyn Remote>,
    /// A thousand actions may be in flight, but only a few need compete for cores and descriptors.
    pub gate: Gate,
    lessons: Mutex<Lessons>,
    /// By SHA-256, for the large files of the toolchain.
    quick_digests: Mutex<HashMap<Digest, u128>>,
    /// Held while placeholders are replaced, so that none is replaced under a reader.
    fetching: Mutex<()>,
}

/// What this build has found out about the workers, so that later actions need fewer tries.
#[derive(Default)]
struct Lessons {
    /// Paths that some command wanted, and that its forecast had missed.
    wanted: BTreeSet<Vec<u8>>,
    missing_programs: HashSet<Vec<u8>>,
    /// They do not mount the tree of inputs as `/`, so nothing can be put at an absolute path.
    root_is_elsewhere: bool,
    agreements: usize,
    differences: usize,
}

impl Cluster {
    pub fn new(remote: Arc<dyn Remote>) -> Self {
        let (lessons, quick_digests, fetching) = Default::default();
        Self { remote, gate: Gate::new(2 * machine::cores()), lessons, quick_digests, fetching }
    }

    fn lessons(&self) -> MutexGuard<'_, Lessons> {
        lock(&self.lessons)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
