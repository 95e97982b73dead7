//! The interface through which the executor shares results and has commands run elsewhere.

use crate::{Blob, RemoteOutput, Request, Response};
use hone_base::{Cancel, Digest};
use hone_graph::Query;
use hone_store::Mode;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;

/// Called from many threads at once. Every call but `share` blocks.
pub trait Remote: Send + Sync {
    fn policy(&self) -> &Policy;

    /// The results that are kept under `key`, the newest first.
    fn look_up(&self, key: Digest, cancel: &Cancel) -> Result<Vec<SharedResult>, RemoteError>;

    /// Starts to upload a result, whose files are at their paths unless the server has them.
    fn share(&self, key: Digest, result: SharedResult, files: Vec<Upload>);

    /// Creates each file, and has checked it against its digest if it returns `Ok`.
    fn fetch(&self, wanted: &[Download], cancel: &Cancel) -> Result<(), RemoteError>;

    /// Asks that blobs be kept for a while longer.
    fn keep(&self, blobs: &[Blob], cancel: &Cancel) -> Result<(), RemoteError>;

    /// Whether it is worth calling `execute`, as far as is known.
    fn executes(&self) -> bool;

    /// Has the agent carry out a request. Unless it `is_fresh`, an earlier response will do.
    fn execute(
        &self,
        request: &Request,
        inputs: &[Input],
        is_fresh: bool,
        cancel: &Cancel,
    ) -> Result<Response, RemoteError>;

    /// Runs nothing more, and warns of `reason`.
    fn stop_executing(&self, reason: String);

    /// Only the first warning is kept, since one cause tends to bring many.
    fn warn(&self, warning: String);

    fn take_warning(&self) -> Option<String>;

    /// Waits for uploads and cancellations, and returns whether they are over.
    fn settle(&self, patience: Duration) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemoteMode {
    Cache,
    Hybrid,
    /// All that can run remotely does, and a failure of the server is an error.
    Remote,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: RemoteMode,
    /// The most actions that may be with the cluster at once.
    pub jobs: usize,
    pub runs_links: bool,
    pub is_read_only: bool,
    /// How long the server may keep silent.
    pub patience: Duration,
    /// How long the server has an action to itself before an idle core may race it.
    pub head_start: Duration,
    /// The real paths of files that hold credentials.
    pub private_files: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RemoteError {
    Cancelled,
    /// The server has lost a blob, or has damaged it.
    Gone,
    /// This action cannot run remotely, though others may. It completes "it ran here, because …".
    Unfit(String),
    Server(String),
}

/// As a [`hone_store::CacheEntry`]. It has no paths if the inputs were declared.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedResult {
    pub queries: Vec<(Query, u32)>,
    pub id: Digest,
    pub outputs: Vec<RemoteOutput>,
    pub diagnostics: Vec<u8>,
}

pub type Upload = (Blob, PathBuf);

#[derive(Clone)]
pub struct Download {
    pub blob: Blob,
    pub to: PathBuf,
    pub mode: Mode,
}

pub struct Input {
    /// From the root of the worker's tree, with no `.` or `..` in it.
    pub path: String,
    /// `None` for a directory.
    pub file: Option<InputFile>,
}

#[derive(Clone)]
pub struct InputFile {
    pub blob: Blob,
    pub is_executable: bool,
    /// `None` if only the server has it.
    pub source: Option<PathBuf>,
}
