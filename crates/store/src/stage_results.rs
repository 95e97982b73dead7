//! The results of stages, whose inputs and outputs are all known before they run.

use crate::Store;
use crate::blobs::Prepared;
use crate::store::Table;
use hone_graph::Digest;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionResult {
    pub outputs: Vec<Digest>,
    /// What the action printed, to be printed again.
    pub diagnostics: Vec<u8>,
}

impl Store {
    /// Copies the outputs that were kept under `key` into place. `None` is a miss, after which
    /// some of `outputs` may have been replaced.
    pub fn restore(&self, key: Digest, outputs: &[PathBuf]) -> Option<ActionResult> {
        let result: ActionResult = self.read(Table::Results, key)?;
        (result.outputs.len() == outputs.len()).then_some(())?;
        for (&digest, path) in result.outputs.iter().zip(outputs) {
            let mut prepared = Prepared::create(path, 0o666).ok()?;
            self.copy_blob(digest, &mut prepared.file)
                .and_then(|()| prepared.close().commit())
                .ok()?;
        }
        self.note_use(Table::Results, key);
        Some(result)
    }

    pub fn has_result(&self, key: Digest) -> bool {
        self.read::<ActionResult>(Table::Results, key).is_some()
    }

    pub fn keep(&self, key: Digest, outputs: &[PathBuf], diagnostics: &[u8]) -> io::Result<()> {
        self.check_room_for(outputs.iter().map(PathBuf::as_path))?;
        let mut result = ActionResult { outputs: Vec::new(), diagnostics: diagnostics.to_vec() };
        for path in outputs {
            let digest = Digest::of_file(path)?;
            self.keep_blob(path, digest)?;
            result.outputs.push(digest);
        }
        self.write(Table::Results, key, &result)
    }

    /// Whether `mark` has been called with this key.
    pub fn is_marked(&self, key: Digest) -> bool {
        self.open().is_ok() && self.note_use(Table::Marks, key)
    }

    pub fn mark(&self, key: Digest) -> io::Result<()> {
        self.write(Table::Marks, key, &())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn damage_is_a_miss_and_keeping_again_mends_it() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::new(&directory.path().join("store"), crate::DEFAULT_LIMIT);
        let (key, outputs) = (Digest::of(b"key"), [directory.path().join("out")]);
        assert_eq!(store.restore(key, &outputs), None);

        let blob = store.path(Table::Blobs, Digest::of(b"code"));
        for damaged in [blob, store.path(Table::Results, key)] {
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
