//! Keeping the store within its limit. A reader takes a missing file for a miss and keeps what it
//! has opened, so this needs no lock against builds.

use crate::ledger::BLOCK;
use crate::store::{COLLECTORS_LOCK, Table, is_group};
use crate::{Progress, Store};
use hone_base::{Digest, Stamp, Time, is_temporary};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

/// A file without a proper name is one that is being written, or whose writer was killed.
const LONGEST_WRITE: Time = 3600 * 1_000_000_000;

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub files: u64,
    pub bytes: u64,
}

pub struct Collected {
    pub removed: Size,
    pub kept: Size,
}

pub(crate) struct StoredFile {
    pub table: Table,
    pub key: Option<Digest>,
    pub path: PathBuf,
    used: Time,
    pub bytes: u64,
}

impl Size {
    pub(crate) fn of<'a>(files: impl IntoIterator<Item = &'a StoredFile>) -> Self {
        files.into_iter().fold(Self::default(), |size, file| Self {
            files: size.files + 1,
            bytes: size.bytes + file.bytes,
        })
    }
}

pub fn size(store: &Store) -> Size {
    Size::of(&files(store))
}

/// Removes the files that have gone longest without use, until at most `limit` bytes are left.
pub fn collect(store: &Store, limit: u64, progress: Progress<'_>) -> io::Result<Collected> {
    let turn = collectors_lock(store)?;
    let _ = turn.lock();
    shrink(store, limit, limit, progress)
}

/// Leaves some room, so that the next builds need not collect again.
pub(crate) fn collect_in_passing(store: &Store) -> io::Result<()> {
    let turn = collectors_lock(store)?;
    match turn.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(()),
        _ => shrink(store, store.limit, store.limit / 10 * 8, &|_, _| {}).map(drop),
    }
}

fn collectors_lock(store: &Store) -> io::Result<File> {
    store.open()?;
    File::options().append(true).create(true).open(store.root().join(COLLECTORS_LOCK))
}

fn shrink(store: &Store, if_above: u64, to: u64, progress: Progress<'_>) -> io::Result<Collected> {
    // What other builds add from here on is counted on top.
    crate::ledger::change_ledger(store, |ledger| ledger.size = ledger.size.map(|_| 0))?;
    let (mut files, now) = (files(store), Stamp::now());
    files.sort_by_key(|file| file.used);
    let mut left = Size::of(&files).bytes;
    let goal = if left > if_above { to } else { left };
    let excess = left - goal;
    let (removed, kept): (Vec<_>, Vec<_>) = files.iter().partition(|file| {
        progress(excess - left.saturating_sub(goal), excess);
        let goes = match file.key {
            Some(_) => left > goal,
            None => now - file.used > LONGEST_WRITE,
        };
        let went = goes && fs::remove_file(&file.path).is_ok();
        left -= if went { file.bytes } else { 0 };
        went
    });
    crate::ledger::change_ledger(store, |ledger| {
        ledger.size = Some(ledger.size.unwrap_or(0) + left)
    })?;
    Ok(Collected { removed: Size::of(removed), kept: Size::of(kept) })
}

/// Refuses outputs that would push most other results out.
pub(crate) fn check_room_for<'a>(
    store: &Store,
    files: impl Iterator<Item = &'a Path>,
) -> io::Result<()> {
    let bytes: u64 = files.filter_map(|it| it.metadata().ok()).map(|it| it.len()).sum();
    match bytes > store.limit / 4 {
        true => Err(io::Error::other("one is larger than a quarter of cache.size")),
        false => Ok(()),
    }
}

/// The store's files. Any that hone has not made is left out.
pub(crate) fn files(store: &Store) -> Vec<StoredFile> {
    let within = |directory: PathBuf| fs::read_dir(directory).into_iter().flatten().flatten();
    let mut files = Vec::new();
    for table in Table::ALL {
        for group in within(store.root().join(table.name())).filter(|it| is_group(&it.file_name()))
        {
            for entry in within(group.path()) {
                let Ok(metadata) = entry.metadata() else { continue };
                let name = [group.file_name(), entry.file_name()].join("".as_ref());
                let key = name.to_str().and_then(Digest::parse);
                if key.is_none() && !is_temporary(&entry.path()) {
                    continue;
                }
                let used = Stamp::from(&metadata).modified;
                let bytes = metadata.len().next_multiple_of(BLOCK);
                files.push(StoredFile { table, key, path: entry.path(), used, bytes });
            }
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CacheEntry, Output, Statistics};
    use std::time::{Duration, SystemTime};

    #[test]
    fn the_least_recently_used_go_first_and_a_build_keeps_within_the_limit() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::new(&directory.path().join("store"), 20 * BLOCK);
        let (key, file) = (|n: u8| Digest::of(&[n]), directory.path().join("out"));
        let keep = |n: u8| {
            fs::write(&file, [n]).unwrap();
            let entry = CacheEntry::new(&[], vec![Output::of_file(&file).unwrap()], Vec::new());
            store.keep(key(n), entry).unwrap();
        };
        let restore =
            |n: u8| store.entries(key(n)).iter().any(|it| store.restore(key(n), it).is_ok());
        (0..3).for_each(keep);
        for file in files(&store) {
            let earlier = SystemTime::now() - Duration::from_secs(60);
            File::open(file.path).unwrap().set_modified(earlier).unwrap();
        }
        assert!(restore(0));
        assert_eq!(collect(&store, BLOCK, &|_, _| {}).unwrap().removed.files, 2);
        let kept = [0, 1, 2].map(restore);
        assert_eq!(kept, [true, false, false]);

        (3..100).for_each(keep);
        crate::ledger::settle(&store, &Statistics::default()).unwrap();
        assert!((1..=store.limit).contains(&size(&store).bytes));
    }
}
