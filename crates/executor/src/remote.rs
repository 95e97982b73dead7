//! Getting a task's result from a server: out of its cache, or from one of its workers.
//!
//! Nothing touches the task's outputs until the dispatcher says so. That lets a core of this machine
//! race a slow server for them.

mod allowlist;
mod call;
mod cluster;
mod comparison;
mod deferred;
mod download;
mod execution;
mod input_tree;
mod review;
mod semaphore;

pub use call::RemoteCall;
pub use cluster::Cluster;
pub use deferred::materialize_deferred;
pub use download::{DownloadedOutputs, describe_outputs, describe_stored};
pub use execution::{Executed, RemoteAction};
pub use review::stray_output;

use crate::{ActionResult, Executor, Task};

/// A result that has been found or downloaded. Calling it puts the outputs in place.
pub type PendingResult = Box<dyn FnOnce(&Executor, &Task) -> std::io::Result<ActionResult> + Send>;
