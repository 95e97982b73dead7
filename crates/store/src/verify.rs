//! Reading the whole store to find damage before a build does.

use crate::store::{Table, checked_body};
use crate::{Progress, Size, Store};
use hone_graph::Digest;
use std::fs;
use std::io;
use std::path::PathBuf;

pub struct Verified {
    pub sound: u64,
    /// Each with whether it could be removed.
    pub damaged: Vec<(PathBuf, bool)>,
}

impl Store {
    pub fn verify(&self, progress: Progress<'_>) -> io::Result<Verified> {
        self.open()?;
        let mut verified = Verified { sound: 0, damaged: Vec::new() };
        let files = self.files();
        let (mut done, total) = (0, Size::of(&files).bytes);
        for file in files {
            progress(done, total);
            done += file.bytes;
            let Some(key) = file.key else { continue };
            let is_sound = match file.table {
                Table::Blobs => Digest::of_file(&file.path).map(|digest| digest == key),
                _ => fs::read(&file.path).map(|bytes| checked_body(key, &bytes).is_some()),
            };
            match is_sound {
                Ok(true) => verified.sound += 1,
                // It has been collected meanwhile.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                _ => {
                    let removed =
                        fs::remove_file(&file.path).or_else(|_| fs::remove_dir_all(&file.path));
                    verified.damaged.push((file.path, removed.is_ok()));
                }
            }
        }
        Ok(verified)
    }
}
