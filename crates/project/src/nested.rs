//! Has the builds that a build starts, such as that of CMake's `ExternalProject`, use hone as their Ninja.

use crate::checkout::point;
use bstr::ByteSlice;
use hone_base::layout::STATE_DIRECTORY;
use hone_base::{Environment, path};
use hone_graph::Graph;
use std::ffi::OsString;
use std::path::Path;

/// Whether the graph has the last stamp of an `ExternalProject`.
pub fn has_external_projects(graph: &Graph) -> bool {
    let is_stamp = |file: &[u8]| file.ends_with(b"-complete") && file.contains_str("CMakeFiles/");
    graph.actions().any(|action| action.output_paths().take(1).any(is_stamp))
}

/// A `PATH` on which `ninja` is `program`, by a link in the current directory. An inner generator
/// is not told of the outer one's Ninja, and looks for its own.
pub fn search_path_with(environment: &Environment, program: &Path) -> std::io::Result<OsString> {
    let directory = environment.directory.join(STATE_DIRECTORY).join("bin");
    point(&directory.join("ninja"), program)?;
    let rest = environment.variable("PATH").unwrap_or_default();
    Ok(path::from_bytes(&[path::to_bytes(&directory), b":", rest].concat()).into())
}
