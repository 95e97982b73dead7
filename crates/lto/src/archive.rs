//! Reading archives, thin ones too, and writing the plain ones that lld needs no index for.

use crate::declined::{About, Staged};
use hone_graph::path;
use object::read::archive::ArchiveFile;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&object::archive::MAGIC) || bytes.starts_with(&object::archive::THIN_MAGIC)
}

pub struct Member<'a> {
    pub name: &'a [u8],
    pub place: Place,
}

pub enum Place {
    Inside(Range<usize>),
    /// A thin archive only names its members.
    File(PathBuf),
}

pub fn members<'a>(file: &Path, bytes: &'a [u8]) -> Staged<Vec<Member<'a>>> {
    let member = |member: object::Result<object::read::archive::ArchiveMember<'a>>| {
        let member = member?;
        let place = if member.is_thin() {
            Place::File(file.with_file_name("").join(path::from_bytes(member.name())))
        } else {
            let start = member.file_range().0 as usize;
            Place::Inside(start..start + member.data(bytes)?.len())
        };
        Ok(Member { name: member.name(), place })
    };
    ArchiveFile::parse(bytes)
        .and_then(|archive| archive.members().map(member).collect())
        .about(file)
}

/// The offset of the first member's header, which lld puts in the name of a module.
pub const FIRST_MEMBER: usize = object::archive::MAGIC.len();

pub struct Writer(Vec<u8>);

impl Writer {
    pub fn new() -> Self {
        Self(object::archive::MAGIC.to_vec())
    }

    /// In the BSD format, where a name of any length simply comes before the content.
    pub fn add(&mut self, name: &[u8], content: &[u8]) {
        let (label, size) = (format!("#1/{}", name.len()), name.len() + content.len());
        self.0
            .extend(format!("{label:<16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644).bytes());
        self.0.extend(name);
        self.0.extend(content);
        self.0.resize(self.0.len().next_multiple_of(2), b'\n');
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
