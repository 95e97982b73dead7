//! What `stat` says about a file, and when that can stand for its content.

use serde::{Deserialize, Serialize};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Nanoseconds since the Unix epoch.
pub type Time = i64;

const SECOND: Time = 1_000_000_000;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(C)]
pub struct Stamp {
    /// Always positive, as in Ninja's logs, where zero stands for a missing file.
    pub modified: Time,
    /// The inode's change time, which no program can set back.
    pub changed: Time,
    pub size: u64,
}

impl Stamp {
    /// For keys.
    pub fn to_bytes(self) -> Vec<u8> {
        [self.modified.to_le_bytes(), self.changed.to_le_bytes(), self.size.to_le_bytes()].concat()
    }

    /// Each time is seconds and nanoseconds.
    pub fn new(modified: (i64, i64), changed: (i64, i64), size: u64) -> Self {
        let time =
            |(seconds, nanos): (i64, i64)| seconds.saturating_mul(SECOND).saturating_add(nanos);
        Self { modified: time(modified).max(1), changed: time(changed), size }
    }

    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self::from(&fs::metadata(path)?))
    }

    pub fn now() -> Time {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as Time)
    }

    /// How long after `now` a second write could still leave this very stamp: one tick of the
    /// file system's clock. Content read after that is vouched for by the stamp.
    pub fn unsettled_for(&self, now: Time) -> Duration {
        let whole_seconds = self.changed % SECOND == 0;
        let tick = if whole_seconds { 2 * SECOND } else { SECOND / 90 };
        Duration::from_nanos(self.changed.saturating_add(tick).saturating_sub(now).max(0) as u64)
    }

    pub fn is_settled(&self, now: Time) -> bool {
        self.unsettled_for(now).is_zero()
    }
}

/// One state of one file. Two files that were written in one tick differ by their inodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity([u64; 5]);

impl Identity {
    pub fn new(device: u64, inode: u64, Stamp { modified, changed, size }: Stamp) -> Self {
        Self([device, inode, modified as u64, changed as u64, size])
    }

    pub fn of(metadata: &Metadata) -> Self {
        Self::new(metadata.dev(), metadata.ino(), metadata.into())
    }

    /// For keys.
    pub fn to_bytes(self) -> [[u8; 8]; 5] {
        self.0.map(u64::to_le_bytes)
    }

    /// Never zero, which means that there is no fingerprint.
    pub fn fingerprint(self) -> u64 {
        crate::checksum(self.to_bytes().as_flattened()).max(1)
    }
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        Self::new(
            (metadata.mtime(), metadata.mtime_nsec()),
            (metadata.ctime(), metadata.ctime_nsec()),
            metadata.size(),
        )
    }
}
