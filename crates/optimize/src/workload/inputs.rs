//! The files that a command names, itself or through its scripts. If one changes, it runs again.

use bstr::ByteSlice;
use hone_cc::shell;
use hone_graph::{Digest, KeyBuilder, Stamp, is_device, path};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MOST_FILES: usize = 20_000;
const LONGEST_SCRIPT: u64 = 64 << 10;
/// A larger file counts by its size and date.
const LONGEST_READ: u64 = 64 << 20;
const SCRIPT_DEPTH: usize = 2;

#[derive(Default)]
pub struct Inputs(BTreeMap<PathBuf, (u64, Option<SystemTime>)>);

impl Inputs {
    /// Nothing in `own` counts.
    pub fn named_by(line: &str, own: &Path) -> Self {
        let mut inputs = Self::default();
        inputs.add_text(line.as_bytes(), Path::new(""), own, SCRIPT_DEPTH);
        inputs
    }

    fn add_text(&mut self, text: &[u8], base: &Path, own: &Path, depth: usize) {
        let words =
            shell::split(text).into_iter().flatten().flat_map(|it| it.words).map(|it| it.text);
        let parts = text.split(|it| it.is_ascii_whitespace() || b"\"'`=,;:()<>|&".contains(it));
        let mut names: Vec<_> =
            words.chain(parts.map(<[u8]>::to_vec)).filter(|it| !it.is_empty()).collect();
        names.sort();
        names.dedup();
        for name in names.iter().filter_map(|it| it.to_str().ok()) {
            let is_pattern = depth == SCRIPT_DEPTH && name.contains(['*', '?']);
            let matches =
                is_pattern.then(|| glob::glob(name).ok()).flatten().into_iter().flatten().flatten();
            // A script may reach its neighbours through a variable that holds its directory.
            let last = name
                .strip_prefix('$')
                .or(name.strip_prefix('/').map(|_| name))
                .and_then(|it| it.split_once('/'));
            let beside = (depth < SCRIPT_DEPTH).then(|| base.join(last.map_or(name, |it| it.1)));
            for file in matches.chain([name.into()]).chain(beside) {
                self.add(&file, own, depth, depth == SCRIPT_DEPTH);
            }
        }
    }

    fn add(&mut self, file: &Path, own: &Path, depth: usize, enters: bool) {
        let Ok((metadata, real)) = file.metadata().and_then(|it| Ok((it, file.canonicalize()?)))
        else {
            return;
        };
        let is_passing = [&real, file].iter().any(|it| is_device(path::to_bytes(it)));
        if is_passing
            || real.starts_with(own)
            || self.0.len() >= MOST_FILES
            || self.0.contains_key(&real)
        {
            return;
        }
        if metadata.is_file() {
            self.0.insert(real, (metadata.len(), metadata.modified().ok()));
            let text = (depth > 0 && metadata.len() <= LONGEST_SCRIPT)
                .then(|| fs::read(file).ok())
                .flatten();
            if let Some(text) = text.filter(|it| !it.contains(&0)) {
                self.add_text(&text, &file.with_file_name(""), own, depth - 1);
            }
        } else if enters
            // Directories such as these hold far more than the command's data.
            && !own.starts_with(&real)
            && !std::env::current_dir().is_ok_and(|it| it.starts_with(&real))
            && real != std::env::temp_dir()
        {
            for inner in crate::memo::files_in(file) {
                let is_hidden =
                    inner.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
                if !is_hidden {
                    self.add(&inner, own, 0, !inner.is_symlink());
                }
            }
        }
    }

    pub fn written_since(&self, before: &Self) -> Vec<String> {
        let changed = self.0.iter().filter(|(file, stamp)| before.0.get(*file) != Some(stamp));
        let gone = before.0.iter().filter(|(file, _)| !self.0.contains_key(*file));
        changed.chain(gone).map(|it| it.0.to_string_lossy().into_owned()).collect()
    }

    pub fn digest(&self, written: &[String]) -> Digest {
        let mut key = KeyBuilder::new("inputs");
        for (file, stamp) in
            self.0.iter().filter(|it| !written.iter().any(|name| *name == it.0.to_string_lossy()))
        {
            key = match stamp.0 > LONGEST_READ {
                true => key.with(Stamp::of(file).map(Stamp::to_bytes).unwrap_or_default()),
                false => key.with(Digest::of_file(file).unwrap_or_default()),
            }
            .with(path::to_bytes(file));
        }
        key.finish()
    }
}
