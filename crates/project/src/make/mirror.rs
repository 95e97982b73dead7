//! A copy of the sources in a build directory, for a project that can only be built among them.

use super::tree::{is_binary, makefiles, stamp, stamp_of};
use crate::checkout::BUILD_DIRECTORIES;
use crate::record::Record;
use anyhow::Result;
use hone_base::layout::STATE_DIRECTORY;
use hone_base::{OrCannot, Stamp, Time, path, publish_if_changed, publish_link, publish_with};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const FILE: &str = ".hone/copied.json";
/// Where a file of the copy goes when its source is to replace it.
const SET_ASIDE: &str = ".hone/set-aside";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum State {
    /// With the stamps that the source and the copy had then.
    Copied(u64, u64),
    /// `make clean` removes it, so it is the product of a build among the sources. With the source's stamp.
    Built(u64),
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
        let gone: Vec<_> = self.files.extract_if(.., |name, _| !found.contains_key(name)).collect();
        for (name, state) in gone {
            if let State::Copied(_, copy) = state {
                self.keep_if_edited(&name, copy)?;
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

    /// Before `make clean`.
    pub fn forget_missing(mut self) -> Result<()> {
        self.files.retain(|name, state| {
            matches!(state, State::Built(_)) || stamp_of(&self.copy.join(name)).is_some()
        });
        if self.is_first { Ok(()) } else { self.save() }
    }

    /// After `make clean`.
    pub fn forget_removed(mut self) -> Result<()> {
        let is_gone = |name: &str| self.copy.join(name).symlink_metadata().is_err();
        for (name, state) in
            self.files.iter_mut().filter(|it| matches!(it.1, State::Copied(..)) && is_gone(it.0))
        {
            *state = State::Built(stamp_of(&self.source.join(name)).unwrap_or_default());
        }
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
            Some(State::Built(source)) if source == stamp(metadata) => return Ok(()),
            None if present.is_none() || self.is_first => {
                self.needs_clean |= metadata.is_file() && is_binary(&from)
            }
            Some(State::Built(_)) | None => {
                if is_binary(&from) || is_same(&from, &to) {
                    return Ok(());
                }
                // It may be a source or a product, and `make clean` will tell.
                self.needs_clean = true;
                present.map_or(Ok(()), |_| self.set_aside(name))?;
            }
            Some(State::Copied(source, _)) if source == stamp(metadata) && present.is_some() => {
                return Ok(());
            }
            Some(State::Copied(0, _)) if is_same(&from, &to) => {
                self.note(name, metadata, present.unwrap_or_default());
                return Ok(());
            }
            Some(State::Copied(_, copy)) => {
                self.needs_clean |= present.is_some_and(|it| it != copy);
                self.keep_if_edited(name, copy)?;
            }
        }
        self.copy_file(&from, &to, metadata).or_cannot("copy", &from)?;
        let copy = stamp(&to.symlink_metadata().or_cannot("read", &to)?);
        self.note(name, metadata, copy);
        Ok(())
    }

    fn keep_if_edited(&self, name: &str, copied: u64) -> Result<()> {
        let file = self.copy.join(name);
        let is_edited =
            stamp_of(&file).is_some_and(|it| it != copied) && file.is_file() && !is_binary(&file);
        if is_edited { self.set_aside(name) } else { Ok(()) }
    }

    fn set_aside(&self, name: &str) -> Result<()> {
        let (file, aside) = (self.copy.join(name), self.copy.join(SET_ASIDE).join(name));
        let moved =
            fs::create_dir_all(aside.with_file_name("")).and_then(|()| fs::rename(&file, aside));
        Ok(moved.or_cannot("set aside", file)?)
    }

    /// Refuses makefiles that would send the build back among the sources.
    pub fn check_makefiles(&self) -> Result<()> {
        let source = path::to_bytes(self.source);
        for (file, text) in makefiles(self.copy) {
            let names_source = |line: &[u8]| {
                let mut words = line.split(|it| b" \t\r=\"'".contains(it));
                !line.starts_with(b"#")
                    && words.any(|it| it == source || it.strip_suffix(b"/") == Some(source))
            };
            anyhow::ensure!(
                !text.split(|&it| it == b'\n').any(names_source),
                "{} names {}, so the copy would build among the sources\nhint: leave -B out, or remove that configuration",
                file.display(),
                self.source.display()
            );
        }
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
            let whole = path::from_bytes(&folded);
            return match whole.strip_prefix(self.source) {
                Ok(inner) if target.is_absolute() => publish_link(to, &self.copy.join(inner)),
                Ok(_) => publish_link(to, &target),
                Err(_) => publish_link(to, whole),
            };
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

fn is_same(one: &Path, other: &Path) -> bool {
    let content = |it: &Path| {
        (it.metadata().map(|it| it.mode()).ok(), fs::read(it).ok(), fs::read_link(it).ok())
    };
    content(one) == content(other)
}
