//! Caches the result of each step other than a build in a [`Memo`], so that a rerun skips it.

use anyhow::Result;
use hone_base::{Digest, OrCannot};
use hone_graph::{FactSource, Memo};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

/// Each step has a slot, which holds its latest result and a key for all that went into that.
pub struct Memos {
    pub directory: PathBuf,
    pub facts: Arc<dyn FactSource>,
}

pub struct Recalled<T> {
    pub value: T,
    /// How long the step took when it actually ran.
    pub seconds: f64,
    pub is_reused: bool,
}

impl Memos {
    pub fn recall<T: Serialize + DeserializeOwned>(
        &self,
        slot: &str,
        key: Digest,
    ) -> Option<Recalled<T>> {
        let (value, seconds) =
            Memo::load(&self.path(slot, "memo")).filter(|it| it.holds(key, &*self.facts))?.value;
        Some(Recalled { value, seconds, is_reused: true })
    }

    pub fn keep<T: Serialize + DeserializeOwned>(
        &self,
        slot: &str,
        key: Digest,
        value: T,
        seconds: f64,
    ) -> Result<Recalled<T>> {
        self.keep_with(slot, Memo { key, facts: Vec::new(), value: (value, seconds) })
    }

    /// The value comes with the seconds that it took.
    pub fn keep_with<T: Serialize + DeserializeOwned>(
        &self,
        slot: &str,
        memo: Memo<(T, f64)>,
    ) -> Result<Recalled<T>> {
        memo.save(&self.path(slot, "memo"))?;
        Ok(Recalled { value: memo.value.0, seconds: memo.value.1, is_reused: false })
    }

    /// For a step that also fills a new directory, which is checked before it is used again.
    pub fn files<T: Serialize + DeserializeOwned>(
        &self,
        slot: &str,
        key: Digest,
        make: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Recalled<(PathBuf, T)>> {
        let (directory, started) = (self.path(slot, "files"), Instant::now());
        let earlier =
            self.recall::<(String, T)>(slot, key).filter(|it| it.value.0 == digest_of(&directory));
        let Recalled { value, seconds, is_reused } = match earlier {
            Some(earlier) => earlier,
            None => {
                empty_directory(&directory)?;
                let value = make(&directory)?;
                let value = (digest_of(&directory), value);
                self.keep(slot, key, value, started.elapsed().as_secs_f64())?
            }
        };
        Ok(Recalled { value: (directory, value.1), seconds, is_reused })
    }

    fn path(&self, slot: &str, extension: &str) -> PathBuf {
        self.directory.join(format!("{}.{extension}", Digest::of(slot.as_bytes()).short()))
    }
}

pub fn empty_directory(directory: &Path) -> Result<()> {
    hone_base::remove_tree(directory);
    Ok(fs::create_dir_all(directory).or_cannot("create", directory)?)
}

/// Sorted.
pub fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path()).collect();
    files.sort();
    files
}

/// A digest of the names and contents of files. A missing file is no error.
pub fn digest_files<P: AsRef<Path>>(domain: &str, files: impl IntoIterator<Item = P>) -> Digest {
    let add = |key: hone_base::KeyBuilder, file: P| {
        let name = file.as_ref().file_name().unwrap_or_default().as_encoded_bytes();
        key.with(name).with(Digest::of_file(file.as_ref()).unwrap_or_default())
    };
    files.into_iter().fold(hone_base::KeyBuilder::new(domain), add).finish()
}

fn digest_of(directory: &Path) -> String {
    digest_files("directory", files_in(directory)).to_string()
}
