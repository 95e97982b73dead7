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
    /// The commonest first.
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: String,
    pub count: u64,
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
    pub fn refuse(&mut self, reason: &str, count: u64, example: impl FnOnce() -> String) {
        self.uncacheable += count;
        match self.refusals.iter().position(|refusal| refusal.reason == reason) {
            Some(index) => self.refusals[index].count += count,
            None => {
                // The rarest gives way, so that a new reason is always shown.
                if self.refusals.len() == MAX_REFUSALS {
                    self.refusals.sort_by_key(|refusal| Reverse(refusal.count));
                    self.refusals.pop();
                }
                self.refusals.push(Refusal { reason: reason.into(), count, example: example() });
            }
        }
    }

    fn add(&mut self, other: &Self) {
        let uncacheable = self.uncacheable + other.uncacheable;
        for Refusal { reason, count, example } in &other.refusals {
            self.refuse(reason, *count, String::new);
            let same = self.refusals.iter_mut().filter(|refusal| refusal.reason == *reason);
            same.for_each(|refusal| refusal.example.clone_from(example));
        }
        self.refusals.sort_by_key(|refusal| Reverse(refusal.count));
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
    let written = encode(Digest::default(), &ledger).and_then(|bytes| {
        file.write_all_at(&bytes, 0).and_then(|()| file.set_len(bytes.len() as u64))
    });
    // Closing would not release the lock: a command that is starting holds a copy of the descriptor.
    let _ = file.unlock();
    written.map(|()| result)
}

fn load(file: &mut File) -> Option<Ledger> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    decode(Digest::default(), &bytes)
}
