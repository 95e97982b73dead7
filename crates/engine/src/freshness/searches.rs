//! Whether a name is still in none of the directories that it was searched for in.
//!
//! A search's fingerprint is made of those that its directories had when it was last checked. So
//! one look at each directory answers for all the searches in it. A directory also has the
//! fingerprint that it was last seen with, which tells the few that have changed from the rest.

use crate::journal::{ChunkId, FactId, FactRef, Facts, path_in};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{checksum, path};
use hone_executor::{Directories, FactReader, is_missing};
use hone_graph::{QueryKind, Value};
use zerocopy::IntoBytes;

/// The fingerprint of a directory that does not exist.
const MISSING: u64 = 1;

/// A fingerprint as the journal had it, and as it is now. Either is zero if there is none.
#[derive(Clone, Copy)]
struct Change {
    before: u64,
    now: u64,
}

/// The directories that have been looked at.
#[derive(Default)]
pub struct Searches {
    directories: HashMap<FactId, Change>,
    chunks: HashMap<ChunkId, Change>,
}

/// The entries that one thread has found to be missing, each with its directory.
#[derive(Default)]
pub struct MissingEntries<'a>(HashSet<(FactId, &'a [u8])>);

impl Searches {
    /// The fingerprint of a search of these directories now. This must come before its check.
    pub fn look_at(&mut self, facts: &Facts, directories: ChunkId) -> u64 {
        let change = self.chunks.entry(directories).or_insert_with(|| {
            let look = |&id: &FactId| {
                *self.directories.entry(id).or_insert_with(|| {
                    let FactRef { name, fingerprint: before, .. } = facts.fact(id);
                    Change { before, now: Directories::look_at(name).unwrap_or(MISSING) }
                })
            };
            let changes: Vec<_> = facts.chunk(directories).iter().map(look).collect();
            let combine = |part: fn(&Change) -> u64| {
                let parts: Vec<_> = changes.iter().map(part).collect();
                if parts.contains(&0) { 0 } else { checksum(parts.as_bytes()) }
            };
            Change { before: combine(|it| it.before), now: combine(|it| it.now) }
        });
        change.now
    }

    /// The fingerprint that each directory has now.
    pub fn fingerprints(&self) -> impl Iterator<Item = (FactId, u64)> {
        self.directories.iter().map(|(&id, change)| (id, change.now))
    }

    /// As [`FactReader::recheck`], for a search of `directories`.
    pub fn recheck<'a>(
        &self,
        (facts, reader): (&Facts, &FactReader),
        search: FactRef<'a>,
        directories: ChunkId,
        MissingEntries(missing): &mut MissingEntries<'a>,
    ) -> Option<u64> {
        let Change { before, now } = self.chunks[&directories];
        if now != 0 && search.fingerprint == now {
            return Some(now);
        }
        let entry = search.name.split_once_str("/").map_or(search.name, |it| it.0);
        let (was_checked, mut fingerprint) = (before != 0 && search.fingerprint == before, now);
        for &id in facts.chunk(directories) {
            let (Change { before, now }, directory) = (self.directories[&id], facts.fact(id).name);
            if now == MISSING || (was_checked && before == now) || missing.contains(&(id, entry)) {
                continue;
            }
            if is_missing(path::from_bytes(&path_in(directory, entry)).symlink_metadata()) {
                missing.insert((id, entry));
                continue;
            }
            // What lies behind a link or in a subdirectory can change while this directory does not.
            fingerprint = 0;
            let found = reader.read(QueryKind::Content, &path_in(directory, search.name));
            (found.value == Value::Absent).then_some(())?;
        }
        Some(fingerprint)
    }
}

/// Splits a path that was not found at the deepest directory that exists, which can vouch for it.
/// A directory that the build may yet make counts as one that exists.
pub fn split<'a>(
    file: &'a [u8],
    build_directory: &[u8],
    known: &mut Directories,
) -> (&'a [u8], &'a [u8]) {
    let (Some(mut directory), _) = path::split(file) else { return (b".", file) };
    while (directory.starts_with(b"/") || directory.starts_with(b"../"))
        && path::within(directory, build_directory).is_none()
        && known.fingerprint(directory).is_none()
        && let (Some(parent), [_, ..]) = path::split(directory)
    {
        directory = parent;
    }
    (directory, path::within(file, directory).unwrap_or(file))
}
