//! Content on a server, and the outputs that refer to it.

use hone_base::Digest;
use hone_store::{Content, Mode};
use serde::{Deserialize, Serialize};

/// Content as a server names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

impl Blob {
    pub fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), size: bytes.len() as u64 }
    }
}

/// What a command has left at one path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoteOutput {
    pub path: Vec<u8>,
    pub content: Content,
    pub size: u64,
    /// For a depfile, which is always wanted, and is rewritten as soon as it has been read.
    pub inline: Option<Vec<u8>>,
}

impl RemoteOutput {
    /// What has to be fetched for it.
    pub fn blob(&self) -> Option<(Blob, Mode)> {
        match self.content {
            Content::File(digest, mode) if self.inline.is_none() => {
                Some((Blob { digest, size: self.size }, mode))
            }
            _ => None,
        }
    }
}
