//! Digests of files, remembered by stamp so that a toolchain is not read again in every build.

use crate::Store;
use hone_graph::{Digest, KeyBuilder, Stamp};
use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

/// Below this size, an entry in the store saves too little to be worth its space.
const WORTH_STORING: u64 = 1 << 20;

pub struct FileDigests {
    store: Option<Arc<Store>>,
    known: Mutex<HashMap<Digest, Digest>>,
}

impl FileDigests {
    pub fn new(store: Option<Arc<Store>>) -> Self {
        Self { store, known: Mutex::default() }
    }

    /// The file's digest, and the stamp that it had before it was read.
    pub fn of(&self, path: &Path) -> io::Result<(Digest, Stamp)> {
        let now = Stamp::now();
        let metadata = fs::metadata(path)?;
        let stamp = Stamp::from(&metadata);
        let identity = [
            metadata.dev(),
            metadata.ino(),
            stamp.modified as u64,
            stamp.changed as u64,
            stamp.size,
        ];
        let key = identity
            .iter()
            .fold(KeyBuilder::new("file"), |key, field| key.with(field.to_le_bytes()))
            .finish();
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&digest) = known().get(&key) {
            return Ok((digest, stamp));
        }
        let store = self.store.as_ref().filter(|_| stamp.size >= WORTH_STORING);
        let stored = store.and_then(|store| store.read("files", key));
        let digest = stored.map_or_else(|| Digest::of_file(path), Ok)?;
        if stamp.is_settled(now) {
            known().insert(key, digest);
            if let (Some(store), None) = (store, stored) {
                // Without the entry the file is only read again.
                let _ = store.write("files", key, &digest);
            }
        }
        Ok((digest, stamp))
    }
}
