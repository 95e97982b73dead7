//! The results of steps that are no builds, kept so that a repeated run redoes none of them.

use anyhow::{Context, Result};
use hone_graph::{Digest, publish};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

const VERSION: u32 = 1;

/// Each step has a slot, which holds its latest result and a key for all that went into that.
pub struct Memos {
    pub directory: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    key: String,
    seconds: f64,
    /// JSON, as text so that the digest holds whatever a parser makes of its numbers.
    value: String,
    digest: String,
}

pub struct Recalled<T> {
    pub value: T,
    /// What it took when it was made.
    pub seconds: f64,
    pub is_reused: bool,
}

impl Memos {
    pub fn recall<T: DeserializeOwned>(&self, slot: &str, key: Digest) -> Option<Recalled<T>> {
        let entry: Entry = serde_json::from_slice(&fs::read(self.path(slot, "json")).ok()?).ok()?;
        let holds = entry.version == VERSION
            && entry.key == key.to_string()
            && entry.digest == Digest::of(entry.value.as_bytes()).to_string();
        let value = serde_json::from_str(&entry.value).ok().filter(|_| holds)?;
        Some(Recalled { value, seconds: entry.seconds, is_reused: true })
    }

    pub fn keep<T: Serialize>(
        &self,
        slot: &str,
        key: Digest,
        value: T,
        seconds: f64,
    ) -> Result<Recalled<T>> {
        let (text, file) = (serde_json::to_string(&value)?, self.path(slot, "json"));
        let digest = Digest::of(text.as_bytes()).to_string();
        let entry = Entry { version: VERSION, key: key.to_string(), seconds, value: text, digest };
        publish(&file, &serde_json::to_vec(&entry)?)
            .with_context(|| format!("cannot write {}", file.display()))?;
        Ok(Recalled { value, seconds, is_reused: false })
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
                self.keep(
                    slot,
                    key,
                    (digest_of(&directory), value),
                    started.elapsed().as_secs_f64(),
                )?
            }
        };
        Ok(Recalled { value: (directory, value.1), seconds, is_reused })
    }

    fn path(&self, slot: &str, extension: &str) -> PathBuf {
        self.directory.join(format!("{}.{extension}", Digest::of(slot.as_bytes()).short()))
    }
}

pub fn empty_directory(directory: &Path) -> Result<()> {
    hone_graph::remove_tree(directory);
    fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))
}

/// Sorted.
pub fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path()).collect();
    files.sort();
    files
}

/// Of the names and contents of files, whether or not they exist.
pub fn digest_files<P: AsRef<Path>>(domain: &str, files: impl IntoIterator<Item = P>) -> Digest {
    let add = |key: hone_graph::KeyBuilder, file: P| {
        let name = file.as_ref().file_name().unwrap_or_default().as_encoded_bytes();
        key.with(name).with(Digest::of_file(file.as_ref()).unwrap_or_default())
    };
    files.into_iter().fold(hone_graph::KeyBuilder::new(domain), add).finish()
}

fn digest_of(directory: &Path) -> String {
    digest_files("directory", files_in(directory)).to_string()
}
