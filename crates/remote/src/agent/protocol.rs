//! What hone tells its agent on a worker, and what the agent tells it. Both are one program, so
//! these have no version.

use crate::RemoteOutput;
use hone_base::Mapping;
use hone_graph::{QueryKind, Value};
use hone_os::AccessKind;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::path::Path;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    /// For `/bin/sh`.
    #[serde(skip)]
    pub line: String,
    #[serde(skip)]
    pub variables: Vec<(String, String)>,
    /// How long the client waits for it, if not for as long as it takes.
    #[serde(skip)]
    pub patience: Option<std::time::Duration>,
    /// Present if the response is to have a transcript. True if both streams share a pipe.
    pub merges_streams: Option<bool>,
    /// Runs instead if the root of the worker's tree is not `/`. See [`hone_graph::InputScan`].
    pub rooted_line: Option<String>,
    /// Where it runs, from the root of the worker's tree.
    pub directory: String,
    /// The absolute directory to run in, if the command gives the right result nowhere else.
    pub place: Option<String>,
    /// Relative, like the depfile, which is not among them.
    pub outputs: Vec<String>,
    pub depfile: Option<String>,
    pub scope: hone_base::TraceScope,
    /// Inputs with equal content, in sets whose members are one file. A worker may link or copy as
    /// it likes, but compilers and linkers tell files apart by inode.
    pub duplicates: Vec<Vec<Vec<String>>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Response {
    /// The absolute path of the directory where it ran.
    pub directory: Vec<u8>,
    /// Why the rest is of no use. It completes "it ran here, because …".
    pub refusal: Option<String>,
    /// Why the worker can run no command at all.
    pub obstacle: Option<String>,
    pub code: i32,
    pub output: Vec<u8>,
    pub transcript: Option<hone_base::Transcript>,
    pub ms: u32,
    pub accesses: Vec<TracedAccess>,
    /// By paths relative to `directory`.
    pub outputs: Vec<RemoteOutput>,
    /// Whether an output file or the printed text holds the path of `directory`.
    pub names_directory: bool,
    /// The server answered from its cache of earlier runs.
    #[serde(skip)]
    pub was_cached: bool,
}

#[derive(Serialize, Deserialize)]
pub struct TracedAccess {
    pub kind: AccessKind,
    pub path: Vec<u8>,
    /// The value at the command's first access, if it had not changed the path itself.
    pub value: Option<Value>,
}

impl TracedAccess {
    pub fn query_kind(kind: AccessKind) -> QueryKind {
        match kind {
            AccessKind::ReadLink => QueryKind::Link,
            AccessKind::List => QueryKind::Listing,
            _ => QueryKind::Content,
        }
    }
}

/// The value by which a worker reports a large file of its own: it reads the whole compiler for
/// each action, and this is several times faster than SHA-256. It tells a different file, not a forged one, and a worker
/// that would forge one could as well lie about its outputs.
pub fn quick_digest(file: &Path) -> io::Result<Value> {
    Ok(Value::of(xxhash_rust::xxh3::xxh3_128(&Mapping::whole(&File::open(file)?)?).to_le_bytes()))
}
