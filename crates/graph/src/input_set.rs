//! Interned, nestable sets of files, each digested once however many actions share it.

use foldhash::HashMap;
use hone_base::{Digest, KeyBuilder, Stamp, lock};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// An ordered set of files. Its digest covers their contents and order, not their names.
#[derive(Clone)]
pub struct InputSet(Arc<Node>);

struct Node {
    members: Members,
    /// Locked while it is computed, so that threads wait for one digest and do not each make it.
    digested: Mutex<Option<(Digest, Stamp)>>,
}

enum Members {
    File(PathBuf),
    Sets(Box<[InputSet]>),
}

impl InputSet {
    /// `read` gives the digest of a file and the stamp that it had, and is asked once for each.
    pub fn digest(
        &self,
        read: &dyn Fn(&Path) -> io::Result<(Digest, Stamp)>,
    ) -> io::Result<Digest> {
        let mut digested = lock(&self.0.digested);
        if let Some((digest, _)) = *digested {
            return Ok(digest);
        }
        let found = match &self.0.members {
            Members::File(path) => read(path).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
            })?,
            Members::Sets(sets) => {
                let key = sets.iter().try_fold(KeyBuilder::new("input set"), |key, set| {
                    set.digest(read).map(|digest| key.with(digest))
                })?;
                (key.finish(), Stamp::default())
            }
        };
        Ok(digested.insert(found).0)
    }

    /// Whether every file still has the stamp that it had when it was digested.
    pub fn is_unchanged(&self) -> bool {
        match &self.0.members {
            Members::Sets(sets) => sets.iter().all(Self::is_unchanged),
            Members::File(path) => {
                let digested = *lock(&self.0.digested);
                digested.is_some_and(|(_, stamp)| Stamp::of(path).is_ok_and(|now| now == stamp))
            }
        }
    }

    fn new(members: Members) -> Self {
        Self(Arc::new(Node { members, digested: Mutex::new(None) }))
    }
}

/// Makes input sets, and gives the same one for the same members. A digest is never computed
/// again, so the files must not change while the sets are in use.
#[derive(Default)]
pub struct InputSets {
    files: HashMap<PathBuf, InputSet>,
    unions: HashMap<Box<[usize]>, InputSet>,
}

impl InputSets {
    pub fn file(&mut self, path: &Path) -> InputSet {
        if let Some(set) = self.files.get(path) {
            return set.clone();
        }
        let set = InputSet::new(Members::File(path.to_owned()));
        self.files.insert(path.to_owned(), set.clone());
        set
    }

    pub fn union(&mut self, sets: impl IntoIterator<Item = InputSet>) -> InputSet {
        let sets: Box<[InputSet]> = sets.into_iter().collect();
        let identity = sets.iter().map(|set| Arc::as_ptr(&set.0).addr()).collect();
        self.unions.entry(identity).or_insert_with(|| InputSet::new(Members::Sets(sets))).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[test]
    fn a_shared_file_is_read_once_and_order_counts() {
        let mut sets = InputSets::default();
        let reads = Cell::new(0);
        let mut digest = |names: [&str; 2]| {
            let members = names.map(|name| sets.file(Path::new(name)));
            let read = |path: &Path| {
                reads.set(reads.get() + 1);
                Ok((Digest::of(hone_base::path::to_bytes(path)), Stamp::default()))
            };
            sets.union(members).digest(&read).unwrap()
        };
        assert_eq!(digest(["a", "b"]), digest(["a", "b"]));
        assert_ne!(digest(["a", "b"]), digest(["b", "a"]));
        assert_eq!(reads.get(), 2);
    }
}
