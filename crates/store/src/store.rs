//! The store's layout, and moving results in and out of it.

use hone_graph::{Digest, checksum, publish};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Each version of the layout has a directory of its own.
const VERSION: &str = "v1";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionResult {
    pub outputs: Vec<Digest>,
    /// What the action printed, to be printed again.
    pub diagnostics: Vec<u8>,
}

pub struct Store {
    root: PathBuf,
    created: OnceLock<()>,
}

impl Store {
    /// Touches nothing on disk until there is something to keep.
    pub fn new(directory: &Path) -> Self {
        Self { root: directory.join(VERSION), created: OnceLock::new() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Copies the outputs that were kept under `key` into place. `None` is a miss, after which
    /// some of `outputs` may have been replaced.
    pub fn restore(&self, key: Digest, outputs: &[PathBuf]) -> Option<ActionResult> {
        let result: ActionResult = self.read("results", key)?;
        let restored = result.outputs.len() == outputs.len()
            && result.outputs.iter().zip(outputs).all(|(&digest, path)| {
                copy_checked(&self.path("blobs", digest), path, digest).is_ok()
            });
        restored.then_some(result)
    }

    pub fn keep(&self, key: Digest, outputs: &[PathBuf], diagnostics: &[u8]) -> io::Result<()> {
        self.create()?;
        let mut result = ActionResult { outputs: Vec::new(), diagnostics: diagnostics.to_vec() };
        for path in outputs {
            let content = fs::read(path)?;
            let digest = Digest::of(&content);
            let blob = self.path("blobs", digest);
            if Digest::of_file(&blob).ok() != Some(digest) {
                publish(&blob, &content)?;
            }
            result.outputs.push(digest);
        }
        self.write("results", key, &result)
    }

    /// Whether `mark` has been called with this key.
    pub fn is_marked(&self, key: Digest) -> bool {
        self.path("marks", key).exists()
    }

    pub fn mark(&self, key: Digest) -> io::Result<()> {
        self.write("marks", key, &())
    }

    /// An entry is a checksum, the key and the value. Holding its key, it cannot pass for another.
    pub(crate) fn read<T: DeserializeOwned>(&self, table: &str, key: Digest) -> Option<T> {
        let bytes = fs::read(self.path(table, key)).ok()?;
        let (expected, body) = bytes.split_first_chunk()?;
        (u64::from_le_bytes(*expected) == checksum(body)).then_some(())?;
        postcard::from_bytes(body.strip_prefix(&key.0)?).ok()
    }

    pub(crate) fn write<T: Serialize>(
        &self,
        table: &str,
        key: Digest,
        value: &T,
    ) -> io::Result<()> {
        self.create()?;
        let body = postcard::to_extend(value, key.0.to_vec()).map_err(io::Error::other)?;
        publish(&self.path(table, key), &[&checksum(&body).to_le_bytes(), &body[..]].concat())
    }

    /// Results hold compiled code, so the store is closed to other users.
    fn create(&self) -> io::Result<()> {
        if self.created.get().is_none() {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
            self.created.get_or_init(|| ());
        }
        Ok(())
    }

    fn path(&self, table: &str, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        self.root.join(table).join(&name[..2]).join(&name[2..])
    }
}

fn copy_checked(blob: &Path, destination: &Path, digest: Digest) -> io::Result<()> {
    let content = fs::read(blob)?;
    if Digest::of(&content) != digest {
        return Err(io::ErrorKind::InvalidData.into());
    }
    publish(destination, &content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_is_a_miss_and_keeping_again_mends_it() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::new(&directory.path().join("store"));
        let (key, outputs) = (Digest::of(b"key"), [directory.path().join("out")]);
        assert_eq!(store.restore(key, &outputs), None);

        for damaged in [store.path("blobs", Digest::of(b"code")), store.path("results", key)] {
            fs::write(&outputs[0], "code").unwrap();
            store.keep(key, &outputs, b"warning").unwrap();
            fs::remove_file(&outputs[0]).unwrap();
            assert_eq!(store.restore(key, &outputs).unwrap().diagnostics, b"warning");
            assert_eq!(fs::read(&outputs[0]).unwrap(), b"code");

            let mut bytes = fs::read(&damaged).unwrap();
            *bytes.last_mut().unwrap() ^= 1;
            fs::write(&damaged, bytes).unwrap();
            assert_eq!(store.restore(key, &outputs), None);
        }
    }
}
