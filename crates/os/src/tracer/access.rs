//! What the tracer reports of each system call.

use serde::{Deserialize, Serialize};

/// What a process is about to do. Whether it succeeds is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access<'a> {
    /// The path is absolute, or relative to [`Tracing::directory`](crate::Tracing::directory).
    Path(AccessKind, &'a [u8]),
    /// Something whose effect no path describes. The text completes "the command …".
    Untraceable(&'static str),
    /// The accesses that follow are this thread's. Only with `TraceScope::Effects`.
    Caller(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum AccessKind {
    /// `stat` or `access`.
    Look,
    ReadLink,
    Read,
    Execute,
    List,
    /// Opens a file so that nothing of its old content is left.
    Create,
    /// Makes a link, or is the target of a rename.
    Replace,
    /// Changes a file's content, date or mode, and may keep the rest.
    Edit,
    Append,
    Remove,
    MakeDirectory,
}

impl AccessKind {
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Look | Self::ReadLink | Self::Read | Self::Execute | Self::List)
    }
}
