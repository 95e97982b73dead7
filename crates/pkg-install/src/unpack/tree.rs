//! The directory that an archive fills. Symbolic links are made last, so nothing is written through one.

use crate::Interrupted;
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use hone_base::{Cancel, OrCannot, path};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Each name counts as this many bytes, so that empty files and directories are limited too.
const BYTES_PER_NAME: u64 = 2048;
const MAX_DEPTH: usize = 100;
const MAX_NAME_BYTES: usize = 4095;
/// As in Linux.
const MAX_HOPS: usize = 40;

pub struct Tree<'a> {
    stop: &'a Cancel,
    directory: PathBuf,
    limit: u64,
    used: u64,
    links: BTreeMap<PathBuf, PathBuf>,
    started: SystemTime,
}

impl<'a> Tree<'a> {
    pub fn new(directory: &Path, limit: u64, stop: &'a Cancel) -> Result<Self> {
        fs::create_dir(directory).or_cannot("create", directory)?;
        let (links, started) = (BTreeMap::new(), SystemTime::now());
        Ok(Self { stop, directory: directory.to_owned(), limit, used: 0, links, started })
    }

    pub fn directory(&mut self, name: &[u8]) -> Result<()> {
        self.charge(BYTES_PER_NAME)?;
        self.create_directories(&inside(name)?)
    }

    /// `size` is what the archive claims. Make needs the date, to leave generated files alone.
    pub fn file(
        &mut self,
        name: &[u8],
        size: u64,
        mode: u32,
        seconds: u64,
        content: &mut dyn Read,
    ) -> Result<()> {
        self.charge(size)?;
        let place = self.vacate(name)?;
        let mut write = || {
            let mode = if mode & 0o111 == 0 { 0o644 } else { 0o755 };
            let path = self.directory.join(&place);
            let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
            let written = io::copy(&mut content.take(size.saturating_add(1)), &mut file)?;
            ensure!(written == size, "the archive is damaged or cut short");
            let date = UNIX_EPOCH.checked_add(Duration::from_secs(seconds.max(1)));
            Ok(file.set_modified(date.map_or(self.started, |date| date.min(self.started)))?)
        };
        write().with_context(|| format!("cannot unpack {}", show(name)))
    }

    pub fn link(&mut self, name: &[u8], target: &[u8]) -> Result<()> {
        let is_usable = (1..=MAX_NAME_BYTES).contains(&target.len());
        ensure!(is_usable, "the link {} has no usable target", show(name));
        self.charge(target.len() as u64)?;
        let place = self.vacate(name)?;
        self.links.insert(place, path::from_bytes(target).into());
        Ok(())
    }

    pub fn hard_link(&mut self, name: &[u8], target: &[u8]) -> Result<()> {
        let original = inside(target).with_context(|| format!("cannot link {}", show(name)))?;
        if let Some(target) = self.links.get(&original).cloned() {
            return self.link(name, path::to_bytes(&target));
        } else if original == inside(name)? {
            return Ok(());
        }
        let place = self.vacate(name)?;
        fs::hard_link(self.directory.join(original), self.directory.join(place))
            .with_context(|| format!("cannot link {} to {}", show(name), show(target)))
    }

    /// Returns the top of the sources.
    pub fn finish(self) -> Result<PathBuf> {
        let names = self.directory.read_dir()?.map(|entry| Ok(PathBuf::from(entry?.file_name())));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        // Archives from macOS have these beside each real name.
        names.retain(|it| it != Path::new("__MACOSX") && !path::to_bytes(it).starts_with(b"._"));
        ensure!(!names.is_empty(), "it has no files");
        let top = match &names[..] {
            [only]
                if self.directory.join(only).is_dir()
                    && self.links.keys().all(|it| it.starts_with(only) && it != only) =>
            {
                only.clone()
            }
            _ => PathBuf::new(),
        };
        for (place, target) in &self.links {
            let (name, to) = (show(path::to_bytes(place)), show(path::to_bytes(target)));
            ensure!(
                self.stays_under(&top, place),
                "the link {name} leads to {to}, outside the archive's folder"
            );
            ensure!(!self.directory.join(place).is_dir(), "it writes through the link {name}");
        }
        for (place, target) in &self.links {
            symlink(target, self.directory.join(place))
                .with_context(|| format!("cannot unpack {}", show(path::to_bytes(place))))?;
        }
        Ok(self.directory.join(top))
    }

    pub fn excess(&self) -> Error {
        anyhow!(
            "it unpacks to more than {} MiB, which is the limit\nhint: if that is right, set pkg.unpack-limit",
            self.limit.div_ceil(1 << 20)
        )
    }

    /// Follows links as the system would, since `..` after a link is not where the text suggests.
    fn stays_under(&self, top: &Path, link: &Path) -> bool {
        let mut pending: Vec<_> =
            link.strip_prefix(top).unwrap_or(link).components().rev().collect();
        let (mut here, mut hops) = (top.to_owned(), 0);
        while let Some(part) = pending.pop() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if here != top => drop(here.pop()),
                Component::Normal(name) => match self.links.get(&here.join(name)) {
                    // A loop leads nowhere.
                    Some(_) if hops == MAX_HOPS => return true,
                    Some(target) => {
                        hops += 1;
                        pending.extend(target.components().rev());
                    }
                    None => here.push(name),
                },
                _ => return false,
            }
        }
        true
    }

    /// Makes room for a file or a link. A later one of a name replaces an earlier one, as with tar.
    fn vacate(&mut self, name: &[u8]) -> Result<PathBuf> {
        let place = inside(name)?;
        self.charge(BYTES_PER_NAME)?;
        self.create_directories(place.parent().context("one of its files has no name")?)?;
        self.links.remove(&place);
        let _ = fs::remove_file(self.directory.join(&place));
        Ok(place)
    }

    fn create_directories(&mut self, place: &Path) -> Result<()> {
        let missing = place.ancestors().take_while(|it| !self.directory.join(it).is_dir()).count();
        self.charge(BYTES_PER_NAME * missing as u64)?;
        if missing > 0 {
            fs::create_dir_all(self.directory.join(place))
                .with_context(|| format!("cannot create {}", show(path::to_bytes(place))))?;
        }
        Ok(())
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        Interrupted::check(self.stop, "unpacking")?;
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limit { Err(self.excess()) } else { Ok(()) }
    }
}

fn inside(name: &[u8]) -> Result<PathBuf> {
    let parts = path::from_bytes(name).components().filter(|it| *it != Component::CurDir);
    if parts.clone().any(|it| !matches!(it, Component::Normal(_))) {
        bail!("{} is outside the archive's folder", show(name));
    }
    let fits = name.len() <= MAX_NAME_BYTES && parts.clone().count() <= MAX_DEPTH;
    ensure!(fits, "the name {} is too long", show(name));
    Ok(parts.collect())
}

/// Escapes and shortens a name from an archive, so that it is safe to print.
pub fn show(name: &[u8]) -> String {
    format!("'{}'", String::from_utf8_lossy(&name[..name.len().min(200)]).escape_debug())
}
