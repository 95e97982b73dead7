//! What hone tells its agent on a worker, and what the agent tells it. Both are one program, so
//! these have no version.

use super::Product;
use crate::Access;
use hone_graph::{Digest, Mapping};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::path::Path;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Order {
    /// For `/bin/sh`.
    #[serde(skip)]
    pub line: String,
    #[serde(skip)]
    pub variables: Vec<(String, String)>,
    /// Runs instead if the root of the worker's tree is not `/`. See [`hone_graph::Forecast`].
    pub rooted_line: Option<String>,
    /// Where it runs, from the root of the worker's tree.
    pub directory: String,
    /// Present if the command will give the right result nowhere else.
    pub place: Option<String>,
    /// Relative, like the depfile, which is not among them.
    pub outputs: Vec<String>,
    pub depfile: Option<String>,
    pub scope: hone_graph::Scope,
    /// Inputs with equal content, in sets whose members are one file. A worker may link or copy as
    /// it likes, but compilers and linkers tell files apart by inode.
    pub twins: Vec<Vec<Vec<String>>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// The absolute path of the directory where it ran.
    pub directory: Vec<u8>,
    /// Why the rest is of no use. It completes "it ran here, because …".
    pub refusal: Option<String>,
    /// Why the worker can run no command at all.
    pub obstacle: Option<String>,
    pub code: i32,
    pub output: Vec<u8>,
    pub ms: u32,
    pub steps: Vec<Step>,
    /// By paths relative to `directory`.
    pub products: Vec<Product>,
    /// Whether a product or the output holds the path of `directory`.
    pub names_directory: bool,
    /// The server had it from an earlier run.
    #[serde(skip)]
    pub was_cached: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub verb: Verb,
    pub path: Vec<u8>,
    /// What it found, the first time that it asked about a path that it had not changed.
    pub glimpse: Option<Glimpse>,
}

/// The kinds of [`Access`] that name a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Verb {
    Look,
    ReadLink,
    Read,
    Execute,
    List,
    Create,
    Replace,
    Edit,
    Append,
    Remove,
    MakeDirectory,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Glimpse {
    Absent,
    Directory,
    File(Digest),
    /// By [`quick_digest`]: a worker reads the whole compiler for each action.
    LargeFile(u128),
    /// The digest of a link's text, or of the names in a directory.
    Value(Digest),
    Other,
}

impl Verb {
    /// The error is what [`Access::Beyond`] says.
    pub fn of(access: Access<'_>) -> Result<(Self, &[u8]), &'static str> {
        Ok(match access {
            Access::Look(file) => (Self::Look, file),
            Access::ReadLink(file) => (Self::ReadLink, file),
            Access::Read(file) => (Self::Read, file),
            Access::Execute(file) => (Self::Execute, file),
            Access::List(file) => (Self::List, file),
            Access::Create(file) => (Self::Create, file),
            Access::Replace(file) => (Self::Replace, file),
            Access::Edit(file) => (Self::Edit, file),
            Access::Append(file) => (Self::Append, file),
            Access::Remove(file) => (Self::Remove, file),
            Access::MakeDirectory(file) => (Self::MakeDirectory, file),
            Access::Beyond(what) => return Err(what),
        })
    }

    pub fn on(self, file: &[u8]) -> Access<'_> {
        match self {
            Self::Look => Access::Look(file),
            Self::ReadLink => Access::ReadLink(file),
            Self::Read => Access::Read(file),
            Self::Execute => Access::Execute(file),
            Self::List => Access::List(file),
            Self::Create => Access::Create(file),
            Self::Replace => Access::Replace(file),
            Self::Edit => Access::Edit(file),
            Self::Append => Access::Append(file),
            Self::Remove => Access::Remove(file),
            Self::MakeDirectory => Access::MakeDirectory(file),
        }
    }

    pub fn changes(self) -> bool {
        !matches!(self, Self::Look | Self::ReadLink | Self::Read | Self::Execute | Self::List)
    }
}

/// Several times faster than SHA-256. It tells a different file, not a forged one, and a worker
/// that would forge one could as well lie about its outputs.
pub fn quick_digest(file: &Path) -> io::Result<u128> {
    Ok(xxhash_rust::xxh3::xxh3_128(&Mapping::whole(&File::open(file)?)?))
}
