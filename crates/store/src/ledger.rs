//! The ledger: how large the store is thought to be, and what it has done for builds.
//! It is the only file that is changed in place, under a lock, and losing it loses no result.

use crate::Store;
use crate::store::{LEDGER, decode, encode};
use hone_base::Digest;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering;

/// A ledger of another format is started again.
const FORMAT: &[u8] = b"ledger 2";
const MAX_REFUSALS: usize = 50;
/// What a file is taken to occupy at least.
pub(crate) const BLOCK: u64 = 4096;
/// A build that is killed leaves up to this much uncounted, until the next collection.
const LARGEST_UNCOUNTED: u64 = 32 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Statistics {
    pub restored: u64,
    /// The commands that ran, and whose results could be kept.
    pub missed: u64,
    /// The misses for which another checkout or build directory had a result.
    pub missed_by_place: u64,
    pub uncacheable: u64,
    /// Those that took longest come first.
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: String,
    /// The programs that could be listed as generators, to have these commands cached.
    pub programs: Vec<String>,
    pub count: u64,
    /// The time that all of them took.
    pub ms: u64,
    /// The output of the latest such command.
    pub example: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// `None` until the store has been measured.
    pub size: Option<u64>,
    statistics: Statistics,
}

impl Statistics {
    pub fn refuse(&mut self, new: Refusal) {
        self.uncacheable += new.count;
        let is_same = |it: &&mut Refusal| it.reason == new.reason && it.programs == new.programs;
        if let Some(same) = self.refusals.iter_mut().find(is_same) {
            *same = Refusal { count: same.count + new.count, ms: same.ms + new.ms, ..new };
            return;
        }
        // The cheapest gives way, so that a new reason is always shown.
        if self.refusals.len() == MAX_REFUSALS {
            self.rank_refusals();
            self.refusals.pop();
        }
        self.refusals.push(new);
    }

    fn rank_refusals(&mut self) {
        self.refusals.sort_by_key(|refusal| Reverse((refusal.ms, refusal.count)));
    }

    fn add(&mut self, other: &Self) {
        let uncacheable = self.uncacheable + other.uncacheable;
        other.refusals.iter().for_each(|refusal| self.refuse(refusal.clone()));
        self.rank_refusals();
        self.restored += other.restored;
        self.missed += other.missed;
        self.missed_by_place += other.missed_by_place;
        self.uncacheable = uncacheable;
    }
}

pub fn statistics(store: &Store) -> Statistics {
    let read = || {
        store.open().ok()?;
        let mut file = File::open(store.root().join(LEDGER)).ok()?;
        let _ = file.lock_shared();
        let ledger = load(&mut file);
        let _ = file.unlock();
        ledger
    };
    read().unwrap_or_default().statistics
}

pub fn zero_statistics(store: &Store) -> io::Result<()> {
    change_ledger(store, |ledger| ledger.statistics = Statistics::default())
}

/// Tells the ledger of a build, and collects the store if it has outgrown its limit.
pub fn settle(store: &Store, statistics: &Statistics) -> io::Result<()> {
    let added = store.added.swap(0, Ordering::Relaxed);
    if added + statistics.restored + statistics.missed + statistics.uncacheable == 0 {
        return Ok(());
    }
    let size = change_ledger(store, |ledger| {
        ledger.statistics.add(statistics);
        ledger.size = ledger.size.map(|size| size + added);
        ledger.size
    })?;
    match size {
        Some(size) if size <= store.limit => Ok(()),
        _ => crate::eviction::collect_in_passing(store),
    }
}

pub(crate) fn count_added(store: &Store, bytes: u64) {
    let bytes = bytes.next_multiple_of(BLOCK);
    let added = store.added.fetch_add(bytes, Ordering::Relaxed) + bytes;
    if added > LARGEST_UNCOUNTED.min(store.limit / 8) {
        // The end of the build tries again, and reports any failure.
        let _ = settle(store, &Statistics::default());
    }
}

pub(crate) fn change_ledger<T>(
    store: &Store,
    change: impl FnOnce(&mut Ledger) -> T,
) -> io::Result<T> {
    store.open()?;
    let path = store.root().join(LEDGER);
    let mut file =
        File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    // The lock is skipped on a file system that has none.
    let _ = file.lock();
    let mut ledger = load(&mut file).unwrap_or_default();
    let result = change(&mut ledger);
    let written = encode(Digest::of(FORMAT), &ledger).and_then(|bytes| {
        file.write_all_at(&bytes, 0).and_then(|()| file.set_len(bytes.len() as u64))
    });
    // Closing would not release the lock: a command that is starting holds a copy of the descriptor.
    let _ = file.unlock();
    written.map(|()| result)
}

fn load(file: &mut File) -> Option<Ledger> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    decode(Digest::of(FORMAT), &bytes)
}
