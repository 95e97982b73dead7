//! A native object of a link, wherever its bytes are.

use crate::declined::{About, Staged};
use crate::elf;
use crate::files::{Bytes, map};
use hone_base::path;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone)]
pub struct Native {
    pub source: Source,
    /// The file name of its archive, and its own name there.
    pub member: Option<(Vec<u8>, Vec<u8>)>,
}

#[derive(Clone)]
pub enum Source {
    File(PathBuf),
    Inside(Arc<Bytes>, Range<usize>),
}

impl Native {
    pub fn loose(file: PathBuf) -> Self {
        Self { source: Source::File(file), member: None }
    }

    pub fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Staged<T> {
        Ok(match &self.source {
            Source::File(file) => read(&map(file)?),
            Source::Inside(archive, range) => read(&archive[range.clone()]),
        })
    }

    pub fn with_elf<T>(
        &self,
        read: impl FnOnce(&elf::Object<'_>) -> object::Result<T>,
    ) -> Staged<T> {
        let name = match (&self.source, &self.member) {
            (Source::File(file), _) => file,
            (_, member) => path::from_bytes(member.as_ref().map_or(&[], |(archive, _)| archive)),
        };
        self.with_bytes(|bytes| read(&elf::Object::parse(bytes)?))?.about(name)
    }
}
