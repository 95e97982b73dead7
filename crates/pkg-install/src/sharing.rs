//! Built packages in the store and the shared cache, each as the archive of its prefix.
//!
//! A package's hash says how it was built. Its entry also says what it needs of the machine: the
//! system's libraries that it loads, and the processor if its build may have chosen code for that.

mod machine;
mod relocation;

use crate::image::remove_all;
use crate::install_tree::Work;
use crate::installed::Shared;
use crate::log::Log;
use crate::schedule::{Job, Schedule};
use anyhow::Result;
use hone_base::{Digest, KeyBuilder, path, temporary_beside};
use hone_graph::{FileCache, Query, QueryKind};
use relocation::PrefixMove;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

/// What an entry says of its archive.
#[derive(Serialize, Deserialize)]
struct Note {
    root: Vec<u8>,
    suits_any_processor: bool,
}

pub struct Sharing<'a> {
    pub schedule: &'a Schedule,
    pub cache: &'a dyn FileCache,
    pub job: &'a Job,
}

/// A package from the cache, which has only to be renamed to its prefix. It goes unless it is.
pub struct Restored {
    directory: PathBuf,
    pub shared: Shared,
}

impl Restored {
    pub fn image(&self) -> PathBuf {
        self.directory.join("image")
    }
}

impl Drop for Restored {
    fn drop(&mut self) {
        let _ = remove_all(&self.directory);
    }
}

impl Sharing<'_> {
    /// `None` if the package has to be built.
    pub fn restore(&self) -> Option<Restored> {
        let work = self.schedule.install_tree.work(self.job.record.directory_name()).0;
        [true, false].into_iter().find_map(|is_movable| {
            let key = self.key(is_movable);
            let shared = Shared { key: key.to_string(), suits_any_processor: false };
            let mut restored = Restored { directory: temporary_beside(&work), shared };
            let (archive, image) = (restored.directory.join("archive"), restored.image());
            let note: Note = serde_json::from_slice(&self.cache.restore(key, &archive)?).ok()?;
            restored.shared.suits_any_processor = note.suits_any_processor;
            tar::Archive::new(BufReader::new(File::open(&archive).ok()?)).unpack(&image).ok()?;
            let is_in_place = note.root == self.root()
                || self.relocation(&note.root)?.apply(&image, self.root()).is_ok();
            is_in_place.then_some(restored)
        })
    }

    /// The build's directories are still in `work`.
    pub fn keep(&self, image: &Path, work: &Work, log: &mut Log) -> Result<Shared> {
        let checked =
            self.relocation(self.root()).map(|it| it.check(image).map_err(|it| it.to_string()));
        let obstacle = checked.unwrap_or(Err("its path would need quoting".into())).err();
        if let Some(obstacle) = &obstacle {
            log.note(&format!(
                "it is shared only with this directory of packages, because {obstacle}"
            ));
        }
        let is_movable = obstacle.is_none();
        let (key, archive) = (self.key(is_movable), work.0.join("archive"));
        let mut builder = tar::Builder::new(BufWriter::new(File::create(&archive)?));
        builder.follow_symlinks(false);
        builder.append_dir_all(".", image)?;
        builder.into_inner()?.flush()?;
        let suits_any_processor = machine::suits_any_processor(self.schedule, self.job, work);
        let mut queries = machine::system_files(self.schedule, self.job, image)?;
        queries.extend((!suits_any_processor).then(|| Query::new(QueryKind::Processor, "")));
        let note = serde_json::to_vec(&Note { root: self.root().into(), suits_any_processor })?;
        self.cache.keep(key, queries, &archive, note);
        Ok(Shared { key: key.to_string(), suits_any_processor })
    }

    fn root(&self) -> &[u8] {
        path::to_bytes(&self.schedule.install_tree.root)
    }

    /// A package that cannot be moved serves only the same directory of packages.
    fn key(&self, is_movable: bool) -> Digest {
        let key = KeyBuilder::new("built package 1").with(self.job.record.directory_name());
        key.with(if is_movable { b"" } else { self.root() }).finish()
    }

    fn relocation(&self, old_root: &[u8]) -> Option<PrefixMove> {
        let all = self.schedule.needed_by(self.job).into_iter().chain([&self.job.record]);
        let built = all.filter(|it| it.evidence.is_none());
        PrefixMove::from_root(old_root, built.map(|it| it.directory_name()).collect())
    }
}
