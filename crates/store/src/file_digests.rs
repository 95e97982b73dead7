//! Digests of files, remembered by inode and stamp so that a toolchain is not read in every build.

use crate::Store;
use crate::store::Table;
use foldhash::HashMap;
use hone_base::{Digest, Identity, KeyBuilder, Stamp, lock};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

/// Below this size, an entry in the store saves too little to be worth its space.
const WORTH_STORING: u64 = 1 << 20;
/// Reading fewer bytes again costs less than writing a batch.
const WORTH_A_BATCH: u64 = 128 << 10;

pub struct FileDigests {
    store: Option<Arc<Store>>,
    /// By fingerprint.
    known: Mutex<HashMap<u64, Digest>>,
    /// Held, by inode, while a large file is read: every job starts by wanting the same compiler.
    reading: [Mutex<()>; 32],
    batch: OnceLock<Mutex<Batch>>,
}

/// The digests that one short process needs, which the next of its kind gets by reading one file.
struct Batch {
    key: Digest,
    earlier: HashMap<Identity, Digest>,
    used: Vec<(Identity, Digest)>,
    /// The size of the files that it lacked.
    lacked: u64,
}

impl FileDigests {
    pub fn new(store: Option<Arc<Store>>) -> Self {
        Self { store, known: Mutex::default(), reading: Default::default(), batch: OnceLock::new() }
    }

    /// Takes the digests that [`Self::keep_batch`] last kept under this name.
    pub fn open_batch(&self, name: &[u8]) {
        let Some(store) = &self.store else { return };
        let key = KeyBuilder::new("files").with(name).finish();
        let earlier: Vec<(Identity, Digest)> = store.read(Table::Files, key).unwrap_or_default();
        let batch =
            Batch { key, earlier: earlier.into_iter().collect(), used: Vec::new(), lacked: 0 };
        let _ = self.batch.set(batch.into());
    }

    pub fn keep_batch(&self) {
        let Some((store, batch)) = self.store.as_ref().zip(self.batch.get().map(lock)) else {
            return;
        };
        match batch.lacked >= WORTH_A_BATCH {
            // Without it the files are only read again.
            true => drop(store.write(Table::Files, batch.key, &batch.used)),
            false => drop(store.note_use(Table::Files, batch.key)),
        }
    }

    /// The file's digest, and the stamp that it had before it was read.
    pub fn of(&self, path: &Path) -> io::Result<(Digest, Stamp)> {
        let metadata = fs::metadata(path)?;
        Ok((self.given(path, &metadata)?.0, Stamp::from(&metadata)))
    }

    /// The digest of a file that had `metadata` just now, and whether that vouches for it.
    pub fn given(&self, path: &Path, metadata: &Metadata) -> io::Result<(Digest, bool)> {
        let identity = Identity::of(metadata);
        if let Some(&digest) = lock(&self.known).get(&identity.fingerprint()) {
            return Ok((digest, true));
        }
        let Some(batch) = self.batch.get() else { return self.find(path, metadata) };
        let earlier = lock(batch).earlier.get(&identity).copied();
        let (digest, vouches) =
            earlier.map_or_else(|| self.find(path, metadata), |it| Ok((it, true)))?;
        if vouches {
            self.vouch(identity.fingerprint(), digest);
            let mut batch = lock(batch);
            batch.used.push((identity, digest));
            batch.lacked += if earlier.is_none() { metadata.len() } else { 0 };
        }
        Ok((digest, vouches))
    }

    /// For a file that this process does not know yet.
    fn find(&self, path: &Path, metadata: &Metadata) -> io::Result<(Digest, bool)> {
        let identity = Identity::of(metadata);
        let known = || lock(&self.known).get(&identity.fingerprint()).copied();
        let is_large = metadata.len() >= WORTH_STORING;
        let _turn =
            is_large.then(|| lock(&self.reading[metadata.ino() as usize % self.reading.len()]));
        if let Some(digest) = is_large.then(known).flatten() {
            return Ok((digest, true));
        }
        let is_settled = Stamp::from(metadata).is_settled(Stamp::now());
        let key = || KeyBuilder::new("file").with(identity.to_bytes().as_flattened());
        let store = self.store.as_ref().filter(|_| is_large).map(|store| (store, key().finish()));
        if let Some((store, key)) = store
            && let Some(digest) = store.read(Table::Files, key)
        {
            store.note_use(Table::Files, key);
            self.vouch(identity.fingerprint(), digest);
            return Ok((digest, true));
        }
        let digest = Digest::of_file(path)?;
        // The path may have led to another file by the time that it was read.
        let vouches = is_settled && Identity::of(&fs::metadata(path)?) == identity;
        if vouches {
            self.vouch(identity.fingerprint(), digest);
            if let Some((store, key)) = store {
                // Without the entry the file is only read again.
                let _ = store.write(Table::Files, key, &digest);
            }
        }
        Ok((digest, vouches))
    }

    pub fn vouch(&self, fingerprint: u64, digest: Digest) {
        lock(&self.known).insert(fingerprint, digest);
    }
}
