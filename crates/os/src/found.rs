//! The result of `stat`, and how it treats symbolic links.

use hone_base::{Stamp, Time};

/// What `stat` found at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Missing,
    /// With the fingerprint of its [`Identity`](hone_base::Identity).
    File(Stamp, u64),
    Directory(Stamp),
    /// A symbolic link to nothing.
    Dangling(Stamp),
    /// A device, a FIFO or a socket: nothing that can be read for a digest.
    Other(Stamp),
    /// The operating system's error number.
    Unreadable(i32),
}

impl Found {
    pub fn stamp(self) -> Option<Stamp> {
        match self {
            Self::File(stamp, _)
            | Self::Directory(stamp)
            | Self::Dangling(stamp)
            | Self::Other(stamp) => Some(stamp),
            Self::Missing | Self::Unreadable(_) => None,
        }
    }

    /// Zero if there is no file.
    pub fn modified(self) -> Time {
        self.stamp().map_or(0, |stamp| stamp.modified)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// A symbolic link is whatever it points to.
    Follow,
    /// A symbolic link exists even if it dangles, and is as new as the newer of itself and its target.
    Count,
}
