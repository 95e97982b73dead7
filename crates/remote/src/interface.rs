//! The interface through which the executor shares results and has commands run elsewhere.

use crate::{Blob, RemoteOutput, Request, Response};
use hone_base::{Cancel, Digest};
use hone_graph::Query;
use hone_store::{Mode, NewFile};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

/// Called from many threads at once. Every call but `share` blocks.
pub trait Remote: Send + Sync {
    fn policy(&self) -> &Policy;

    /// The results that are kept under `key`, the newest first.
    fn look_up(&self, key: Digest, cancel: &Cancel) -> Result<Vec<SharedResult>, RemoteError>;

    /// Starts to upload a result, whose files are at their paths unless the server has them.
    /// One that `is_new` is sent even if it is listed already, since it may have lost a file.
    fn share(&self, key: Digest, result: SharedResult, files: Vec<Upload>, is_new: bool);

    /// Creates each file, and has checked it against its digest if it returns `Ok`.
    fn fetch(&self, wanted: &[Download], cancel: &Cancel) -> Result<(), RemoteError>;

    /// Asks that blobs be kept for a while longer.
    fn keep(&self, blobs: &[Blob], cancel: &Cancel) -> Result<(), RemoteError>;

    /// Whether it is worth calling `execute`, as far as is known.
    fn executes(&self) -> bool;

    /// Whether the server keeps what its workers make, and nothing that its clients send.
    fn has_only_workers_results(&self) -> bool;

    /// Has the agent carry out a request.
    fn execute(
        &self,
        request: &Request,
        inputs: &[Input],
        freshness: Freshness,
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

/// Whether the response to an earlier run of the same request will do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Freshness {
    #[default]
    Any,
    Fresh,
    /// Nothing is run. With no earlier response, the request is `Unfit`.
    Cached,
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
    /// The server can do nothing for this action, though it may for others. It completes "it ran here, because …".
    Unfit(String),
    /// The server has failed, and no more calls of this kind are made.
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

impl Download {
    pub(crate) fn create(&self) -> Result<NewFile, RemoteError> {
        NewFile::with_mode(&self.to, self.mode).map_err(Self::unwritable)
    }

    pub(crate) fn commit(&self, file: NewFile) -> Result<(), RemoteError> {
        file.close_as(self.mode).commit().map_err(Self::unwritable)
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<(), RemoteError> {
        let mut file = self.create()?;
        file.write_all(bytes).map_err(Self::unwritable)?;
        self.commit(file)
    }

    pub(crate) fn unwritable(error: io::Error) -> RemoteError {
        RemoteError::Unfit(format!("a download could not be written: {error}"))
    }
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
