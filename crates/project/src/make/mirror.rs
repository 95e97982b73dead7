//! A copy of the sources in a build directory, for a project that can only be built among them.

use crate::checkout::BUILD_DIRECTORIES;
use crate::record::Record;
use anyhow::Result;
use hone_base::layout::STATE_DIRECTORY;
use hone_base::{
    OrCannot, Stamp, Time, checksum, path, publish_if_changed, publish_link, publish_with,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const FILE: &str = ".hone/copied.json";
/// How objects, programs, archives and bitcode begin.
const MAGIC: [&[u8; 4]; 4] = [b"\x7fELF", b"!<ar", b"!<th", b"BC\xc0\xde"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum State {
    /// With the stamps that the source and the copy had then.
    Copied(u64, u64),
    /// `make clean` removes it, so it is the product of a build among the sources.
    Built,
}

pub struct Mirror<'a> {
    source: &'a Path,
    copy: &'a Path,
    /// By their relative paths. Nothing else in the copy is ever replaced or removed.
    files: BTreeMap<String, State>,
    is_first: bool,
    began: Time,
    needs_clean: bool,
}

impl<'a> Mirror<'a> {
    pub fn exists(copy: &Path) -> bool {
        copy.join(FILE).exists()
    }

    pub fn load(source: &'a Path, copy: &'a Path) -> Self {
        let files = fs::read(copy.join(FILE)).ok().and_then(|it| serde_json::from_slice(&it).ok());
        let (is_first, files) = (files.is_none(), files.unwrap_or_default());
        Self { source, copy, files, is_first, began: Stamp::now(), needs_clean: false }
    }

    /// Returns whether products of a build among the sources may have come along.
    pub fn update(mut self) -> Result<bool> {
        let mut found = BTreeMap::new();
        self.list(Path::new(""), &mut found)?;
        for (name, state) in self.files.extract_if(.., |name, _| !found.contains_key(name)) {
            if state != State::Built {
                let _ = fs::remove_file(self.copy.join(name));
            }
        }
        let copied = found.iter().try_for_each(|(name, metadata)| self.update_file(name, metadata));
        self.save()?;
        // Makefiles ask Git for the version.
        let (repository, link) = (self.source.join(".git"), self.copy.join(".git"));
        if repository.exists() && link.symlink_metadata().is_err() {
            publish_link(&link, &repository).or_cannot("make the link", &link)?;
        }
        copied.map(|()| self.needs_clean)
    }

    /// After `make clean`.
    pub fn forget_removed(mut self) -> Result<()> {
        let is_gone = |name: &str| self.copy.join(name).symlink_metadata().is_err();
        self.files.iter_mut().filter(|it| is_gone(it.0)).for_each(|it| *it.1 = State::Built);
        if self.is_first { Ok(()) } else { self.save() }
    }

    /// Also makes the directories.
    fn list(&self, directory: &Path, found: &mut BTreeMap<String, Metadata>) -> Result<()> {
        let (from, to) = (self.source.join(directory), self.copy.join(directory));
        if !to.is_dir() {
            let _ = self
                .files
                .contains_key(&*directory.to_string_lossy())
                .then(|| fs::remove_file(&to));
            fs::create_dir_all(&to).or_cannot("create", &to)?;
        }
        for entry in fs::read_dir(&from).or_cannot("read", &from)?.flatten() {
            let (name, Ok(metadata)) = (directory.join(entry.file_name()), entry.metadata()) else {
                continue;
            };
            let is_own =
                [".git", STATE_DIRECTORY, BUILD_DIRECTORIES].iter().any(|it| name.ends_with(it));
            // `hone optimize` keeps its variants in a directory that has only a lock.
            let is_build = |it: &Path| {
                Record::load(it).is_some() || Record::load(&it.join("baseline")).is_some()
            };
            if is_own || entry.path() == self.copy {
                continue;
            } else if metadata.is_dir() && !is_build(&entry.path()) {
                self.list(&name, found)?;
            } else if metadata.is_file() || metadata.is_symlink() {
                let Some(text) = name.to_str() else {
                    anyhow::bail!(
                        "cannot copy {}, whose name is not UTF-8",
                        entry.path().display()
                    );
                };
                found.insert(text.into(), metadata);
            }
        }
        Ok(())
    }

    fn update_file(&mut self, name: &str, metadata: &Metadata) -> Result<()> {
        let (from, to) = (self.source.join(name), self.copy.join(name));
        let present = to.symlink_metadata().ok().map(|it| stamp(&it));
        match self.files.get(name).copied() {
            Some(State::Built) => return Ok(()),
            None if present.is_some() && !self.is_first => return Ok(()),
            None => self.needs_clean |= metadata.is_file() && is_binary(&from),
            Some(State::Copied(source, _)) if source == stamp(metadata) && present.is_some() => {
                return Ok(());
            }
            Some(State::Copied(0, copy)) if present == Some(copy) && is_same(&from, &to) => {
                self.note(name, metadata, copy);
                return Ok(());
            }
            Some(State::Copied(_, copy)) => {
                self.needs_clean |= present.is_some_and(|it| it != copy)
            }
        }
        self.copy_file(&from, &to, metadata).or_cannot("copy", &from)?;
        let copy = stamp(&to.symlink_metadata().or_cannot("read", &to)?);
        self.note(name, metadata, copy);
        Ok(())
    }

    /// A source that has only just changed may change again under the same stamp, so that is not kept.
    fn note(&mut self, name: &str, metadata: &Metadata, copy: u64) {
        let is_settled = metadata.ctime() + 2 < self.began / 1_000_000_000;
        self.files
            .insert(name.into(), State::Copied(if is_settled { stamp(metadata) } else { 0 }, copy));
    }

    /// The first copies keep their dates, by which Make judges the generated files that a project ships.
    /// Later ones are dated now, so that even an older version is rebuilt.
    fn copy_file(&self, from: &Path, to: &Path, metadata: &Metadata) -> io::Result<()> {
        if metadata.is_symlink() {
            let target = fs::read_link(from)?;
            let folded = path::canonical(path::to_bytes(&from.with_file_name("").join(&target)));
            let outside = Some(PathBuf::from(path::from_bytes(&folded)))
                .filter(|it| !it.starts_with(self.source));
            return publish_link(to, &outside.unwrap_or(target));
        }
        publish_with(to, |file| {
            io::copy(&mut File::open(from)?, file)?;
            file.set_permissions(metadata.permissions())?;
            if self.is_first { file.set_modified(metadata.modified()?) } else { Ok(()) }
        })
    }

    fn save(&self) -> Result<()> {
        let file = self.copy.join(FILE);
        Ok(publish_if_changed(&file, &serde_json::to_vec(&self.files)?).or_cannot("write", file)?)
    }
}

fn stamp(it: &Metadata) -> u64 {
    checksum(
        &[it.ctime(), it.ctime_nsec(), it.size() as i64, it.ino() as i64]
            .map(i64::to_le_bytes)
            .concat(),
    )
}

fn is_same(one: &Path, other: &Path) -> bool {
    let content = |it: &Path| {
        (it.metadata().map(|it| it.mode()).ok(), fs::read(it).ok(), fs::read_link(it).ok())
    };
    content(one) == content(other)
}

fn is_binary(file: &Path) -> bool {
    let mut start = [0; 4];
    File::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok() && MAGIC.contains(&&start)
}
