//! Ninja's two logs, which hone keeps up so that Ninja and the tools around it can follow hone.

mod build_log;
mod deps_log;
mod lock;
mod writer;

pub use build_log::{BuildLog, Entry, hash_command};
pub use deps_log::{DepsLog, DepsRecord};
pub use writer::LogWriter;

use hone_base::path;
use hone_graph::Graph;
use std::io;
use std::path::Path;

/// Rewrites both logs without their outdated records, and without those of files that are gone.
pub fn recompact(directory: &Path, graph: &Graph) -> io::Result<()> {
    let is_live = |output: &[u8]| {
        graph.find(output).is_some_and(|file| graph.producer(file).is_some())
            || path::from_bytes(output).exists()
    };
    BuildLog::rewrite(directory, Some(graph), |log| {
        log.entries.retain(|(output, _)| is_live(output))
    })?;
    let _lock = lock::Locked::for_replacing(&directory.join(deps_log::NAME));
    DepsLog::load(directory).save(directory, is_live)
}
