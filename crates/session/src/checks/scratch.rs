//! CMake and Meson give each check a directory and a target with random names. While the check
//! runs they have fixed ones, so that it is the same action each time.

use bstr::ByteSlice;
use hone_base::{Command, Digest, KeyBuilder, path};
use hone_graph::Footprint;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Scratch {
    /// Each random name, and the fixed one.
    names: Vec<[Vec<u8>; 2]>,
    /// The check's own directory, as the generator named it. Autoconf's checks have none.
    directory: Option<Vec<u8>>,
}

/// Whether an argument is the source or the object of one of Autoconf's or Meson's checks.
pub fn is_trial_source(word: &[u8]) -> bool {
    let name = path::split(word).1;
    name.starts_with(b"conftest.")
        || (name.starts_with(b"testfile.") && word.contains_str("/meson-private/tmp"))
}

/// The target of one of CMake's checks.
pub fn trial_target(words: &[Vec<u8>]) -> Option<&Vec<u8>> {
    words.iter().find(|it| it.starts_with(b"cmTC_"))
}

impl Scratch {
    /// `None` if the directory cannot be given its fixed name.
    pub fn fix(words: &[Vec<u8>], directory: &[u8]) -> Option<Self> {
        let (name, target) = (path::split(directory).1, trial_target(words));
        let mut names = Vec::from_iter(target.map(|it| [it.clone(), b"cmTC_check".into()]));
        if name.starts_with(b"TryCompile-") {
            names.push([name.into(), b"TryCompile-check".into()]);
        } else if directory.contains_str("/meson-private/tmp") {
            names.push([name.into(), b"tmp-of-check".into()]);
        }
        let scratch = Self { directory: (!names.is_empty()).then(|| directory.into()), names };
        if scratch.directory.is_some() {
            let fixed = scratch.with_fixed_names(directory);
            // A step that was killed may have left it.
            (fixed != directory).then(|| hone_base::remove_tree(path::from_bytes(&fixed)));
            respell(
                path::from_bytes(directory),
                &|text| scratch.with_fixed_names(text),
                &mut Vec::new(),
            )
            .ok()?;
        }
        Some(scratch)
    }

    pub fn with_fixed_names(&self, text: &[u8]) -> Vec<u8> {
        self.names.iter().fold(text.into(), |text, [random, fixed]| text.replace(random, fixed))
    }

    /// Tells the checks apart that have one command. The store keeps only a few results for each key.
    pub fn digest_of_sources(&self, command: &Command) -> Digest {
        let directory = command.directory.clone().unwrap_or_default();
        let named =
            command.words().into_iter().filter(|it| is_trial_source(it) && !it.ends_with(b".o"));
        let mut files: Vec<_> = named.map(|it| directory.join(path::from_bytes(&it))).collect();
        let own = self.directory.iter().flat_map(|_| fs::read_dir(&directory)).flatten().flatten();
        let is_read =
            |file: &PathBuf| !file.ends_with("CMakeCache.txt") && !file.ends_with("CMakeLists.txt");
        files.extend(own.map(|it| it.path()).filter(is_read));
        files.sort();
        let texts = files.iter().filter_map(|it| Some(self.with_fixed_names(&fs::read(it).ok()?)));
        texts.fold(KeyBuilder::new("check"), KeyBuilder::with).finish()
    }

    /// Gives back the random names: to the files, to what the check has printed, and to its footprint.
    pub fn restore<'a>(
        self,
        footprint: &mut Footprint,
        printed: impl Iterator<Item = &'a mut Vec<u8>>,
    ) {
        let back = |text: &[u8]| {
            self.names
                .iter()
                .fold(text.to_vec(), |text, [random, fixed]| text.replace(fixed, random))
        };
        printed.for_each(|text| *text = back(text));
        let Some(fixed) = self.directory.as_ref().map(|it| self.with_fixed_names(it)) else {
            return;
        };
        footprint.read.retain(|it| path::within(&it.query.name, &fixed).is_none());
        footprint.written.retain(|it| path::within(it, &fixed).is_none());
        if let Err(error) = respell(path::from_bytes(&fixed), &back, &mut footprint.written) {
            footprint.uncacheable = Some(format!("its files cannot be renamed: {error}"));
        }
    }
}

/// Changes the names in a tree, and in the text of its manifests. Adds its new paths to `paths`.
fn respell(
    file: &Path,
    spell: &dyn Fn(&[u8]) -> Vec<u8>,
    paths: &mut Vec<Vec<u8>>,
) -> io::Result<()> {
    let name = spell(path::to_bytes(file.file_name().unwrap_or_default()));
    let new = file.with_file_name(path::from_bytes(&name));
    if new != file {
        fs::rename(file, &new)?;
    }
    paths.push(path::to_bytes(&new).into());
    if new.symlink_metadata()?.is_dir() {
        let entries: Vec<_> = fs::read_dir(&new)?.collect::<Result<_, _>>()?;
        entries.iter().try_for_each(|it| respell(&it.path(), spell, paths))?;
    } else if [".ninja", ".cmake", ".json", ".rsp"].iter().any(|it| name.ends_with_str(it)) {
        fs::write(&new, spell(&fs::read(&new)?))?;
    }
    Ok(())
}
