//! Reading the whole store to find damage before a build does.

use crate::store::{Table, checked_body};
use crate::{Progress, Size, Store};
use hone_base::Digest;
use std::path::PathBuf;
use std::{fs, io};

pub struct Verified {
    pub sound: u64,
    /// Each with whether it could be removed.
    pub damaged: Vec<(PathBuf, bool)>,
}

pub fn verify(store: &Store, progress: Progress<'_>) -> io::Result<Verified> {
    store.open()?;
    let mut verified = Verified { sound: 0, damaged: Vec::new() };
    let files = crate::eviction::files(store);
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
